//! The second phase: merging what the threads met, and numbering it by content alone, so that
//! thread timing cannot change the index.

mod functions;
mod instances;
pub(crate) mod types;

use std::hash::Hash;

use foldhash::HashMap;
use probedex_schema::{Address, File, FileId, LineBlock, Location, LocationId, TooWide};
use rayon::prelude::*;

use crate::draft::{DraftDeclaration, DraftObject, Key, LocationPool, Pool};
use crate::error::Problem;
use crate::timing;

/// The function whose contents the format cannot hold.
pub(crate) type Overflow = (Address, TooWide);

impl From<Overflow> for Problem {
    fn from((address, cause): Overflow) -> Self {
        Self::TooWide(address, cause)
    }
}

pub(crate) struct Files {
    pub(crate) list: Vec<File>,
    pub(crate) ids: HashMap<Key, FileId>,
}

impl Files {
    pub(crate) fn id(&self, key: Option<Key>) -> Option<FileId> {
        self.ids.get(&key?).copied()
    }
}

pub(crate) struct Locations {
    pub(crate) list: Vec<Location>,
    /// For each pool, the id of each of its locations.
    pub(crate) of_pool: Vec<Vec<LocationId>>,
    pub(crate) ids: HashMap<Key, LocationId>,
}

pub(crate) struct Merged {
    pub(crate) files: Files,
    pub(crate) locations: Locations,
    pub(crate) types: types::Types,
    /// By id, each with its range of instances.
    #[allow(clippy::vec_box, reason = "the pools have them boxed, and they are large")]
    pub(crate) declarations: Vec<Box<DraftDeclaration>>,
    pub(crate) instances: instances::Instances,
    /// By id.
    pub(crate) lines: Vec<LineBlock>,
}

/// Takes the instances and the lines out of the objects' units, and gives their code its bodies.
pub(crate) fn merge(objects: &mut [DraftObject], pools: Vec<Pool>) -> Result<Merged, Overflow> {
    let (mut types, mut declarations, mut files, mut locations) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for pool in pools {
        types.push(pool.types);
        declarations.push(pool.declarations);
        files.extend(pool.files.into_values());
        locations.push(pool.locations);
    }
    let (functions, (types, (files, locations))) = rayon::join(
        || functions::number(union(declarations), objects),
        || {
            rayon::join(
                || timing::parallel(|| types::number(union(types), objects)),
                || timing::parallel(|| (number_files(files), number_locations(locations, objects))),
            )
        },
    );
    let lines: Vec<_> = objects
        .iter_mut()
        .flat_map(|object| &mut object.units)
        .map(|unit| std::mem::take(&mut unit.lines))
        .collect();
    let numbering = instances::Numbering { files: &files, locations: &locations };
    let (lines, instances) = rayon::join(
        || timing::parallel(|| number_lines(lines, &files)),
        || numbering.pack(objects, &functions.ids, functions.order),
    );
    Ok(Merged { files, locations, types, declarations: functions.declarations, instances: instances?, lines })
}

fn number_lines(of_units: Vec<Vec<(Key, LineBlock)>>, files: &Files) -> Vec<LineBlock> {
    let mut blocks = Vec::with_capacity(of_units.iter().map(Vec::len).sum());
    for (file, mut block) in of_units.into_iter().flatten() {
        block.file = files.ids[&file];
        blocks.push(block);
    }
    blocks.sort_by_cached_key(|block| block.page);
    (0..).zip(&mut blocks).for_each(|(id, block)| block.id = id);
    blocks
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
    // Among equal spellings, one that has a checksum comes first.
    spellings.sort_unstable_by(|a, b| (a.0, &a.1.directory, &b.1.md5).cmp(&(b.0, &b.1.directory, &a.1.md5)));
    spellings.dedup_by_key(|spelling| spelling.0);
    spellings.sort_unstable_by(|a, b| (&a.1.path, a.0).cmp(&(&b.1.path, b.0)));
    let numbered = (0..).map(FileId).zip(spellings).map(|(id, (key, file))| ((key, id), File { id, ..file }));
    let (ids, list) = numbered.unzip();
    Files { list, ids }
}

/// The most used come first, since small ids pack smaller.
fn number_locations(pools: Vec<LocationPool>, objects: &[DraftObject]) -> Locations {
    let globals = objects.iter().flat_map(|object| &object.globals.list).map(|(_, global)| global);
    let of_globals = globals
        .filter(|global| global.address().is_none())
        .filter_map(|global| global.location.as_ref())
        .map(|location| (Key::of(location), location, 1));
    let of_pools = pools
        .iter()
        .flat_map(|pool| pool.list.iter().zip(&pool.uses))
        .map(|((key, location), &uses)| (*key, location, uses));
    let mut totals = HashMap::<Key, (u64, &Location)>::default();
    for (key, location, uses) in of_pools.chain(of_globals) {
        totals.entry(key).or_insert((0, location)).0 += u64::from(uses);
    }
    let mut order: Vec<_> = totals.into_iter().collect();
    order.sort_unstable_by_key(|&(key, (uses, _))| (std::cmp::Reverse(uses), key));
    let ids: HashMap<_, _> = order.iter().map(|&(key, _)| key).zip((0..).map(LocationId)).collect();
    let of_pool = pools.iter().map(|pool| pool.list.iter().map(|(key, _)| ids[key]).collect()).collect();
    Locations { list: order.into_iter().map(|(_, (_, location))| location.clone()).collect(), of_pool, ids }
}
