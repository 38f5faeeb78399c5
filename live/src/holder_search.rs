//! Finding out what keeps an event busy, and which commands would free it.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::holder::{Holder, HolderKind};
use crate::tracefs::Tracefs;

/// A line of an event's `trigger` file.
struct Trigger {
    file: PathBuf,
    line: String,
}

/// Looks for the holders of any number of events, and reads the files that concern all of them only once.
pub struct HolderSearch<'a> {
    tracefs: &'a Tracefs,
    /// The `events` folder of the top instance, and of each other one.
    event_folders: Vec<PathBuf>,
    all_triggers: OnceCell<Vec<Trigger>>,
    is_perf_running: OnceCell<bool>,
}

impl<'a> HolderSearch<'a> {
    /// Lists the tracing instances that exist now.
    pub fn new(tracefs: &'a Tracefs) -> Self {
        let instances = [tracefs.path("")].into_iter().chain(entries(&tracefs.path("instances")));
        Self {
            tracefs,
            event_folders: instances.map(|instance| instance.join("events")).collect(),
            all_triggers: OnceCell::new(),
            is_perf_running: OnceCell::new(),
        }
    }

    /// The holders of an event, in an order in which their remedies work. perf and BPF leave no trace in
    /// tracefs, so they are not among them. Nor is an event probe, which cannot attach to another probe.
    pub fn holders(&self, group: &str, event: &str) -> Vec<Holder> {
        let mut holders = Vec::new();
        for events in &self.event_folders {
            let folder = events.join(group).join(event);
            // `enable` holds `0` or `1`, followed by `*` while a trigger keeps the event ready to fire.
            let state = fs::read_to_string(folder.join("enable")).unwrap_or_default();
            if state.contains('*') {
                let own = folder.join("trigger");
                let others = self.all_triggers().iter().filter(|trigger| {
                    trigger.file != own && trigger.file.starts_with(events) && trigger.names(group, event)
                });
                holders.extend(others.map(|trigger| trigger.holder(HolderKind::OtherTrigger)));
                // A later histogram can use the variables of an earlier one, so it goes first.
                holders.extend(
                    triggers_in(own).iter().rev().map(|trigger| trigger.holder(HolderKind::OwnTrigger)),
                );
            }
            if state.starts_with('1') {
                holders.push(Holder {
                    kind: HolderKind::Enabled,
                    remedy: format!("echo 0 > {}", quoted(&folder.join("enable").to_string_lossy())),
                });
            }
        }
        holders
    }

    fn all_triggers(&self) -> &[Trigger] {
        self.all_triggers.get_or_init(|| {
            let groups = self.event_folders.iter().flat_map(|events| entries(events));
            let events = groups.flat_map(|group| entries(&group));
            events.flat_map(|event| triggers_in(event.join("trigger"))).collect()
        })
    }

    /// Whether perf or a BPF program has a uprobe event open. The event must have no other holder.
    ///
    /// The only sign of that is that the kernel then refuses to enable the event, with `EINTR`
    /// (`probe_event_enable` in kernel/trace/trace_uprobe.c). So this enables it for an instant, but only
    /// while some process has a perf event open at all.
    pub(crate) fn perf_holds_uprobe(&self, group: &str, event: &str) -> bool {
        if !self.is_perf_running.get_or_init(is_any_perf_event_open) {
            return false;
        }
        let switch = self.tracefs.path(format!("events/{group}/{event}/enable"));
        // `write_all` would try again for ever on `EINTR`.
        let set = |state: &[u8]| File::options().write(true).open(&switch)?.write(state);
        match set(b"1") {
            Ok(_) => set(b"0").is_err(),
            Err(error) => error.kind() == ErrorKind::Interrupted,
        }
    }
}

impl Trigger {
    /// Whether it acts on the event, as `enable_event:GROUP:EVENT` does, or matches it, as a histogram's
    /// `onmatch(GROUP.EVENT)` does.
    fn names(&self, group: &str, event: &str) -> bool {
        let words: Vec<&str> = self.line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).collect();
        words.windows(2).any(|pair| pair == [group, event])
    }

    /// The text that removes it: `!` and its line, less the state that the kernel adds to a listing.
    fn removal(&self) -> String {
        let line = self.line.trim_end_matches(" [active]").trim_end_matches(" [paused]");
        if line.starts_with("hist:") {
            return format!("!{line}");
        }
        let command = line.split(' ').next().unwrap_or(line).trim_end_matches(":unlimited");
        format!("!{}", command.split_once(":count=").map_or(command, |(command, _)| command))
    }

    fn holder(&self, kind: HolderKind) -> Holder {
        let remedy = format!("echo {} >> {}", quoted(&self.removal()), quoted(&self.file.to_string_lossy()));
        Holder { kind, remedy }
    }
}

/// A file without triggers has comments that list the kinds.
fn triggers_in(file: PathBuf) -> Vec<Trigger> {
    let text = fs::read_to_string(&file).unwrap_or_default();
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| Trigger { file: file.clone(), line: line.into() }).collect()
}

fn is_any_perf_event_open() -> bool {
    let mut descriptors =
        entries(Path::new("/proc")).into_iter().flat_map(|process| entries(&process.join("fd")));
    descriptors.any(|descriptor| {
        // A BPF link keeps its perf event open even after the event's own descriptor is closed.
        let kinds = ["anon_inode:[perf_event]", "anon_inode:bpf_link"].map(PathBuf::from);
        descriptor.read_link().is_ok_and(|kind| kinds.contains(&kind))
    })
}

/// What is in `folder`, sorted, or nothing if it is not one.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or(word.into()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{FakeTracefs, Files};

    fn trigger(line: &str) -> Trigger {
        Trigger { file: PathBuf::new(), line: line.into() }
    }

    #[test]
    fn holders_come_in_the_order_in_which_they_can_be_released() {
        use HolderKind::{Enabled, OtherTrigger, OwnTrigger};
        let (enable, trigger) = ("events/probe/read/enable", "events/probe/read/trigger");
        let other = ("events/sched/sched_switch/trigger", "enable_event:probe:read:unlimited\n");
        let cases: [(Files<'_>, &[HolderKind]); 5] = [
            (&[(enable, "0\n"), (trigger, "# Available triggers:\n")], &[]),
            (&[(enable, "1\n")], &[Enabled]),
            (&[(enable, "0\n"), ("instances/mine/events/probe/read/enable", "1\n")], &[Enabled]),
            (&[(enable, "0*\n"), other], &[OtherTrigger]),
            (
                &[(enable, "1*\n"), (trigger, "stacktrace:unlimited\n"), other],
                &[OtherTrigger, OwnTrigger, Enabled],
            ),
        ];
        for (files, expected) in cases {
            let fake = FakeTracefs::with(files);
            let holders = HolderSearch::new(&fake.tracefs).holders("probe", "read");
            assert_eq!(holders.iter().map(|holder| holder.kind).collect::<Vec<_>>(), expected, "{files:?}");
        }
    }

    #[test]
    fn a_trigger_is_removed_by_its_line_without_its_state() {
        for (line, removal) in [
            (
                "hist:keys=n:vals=hitcount:size=2048 if n > 1 [active]",
                "!hist:keys=n:vals=hitcount:size=2048 if n > 1",
            ),
            ("hist:keys=n [paused]", "!hist:keys=n"),
            ("stacktrace:count=5 if n > 1", "!stacktrace"),
            ("enable_event:probe:read:unlimited", "!enable_event:probe:read"),
        ] {
            assert_eq!(trigger(line).removal(), removal);
        }
    }

    #[test]
    fn a_trigger_names_an_event_only_in_full() {
        assert!(trigger("disable_event:probe:read:count=1").names("probe", "read"));
        assert!(trigger("hist:keys=n:onmatch(probe.read).wait($t) [active]").names("probe", "read"));
        assert!(!trigger("enable_event:probe:read_1:unlimited").names("probe", "read"));
        assert!(!trigger("enable_event:my_probe:read:unlimited").names("probe", "read"));
    }
}
