//! Counting events by some of their values.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_query::Datum;

use super::histogram::Histogram;
use crate::stacks::CallStack;

/// The events that have the same keys and stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// What they have in common.
    pub keys: Vec<Datum>,
    /// Their stack, if they have any.
    pub stack: Option<Arc<CallStack>>,
    /// How many they are.
    pub hits: u64,
    /// Their measures, if they have any.
    pub histogram: Histogram,
}

type KeysAndStack = (Vec<Datum>, Option<Arc<CallStack>>);

/// Groups of events. A value that could not be read is never counted as if it were one.
#[derive(Debug, Default)]
pub struct Tally {
    groups: HashMap<KeysAndStack, (u64, Histogram)>,
    /// Reused for each lookup.
    key: KeysAndStack,
    unreadable: u64,
    ungrouped: u64,
}

fn is_readable(datum: &Datum) -> bool {
    match datum {
        Datum::Faulted | Datum::Unknown => false,
        Datum::List(elements) => !elements.contains(&Datum::Faulted),
        _ => true,
    }
}

impl Tally {
    /// The most groups that are kept.
    pub const MOST_GROUPS: usize = 100_000;

    /// Counts one event. Its `measure` goes into the histogram of its group.
    pub fn add(&mut self, keys: &[Datum], stack: Option<&Arc<CallStack>>, measure: Option<&Datum>) {
        let number = measure.map(Datum::integer);
        if number == Some(None) || !keys.iter().all(is_readable) {
            self.unreadable += 1;
            return;
        }
        keys.clone_into(&mut self.key.0);
        self.key.1 = stack.cloned();
        let has_room = self.groups.len() < Self::MOST_GROUPS;
        let (hits, histogram) = match self.groups.get_mut(&self.key) {
            Some(group) => group,
            None if has_room => self.groups.entry(self.key.clone()).or_default(),
            None => return self.ungrouped += 1,
        };
        *hits += 1;
        number.flatten().into_iter().for_each(|number| histogram.add(number));
    }

    /// How many events were left out because a key or the measure could not be read.
    pub fn unreadable(&self) -> u64 {
        self.unreadable
    }

    /// How many were left out because they would have started a group past [`Self::MOST_GROUPS`].
    pub fn ungrouped(&self) -> u64 {
        self.ungrouped
    }

    /// The groups, the largest first.
    pub fn into_groups(self) -> Vec<Group> {
        let group = |((keys, stack), (hits, histogram))| Group { keys, stack, hits, histogram };
        let mut groups: Vec<Group> = self.groups.into_iter().map(group).collect();
        groups
            .sort_by(|a, b| (Reverse(a.hits), &a.keys, &a.stack).cmp(&(Reverse(b.hits), &b.keys, &b.stack)));
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_in_no_group() {
        let (mut tally, number) = (Tally::default(), Datum::Integer);
        let events = [(number(2), number(5)), (number(1), number(5)), (number(2), number(6))];
        for (key, measure) in
            events.into_iter().chain([(Datum::Faulted, number(5)), (number(1), Datum::Faulted)])
        {
            tally.add(&[key], None, Some(&measure));
        }
        assert_eq!(tally.unreadable(), 2);
        let groups = tally.into_groups();
        let found: Vec<_> =
            groups.iter().map(|group| (&group.keys[0], group.hits, group.histogram.sum())).collect();
        assert_eq!(found, [(&number(2), 2, 11), (&number(1), 1, 5)]);
    }

    #[test]
    fn a_full_tally_still_counts_the_groups_that_it_has() {
        let mut tally = Tally::default();
        for number in (0..Tally::MOST_GROUPS as i128 + 3).chain([7]) {
            tally.add(&[Datum::Integer(number)], None, None);
        }
        assert_eq!(tally.ungrouped(), 3);
        let groups = tally.into_groups();
        assert_eq!((groups.len(), groups[0].hits), (Tally::MOST_GROUPS, 2));
    }
}
