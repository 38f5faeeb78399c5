//! The second phase: merging what the threads met, and numbering it by content alone, so that
//! thread timing cannot change the index.

pub(crate) mod functions;
pub(crate) mod types;

use std::hash::Hash;

use foldhash::HashMap;
use probedex_schema::{File, FileId, Location, LocationId, UnitId};
use rayon::prelude::*;

use crate::dwarf::catalog::UnitNumber;
use crate::dwarf::draft::{DraftUnit, Key, Pool};
use crate::object::DraftObject;
use crate::progress::Clock;

/// A unit of some object.
#[derive(Clone, Copy)]
pub(crate) struct PlacedUnit<'a> {
    pub(crate) draft: &'a DraftUnit,
    /// The id of its object's unit 0.
    pub(crate) base: UnitId,
}

impl PlacedUnit<'_> {
    pub(crate) fn id_of(self, number: UnitNumber) -> UnitId {
        UnitId(self.base.0 + number.0)
    }
}

pub(crate) struct Files {
    pub(crate) list: Vec<File>,
    pub(crate) ids: HashMap<Key, FileId>,
}

pub(crate) struct Locations {
    pub(crate) list: Vec<Location>,
    /// For each pool, the id of each of its locations.
    pub(crate) of_pool: Vec<Vec<LocationId>>,
    pub(crate) ids: HashMap<Key, LocationId>,
}

pub(crate) struct Merged<'a> {
    /// The units of all objects, in order.
    pub(crate) units: Vec<PlacedUnit<'a>>,
    pub(crate) files: Files,
    pub(crate) locations: Locations,
    pub(crate) types: types::Types,
    pub(crate) functions: functions::Functions,
}

pub(crate) fn merge<'a>(objects: &'a [DraftObject], pools: Vec<Pool>, clock: &Clock) -> Merged<'a> {
    let placed = |object: &'a DraftObject| {
        object.units.iter().map(|draft| PlacedUnit { draft, base: object.record.first_unit })
    };
    let units: Vec<_> = objects.iter().flat_map(placed).collect();
    let (mut types, mut declarations, mut files, mut locations) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for pool in pools {
        types.extend(pool.types.map(|types| types.drafts));
        declarations.push(pool.declarations);
        files.extend(pool.files.into_values());
        locations.push((pool.locations, pool.location_uses));
    }
    let (functions, (types, (files, locations))) = rayon::join(
        || functions::number(union(declarations), &units, clock),
        || {
            rayon::join(
                || clock.in_parallel(|| types::number(union(types), &units)),
                || clock.in_parallel(|| (number_files(files), number_locations(locations, objects))),
            )
        },
    );
    Merged { units, files, locations, types, functions }
}

fn union<K: Hash + Eq + Send, V: Send>(maps: Vec<HashMap<K, V>>) -> HashMap<K, V> {
    let join = |a: HashMap<K, V>, b: HashMap<K, V>| {
        let (mut large, small) = if a.len() > b.len() { (a, b) } else { (b, a) };
        large.extend(small);
        large
    };
    maps.into_par_iter().reduce(HashMap::default, join)
}

fn number_files(mut spellings: Vec<(Key, File)>) -> Files {
    // Units compiled in different folders spell one file differently.
    spellings.sort_unstable_by(|a, b| (a.0, &a.1.directory).cmp(&(b.0, &b.1.directory)));
    spellings.dedup_by_key(|spelling| spelling.0);
    spellings.sort_unstable_by(|a, b| (&a.1.path, a.0).cmp(&(&b.1.path, b.0)));
    let numbered = (0..).map(FileId).zip(spellings).map(|(id, (key, file))| ((key, id), File { id, ..file }));
    let (ids, list) = numbered.unzip();
    Files { list, ids }
}

/// The most used come first, since small ids pack smaller.
fn number_locations(pools: Vec<(Vec<(Key, Location)>, Vec<u32>)>, objects: &[DraftObject]) -> Locations {
    let globals = objects.iter().flat_map(|object| &object.globals.list).map(|(_, global)| global);
    let of_globals = globals
        .filter(|global| global.address().is_none())
        .filter_map(|global| global.location.as_ref())
        .map(|location| (Key::of(location), location, 1));
    let of_pools = pools
        .iter()
        .flat_map(|(locations, uses)| locations.iter().zip(uses))
        .map(|((key, location), &uses)| (*key, location, uses));
    let mut totals = HashMap::<Key, (u64, &Location)>::default();
    for (key, location, uses) in of_pools.chain(of_globals) {
        totals.entry(key).or_insert((0, location)).0 += u64::from(uses);
    }
    let mut order: Vec<_> = totals.into_iter().collect();
    order.sort_unstable_by_key(|&(key, (uses, _))| (std::cmp::Reverse(uses), key));
    let ids: HashMap<_, _> = order.iter().map(|&(key, _)| key).zip((0..).map(LocationId)).collect();
    let of_pool =
        pools.iter().map(|(locations, _)| locations.iter().map(|(key, _)| ids[key]).collect()).collect();
    Locations { list: order.into_iter().map(|(_, (_, location))| location.clone()).collect(), of_pool, ids }
}
