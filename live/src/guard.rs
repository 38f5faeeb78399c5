//! Adding probes so that none is left behind by accident.

use std::collections::BTreeSet;

use probedex_query::{Definition, ProbeKind};

use crate::error::{Error, Result};
use crate::names::{EventName, NamesInUse};
use crate::removal::{Remover, by_event};
use crate::tracefs::Tracefs;
use crate::writer::Writer;

/// Adds new events, and removes them again when it is dropped, unless it is told to [`keep`](Self::keep) them.
///
/// It never adds to or removes an event that existed before it. While it lives, other guards and
/// [`Remover`]s wait, in this process too. A signal that kills the process drops nothing, so a program that
/// wants to clean up then has to catch the signal.
#[must_use = "dropping the guard removes its events"]
pub struct EventGuard<'a> {
    tracefs: &'a Tracefs,
    /// `None` only once the events have been removed, which is the last thing that the guard does.
    writer: Option<Writer>,
    names_in_use: NamesInUse,
    added: BTreeSet<EventName>,
    /// The kernel's `error_log` as it was before the first probe was sent.
    log_before: Option<String>,
}

/// Why a guard left events behind.
#[derive(Debug, thiserror::Error)]
pub enum NotRemoved {
    /// The kernel's probes could not be listed, so none was removed.
    #[error(transparent)]
    CannotList(Error),
    /// One error for each event that is left. The other events are gone.
    #[error("{} of the events could not be removed", .0.len())]
    Events(Vec<Error>),
}

impl<'a> EventGuard<'a> {
    /// Waits until no other user of this library is changing events, and notes which ones exist.
    pub fn new(tracefs: &'a Tracefs) -> Result<Self> {
        let writer = Some(Writer::lock(tracefs)?);
        let names_in_use = tracefs.names_in_use()?;
        Ok(Self { tracefs, writer, names_in_use, added: BTreeSet::new(), log_before: None })
    }

    /// The names that [`add`](Self::add) refuses.
    pub fn names_in_use(&self) -> &NamesInUse {
        &self.names_in_use
    }

    /// Fails if the kernel has no file that takes probes of this kind.
    pub fn check_support(&self, kind: ProbeKind) -> Result<()> {
        self.writer_for(kind).map(drop)
    }

    fn writer_for(&self, kind: ProbeKind) -> Result<&Writer> {
        self.writer.as_ref().filter(|writer| writer.supports(kind)).ok_or(Error::Unsupported { kind })
    }

    /// Adds one probe, to a new event or to one that this guard has made.
    ///
    /// Check first, with [`builds`](crate::builds), that the definition was made for the code that runs.
    pub fn add(&mut self, definition: &Definition) -> Result<()> {
        let name = EventName { group: definition.group.to_string(), event: definition.event.to_string() };
        self.add_line(definition.kind, name, definition.to_string())
    }

    fn add_line(&mut self, kind: ProbeKind, name: EventName, line: String) -> Result<()> {
        self.names_in_use.check_free(&name.event)?;
        let read_log = || self.tracefs.read("error_log").unwrap_or_default();
        self.log_before.get_or_insert_with(read_log);
        if let Err(cause) = self.writer_for(kind)?.send(kind, &line) {
            let log = read_log();
            let has_new_entry = self.log_before.as_ref() != Some(&log);
            let reason = logged_reason(&log, &line).filter(|_| has_new_entry).map(Into::into);
            return Err(Error::Refused { line, reason, cause });
        }
        self.added.insert(name);
        Ok(())
    }

    /// Leaves the events in the kernel.
    pub fn keep(mut self) {
        self.added.clear();
    }

    /// Removes the events, as dropping the guard does, and reports those that could not be removed.
    pub fn remove(mut self) -> Result<(), NotRemoved> {
        self.remove_added()
    }

    fn remove_added(&mut self) -> Result<(), NotRemoved> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        let mut probes = self.tracefs.probes().map_err(NotRemoved::CannotList)?;
        probes.retain(|probe| {
            self.added.contains(&EventName { group: probe.group.clone(), event: probe.event.clone() })
        });
        let remover = Remover::with_writer(self.tracefs, writer);
        let errors: Vec<_> =
            by_event(probes).iter().filter_map(|event| remover.remove(event).err()).collect();
        if errors.is_empty() { Ok(()) } else { Err(NotRemoved::Events(errors)) }
    }
}

impl Drop for EventGuard<'_> {
    fn drop(&mut self) {
        if !self.added.is_empty() {
            // A caller who wants to hear of failures calls `remove`.
            let _ = self.remove_added();
        }
    }
}

/// The reason in the last entry of `error_log`, if that entry is about `line`. All users of tracefs share
/// the log, so it is never cleared. An entry looks like this:
///
/// ```text
/// [   12.345678] trace_kprobe: error: Invalid register name
///   Command: p:probe/read vfs_read count=%zz
///                                        ^
/// ```
fn logged_reason<'a>(log: &'a str, line: &str) -> Option<&'a str> {
    let (earlier, last) = log.rsplit_once("\n  Command: ")?;
    // Older kernels keep only the start of a long command.
    if !line.starts_with(last.lines().next()?.trim_end()) {
        return None;
    }
    Some(earlier.lines().next_back()?.split_once("error: ")?.1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::FakeTracefs;

    const THEIRS: &str = "p:other/theirs f\n";
    const OURS: &str = "p:g/one a\np:g/one b\np:g/two c\n";

    fn add(guard: &mut EventGuard<'_>, event: &str, place: &str) -> Result<()> {
        let name = EventName { group: "g".into(), event: event.into() };
        guard.add_line(ProbeKind::Kprobe, name, format!("p:g/{event} {place}"))
    }

    fn guard_of_ours(tracefs: &Tracefs) -> EventGuard<'_> {
        let mut guard = EventGuard::new(tracefs).unwrap();
        for (event, place) in [("one", "a"), ("one", "b"), ("two", "c")] {
            add(&mut guard, event, place).unwrap();
        }
        guard
    }

    #[test]
    fn its_own_events_are_removed_once_unless_they_are_kept() {
        type Ending = fn(EventGuard<'_>);
        let endings: [(Ending, &str); 3] = [
            (|guard| drop(guard), "-:g/one\n-:g/two\n"),
            (|guard| guard.remove().unwrap(), "-:g/one\n-:g/two\n"),
            (|guard| guard.keep(), ""),
        ];
        for (end, removals) in endings {
            let fake = FakeTracefs::with(&[("dynamic_events", THEIRS)]);
            end(guard_of_ours(&fake.tracefs));
            assert_eq!(fake.commands(), format!("{THEIRS}{OURS}{removals}"));
        }
    }

    #[test]
    fn a_busy_event_is_reported_and_does_not_keep_the_others() {
        let fake = FakeTracefs::with(&[("dynamic_events", ""), ("events/g/one/enable", "1\n")]);
        let Err(NotRemoved::Events(errors)) = guard_of_ours(&fake.tracefs).remove() else { panic!() };
        assert!(matches!(&errors[..], [Error::Busy { event, .. }] if event == "one"));
        assert_eq!(fake.commands(), format!("{OURS}-:g/two\n"));
    }

    #[test]
    fn a_name_that_any_group_has_is_refused() {
        let fake = FakeTracefs::with(&[("dynamic_events", THEIRS)]);
        let result = add(&mut EventGuard::new(&fake.tracefs).unwrap(), "theirs", "f");
        assert!(matches!(result, Err(Error::NameInUse { group, .. }) if group == "other"));
        assert_eq!(fake.commands(), THEIRS);
    }

    #[test]
    fn a_kernel_with_only_uprobes_takes_no_kprobe() {
        let fake = FakeTracefs::with(&[("uprobe_events", "")]);
        let mut guard = EventGuard::new(&fake.tracefs).unwrap();
        guard.check_support(ProbeKind::Uprobe).unwrap();
        assert!(matches!(add(&mut guard, "one", "a"), Err(Error::Unsupported { .. })));
    }

    #[test]
    fn only_the_last_entry_of_the_log_counts_and_only_if_it_quotes_the_line() {
        let log = "[ 1.0] trace_kprobe: error: First\n  Command: p:g/a f\n  ^\n\
                   [ 2.0] trace_kprobe: error: Second\n  Command: p:g/b f x=%zz \n  ^\n";
        for (line, expected) in
            [("p:g/b f x=%zz", Some("Second")), ("p:g/b f x=%zz y=%ax", Some("Second")), ("p:g/a f", None)]
        {
            assert_eq!(logged_reason(log, line), expected, "{line}");
        }
    }
}
