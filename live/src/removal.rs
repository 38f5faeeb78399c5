//! Removing an event whole, or leaving it whole.
//!
//! The kernel removes an event's probes one by one. Until a recent fix it checked whether the event is busy
//! only at the last (`unregister_trace_kprobe`, `unregister_trace_uprobe`), so a busy event with three
//! probes is left with one, and a uprobe is even freed while it can still fire. The kernel is therefore
//! not asked to remove an event that is seen to be busy.

use std::io::ErrorKind;

use indexmap::IndexMap;
use probedex_query::ProbeKind;

use crate::error::{Error, Result};
use crate::holder_search::HolderSearch;
use crate::listed::ListedProbe;
use crate::tracefs::Tracefs;
use crate::writer::Writer;

/// Removes events, whoever added them.
pub struct Remover<'a> {
    tracefs: &'a Tracefs,
    /// `None` in a dry run.
    writer: Option<Writer>,
    search: HolderSearch<'a>,
}

impl<'a> Remover<'a> {
    /// Waits until no other user of this library is changing events, and keeps them out until it is dropped.
    pub fn new(tracefs: &'a Tracefs) -> Result<Self> {
        Ok(Self::with_writer(tracefs, Writer::lock(tracefs)?))
    }

    /// A remover that changes nothing. It still fails for an event that tracefs shows to be busy.
    pub fn dry_run(tracefs: &'a Tracefs) -> Self {
        Self { tracefs, writer: None, search: HolderSearch::new(tracefs) }
    }

    pub(crate) fn with_writer(tracefs: &'a Tracefs, writer: Writer) -> Self {
        Self { writer: Some(writer), ..Self::dry_run(tracefs) }
    }

    /// Removes one event. `probes` has to be all of its probes, as [`by_event`] gives them.
    pub fn remove(&self, probes: &[ListedProbe]) -> Result<()> {
        let Some(ListedProbe { kind, group, event, .. }) = probes.first() else { return Ok(()) };
        let holders = self.search.holders(group, event);
        if !holders.is_empty() {
            return Err(Error::Busy { group: group.clone(), event: event.clone(), holders });
        }
        let Some(writer) = &self.writer else { return Ok(()) };
        let held_by_perf = |lost| Error::HeldByPerf { group: group.clone(), event: event.clone(), lost };
        // A lost kprobe can be put back afterwards, but a uprobe that is freed in use cannot be made good.
        if *kind == ProbeKind::Uprobe && probes.len() > 1 && self.search.perf_holds_uprobe(group, event) {
            return Err(held_by_perf(0));
        }
        match writer.remove(*kind, group, event) {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                Err(held_by_perf(self.put_back(writer, probes)?))
            }
            Err(cause) => Err(Error::CannotRemove { group: group.clone(), event: event.clone(), cause }),
        }
    }

    /// Adds those of `probes` that are gone, and returns how many the kernel would not take again.
    fn put_back(&self, writer: &Writer, probes: &[ListedProbe]) -> Result<usize> {
        let remaining = self.tracefs.probes()?;
        let gone = probes.iter().filter(|probe| !remaining.contains(probe));
        Ok(gone.filter(|probe| writer.send(probe.kind, &probe.line).is_err()).count())
    }
}

/// Groups `probes` by event, in the order in which each event first appears.
pub fn by_event(probes: impl IntoIterator<Item = ListedProbe>) -> Vec<Vec<ListedProbe>> {
    let mut events = IndexMap::<_, Vec<_>>::new();
    for probe in probes {
        events.entry((probe.group.clone(), probe.event.clone())).or_default().push(probe);
    }
    events.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::FakeTracefs;

    const PROBES: &str = "p:g/busy a\np:g/idle b\np:g/busy c\np:g/idle d\n";

    #[test]
    fn an_idle_event_goes_in_one_command_and_a_busy_one_is_not_touched() {
        for (is_dry_run, commands) in [(false, "-:g/idle\n"), (true, "")] {
            let fake = FakeTracefs::with(&[("dynamic_events", PROBES), ("events/g/busy/enable", "1\n")]);
            let tracefs = &fake.tracefs;
            let remover = if is_dry_run { Remover::dry_run(tracefs) } else { Remover::new(tracefs).unwrap() };
            let [busy, idle] = &by_event(tracefs.probes().unwrap())[..] else {
                panic!("there are two events")
            };
            assert!(matches!(remover.remove(busy), Err(Error::Busy { .. })));
            remover.remove(idle).unwrap();
            assert_eq!(fake.commands(), format!("{PROBES}{commands}"));
        }
    }
}
