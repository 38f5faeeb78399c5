//! The names of events.

use std::collections::BTreeMap;

use probedex_query::Filter;

use crate::error::{Error, Result};

/// The full name of an event of any kind, tracepoints included.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventName {
    /// The group, which tracefs calls the system.
    pub group: String,
    /// The name within the group.
    pub event: String,
}

impl EventName {
    /// Whether `filter` selects the event, which it can name as `EVENT`, `GROUP:EVENT` or `GROUP/EVENT`.
    pub fn passes(&self, filter: &Filter) -> bool {
        filter_passes(filter, &self.group, &self.event)
    }
}

pub fn filter_passes(filter: &Filter, group: &str, event: &str) -> bool {
    filter.matches_any(&[event, &format!("{group}:{event}"), &format!("{group}/{event}")])
}

/// The names that a new event cannot have.
///
/// Given a name that exists, the kernel would silently append the probe to someone else's event. As in
/// perf, a name is in use whichever group has it.
#[derive(Clone, Debug)]
pub struct NamesInUse {
    group_by_event: BTreeMap<String, String>,
}

impl NamesInUse {
    pub(crate) fn new(names: impl IntoIterator<Item = EventName>) -> Self {
        Self { group_by_event: names.into_iter().map(|name| (name.event, name.group)).collect() }
    }

    /// The names, without their groups.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.group_by_event.keys().map(String::as_str)
    }

    /// Fails if `event` is one of them.
    pub fn check_free(&self, event: &str) -> Result<()> {
        match self.group_by_event.get(event) {
            Some(group) => Err(Error::NameInUse { group: group.clone(), event: event.into() }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_can_name_an_event_in_three_ways() {
        let name = EventName { group: "probe".into(), event: "read".into() };
        for (filter, expected) in
            [("read", true), ("probe:read", true), ("probe/re*", true), ("probe", false), ("sched:*", false)]
        {
            assert_eq!(name.passes(&Filter::parse(filter).unwrap()), expected, "{filter}");
        }
    }
}
