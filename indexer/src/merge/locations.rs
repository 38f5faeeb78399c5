//! Numbering the distinct locations. The most used come first, since small ids take fewer digits.

use std::cmp::Reverse;

use foldhash::HashMap;
use probedex_schema::{Location, LocationId};

use crate::draft::{DraftGlobal, DraftObject, Key, LocationPool};

pub(crate) struct Locations {
    /// In the order of their ids.
    pub(crate) list: Vec<Location>,
    /// For each pool, the final id of each of its locations.
    pub(super) of_pool: Vec<Vec<LocationId>>,
    ids: HashMap<Key, LocationId>,
}

impl Locations {
    pub(crate) fn of_global(&self, global: &DraftGlobal) -> Option<LocationId> {
        stored_location(global).map(|location| self.ids[&Key::of(location)])
    }
}

/// A global that simply lies at an address has that in its own row, and needs no location.
fn stored_location(global: &DraftGlobal) -> Option<&Location> {
    global.location.as_ref().filter(|_| global.address().is_none())
}

pub(super) fn number(pools: Vec<LocationPool>, objects: &[DraftObject]) -> Locations {
    let mut totals = HashMap::<Key, (u64, &Location)>::default();
    for pool in &pools {
        for ((key, location), &uses) in pool.list.iter().zip(&pool.uses) {
            totals.entry(*key).or_insert((0, location)).0 += u64::from(uses);
        }
    }
    let globals = objects.iter().flat_map(|object| &object.globals.list);
    for location in globals.filter_map(|(_, global)| stored_location(global)) {
        totals.entry(Key::of(location)).or_insert((0, location)).0 += 1;
    }
    let mut order: Vec<_> = totals.into_iter().collect();
    order.sort_unstable_by_key(|&(key, (uses, _))| (Reverse(uses), key));
    let ids: HashMap<_, _> = order.iter().map(|&(key, _)| key).zip((0..).map(LocationId)).collect();
    let of_pool = pools.iter().map(|pool| pool.list.iter().map(|(key, _)| ids[key]).collect()).collect();
    Locations { list: order.into_iter().map(|(_, (_, location))| location.clone()).collect(), of_pool, ids }
}

#[cfg(test)]
mod tests {
    use probedex_schema::{Base, Chain};

    use super::*;

    fn constant(value: i64) -> Location {
        Location::Value(Chain::new(Base::Zero, value))
    }

    fn pool(uses_of_constants: &[(i64, u32)]) -> LocationPool {
        let mut pool = LocationPool::default();
        for &(value, uses) in uses_of_constants {
            let id = pool.id(constant(value));
            pool.uses[id.0 as usize] = uses;
        }
        pool
    }

    #[test]
    fn uses_are_added_up_across_pools() {
        let locations = number(vec![pool(&[(10, 5), (20, 3)]), pool(&[(30, 1), (20, 3)])], &[]);
        assert_eq!(locations.list, [20, 10, 30].map(constant));
        assert_eq!(locations.of_pool, [[1, 0].map(LocationId), [2, 0].map(LocationId)]);
    }
}
