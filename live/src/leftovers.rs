//! Removing the instance and the events of a trace that is over, be it this one or one that was killed.
//!
//! A trace has an instance and a group of events with the same name, and keeps the instance's buffers open.
//! The kernel refuses to remove an instance with an open file, which tells a live trace from a dead one in
//! any PID namespace. A trace is set up and taken down under the lock of [`Remover`], so none is seen half made.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use crate::error::{Error, Result};
use crate::removal::{Remover, by_event};
use crate::tracefs::Tracefs;

const PREFIX: &str = "probedex_trace_";

pub fn trace_name(number: u64) -> String {
    format!("{PREFIX}{number}")
}

fn is_trace_name(name: &str) -> bool {
    name.strip_prefix(PREFIX).and_then(|number| number.parse().ok()).is_some_and(|n| trace_name(n) == name)
}

/// Removes what dead traces have left, and returns how many there were.
pub fn remove_abandoned(tracefs: &Tracefs) -> Result<usize> {
    let remover = Remover::new(tracefs)?;
    let instances = tracefs.path("instances").read_dir().into_iter().flatten().flatten();
    let mut names: BTreeSet<String> =
        instances.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.extend(tracefs.probes()?.into_iter().map(|probe| probe.group));
    // An event that someone else has enabled since has to stay, and is no reason to refuse a new trace.
    Ok(names.iter().filter(|name| is_trace_name(name) && remove(tracefs, &remover, name).is_ok()).count())
}

/// Removes the instance `name`, and then its events. It touches nothing if the instance is in use.
pub fn remove(tracefs: &Tracefs, remover: &Remover<'_>, name: &str) -> Result<()> {
    let folder = tracefs.path("instances").join(name);
    match std::fs::remove_dir(&folder) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => {
            return Err(Error::CannotRemoveInstance { folder, cause });
        }
        _ => {}
    }
    let events = by_event(tracefs.probes()?.into_iter().filter(|probe| probe.group == name));
    // One failure does not keep the other events.
    let results: Vec<_> = events.iter().map(|event| remover.remove(event)).collect();
    results.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::FakeTracefs;

    /// A folder that has a file cannot be removed, just as an instance in use cannot.
    #[test]
    fn only_the_events_of_a_trace_whose_instance_can_go_are_removed() {
        let probes = "p:probedex_trace_1/a f\np:probedex_trace_2/b f\np:probedex_trace_3/c f\np:probedex_trace_x/d f\n";
        let fake = FakeTracefs::with(&[("dynamic_events", probes), ("instances/probedex_trace_2/open", "")]);
        let folders = ["probedex_trace_1", "theirs"].map(|name| fake.tracefs.path("instances").join(name));
        folders.iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        assert_eq!(remove_abandoned(&fake.tracefs).unwrap(), 2);
        assert_eq!(fake.commands(), format!("{probes}-:probedex_trace_1/a\n-:probedex_trace_3/c\n"));
        assert_eq!(folders.map(|folder| folder.exists()), [false, true]);
    }
}
