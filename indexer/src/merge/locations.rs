//! Numbering the distinct locations. The most used come first, since small ids take fewer digits.

use std::cmp::Reverse;

use foldhash::{HashMap, HashMapExt};
use probedex_schema::{Arch, Location, LocationId, StoredLocation};

use crate::draft::{DraftGlobal, DraftObject, Key, LocationPool};

pub(crate) struct Locations {
    /// In the order of their ids.
    pub(crate) list: Vec<StoredLocation>,
    /// For each pool, the final id of each of its locations.
    pub(crate) of_pool: Vec<Vec<LocationId>>,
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

pub(super) fn number(mut pools: Vec<LocationPool>, objects: &[DraftObject], arch: Arch) -> Locations {
    let mut of_globals = LocationPool::default();
    let globals = objects.iter().flat_map(|object| &object.globals.list);
    for location in globals.filter_map(|(_, global)| stored_location(global)) {
        let id = of_globals.id(location, arch);
        of_globals.count_use(id);
    }
    pools.push(of_globals);

    let keys: Vec<Vec<Key>> =
        pools.iter().map(|pool| pool.list.iter().map(|&(key, _)| key).collect()).collect();
    let mut totals = HashMap::<Key, u64>::with_capacity(keys.iter().map(Vec::len).max().unwrap_or(0));
    let mut distinct = Vec::with_capacity(totals.capacity());
    for pool in pools {
        for ((key, location), uses) in pool.list.into_iter().zip(pool.uses) {
            *totals.entry(key).or_insert_with(|| {
                distinct.push((key, location));
                0
            }) += u64::from(uses);
        }
    }
    distinct.sort_by_cached_key(|&(key, _)| (Reverse(totals[&key]), key));
    let ids: HashMap<_, _> = distinct.iter().map(|&(key, _)| key).zip((0..).map(LocationId)).collect();
    let of_pool = keys.iter().map(|keys| keys.iter().map(|key| ids[key]).collect()).collect();
    Locations { list: distinct.into_iter().map(|(_, location)| location).collect(), of_pool, ids }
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
            let id = pool.id(&constant(value), Arch::X86_64);
            pool.uses[id.0 as usize] = uses;
        }
        pool
    }

    #[test]
    fn uses_are_added_up_across_pools() {
        let locations = number(vec![pool(&[(10, 5), (20, 3)]), pool(&[(30, 1), (20, 3)])], &[], Arch::X86_64);
        let list: Vec<_> = locations.list.iter().map(StoredLocation::location).collect();
        assert_eq!(list, [20, 10, 30].map(constant));
        assert_eq!(locations.of_pool[..2], [[1, 0].map(LocationId), [2, 0].map(LocationId)]);
    }
}
