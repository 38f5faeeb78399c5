//! A probe as the kernel lists it in `dynamic_events`.

use probedex_query::{Filter, Place, ProbeKind};

use crate::names::filter_passes;

/// One line of `dynamic_events`, such as `p:probe/vfs_read vfs_read+4 count=%dx:u64`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedProbe {
    /// The mechanism.
    pub kind: ProbeKind,
    /// Whether the kernel treats it as a return probe.
    pub is_return: bool,
    /// The event's group.
    pub group: String,
    /// The event's name.
    pub event: String,
    /// Where it is, without any `%return`.
    pub place: String,
    /// The same, taken apart, if it has a form that is known.
    pub parsed_place: Option<Place>,
    /// The names of its fields.
    pub arguments: Vec<String>,
    /// The whole line.
    pub line: String,
}

impl ListedProbe {
    /// Gives `None` for synthetic events, user events and event probes, which are listed in the same file.
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let (command, name) = words.next()?.split_once(':')?;
        let ((group, event), place) = (name.split_once('/')?, words.next()?);
        // A return probe can have a number after its letter, as in `r16`.
        let letter = command.trim_end_matches(|c: char| c.is_ascii_digit());
        let kind = match letter {
            "p" | "r" if place.contains('/') => ProbeKind::Uprobe,
            "p" | "r" => ProbeKind::Kprobe,
            "f" | "t" => ProbeKind::Fprobe,
            _ => return None,
        };
        let returning = place.strip_suffix("%return");
        let place = returning.unwrap_or(place);
        Some(Self {
            kind,
            is_return: letter == "r" || returning.is_some(),
            group: group.into(),
            event: event.into(),
            place: place.into(),
            parsed_place: Place::from_listing(place, kind == ProbeKind::Uprobe),
            arguments: words.map(|word| word.split_once('=').map_or(word, |named| named.0).into()).collect(),
            line: line.into(),
        })
    }

    /// Whether `filter` selects the probe's event. See [`EventName::passes`](crate::EventName::passes).
    pub fn passes(&self, filter: &Filter) -> bool {
        filter_passes(filter, &self.group, &self.event)
    }
}

#[cfg(test)]
mod tests {
    use ProbeKind::{Fprobe, Kprobe, Uprobe};

    use super::*;

    /// The lines follow the synopses in the kernel's Documentation/trace.
    #[test]
    fn a_line_gives_its_kind_place_and_fields() {
        for (line, kind, is_return, place, fields) in [
            ("p:g/e vfs_read+4 count=%dx:u64 arg2=%si", Kprobe, false, "vfs_read+4", "count arg2"),
            ("r16:g/e veth:veth_xmit", Kprobe, true, "veth:veth_xmit", ""),
            ("p:g/e /bin/app:0x0000000000001040", Uprobe, false, "/bin/app:0x0000000000001040", ""),
            ("f:g/e vfs_read%return ret=$retval", Fprobe, true, "vfs_read", "ret"),
            ("t:g/e sched_switch", Fprobe, false, "sched_switch", ""),
        ] {
            let probe = ListedProbe::parse(line).unwrap();
            assert_eq!((&*probe.group, &*probe.event), ("g", "e"));
            let found = (probe.kind, probe.is_return, &*probe.place, &*probe.arguments.join(" "));
            assert_eq!(found, (kind, is_return, place, fields), "{line}");
        }
    }

    #[test]
    fn other_dynamic_events_are_not_probes() {
        for line in ["s:synthetic/wait u64 time", "e:g/e sched.sched_switch", "u:test u32 count", "-:g/e", ""]
        {
            assert_eq!(ListedProbe::parse(line), None, "{line}");
        }
    }
}
