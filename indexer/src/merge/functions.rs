//! Numbering functions and their instances. The instances of one function get consecutive ids, so
//! that a query reads them from a few pages.

use foldhash::HashMap;
use probedex_schema::{DeclarationId, InstanceId};
use rayon::prelude::*;

use super::PlacedUnit;
use crate::dwarf::draft::{DraftDeclaration, Key};
use crate::progress::Clock;

/// An instance, in the order of ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ordered {
    pub(crate) declaration: DeclarationId,
    is_inlined: bool,
    address: probedex_schema::Address,
    /// Its unit's place among all units, and its own place in that unit.
    pub(crate) unit: u32,
    pub(crate) place: u32,
}

pub(crate) struct Functions {
    /// By id, each with its range of instances.
    #[allow(clippy::vec_box, reason = "the pools have them boxed, and they are large")]
    pub(crate) declarations: Vec<Box<DraftDeclaration>>,
    pub(crate) instances: Vec<Ordered>,
    /// For each unit, the id of each of its instances.
    pub(crate) ids: Vec<Vec<InstanceId>>,
}

pub(super) fn number(
    drafts: HashMap<Key, Box<DraftDeclaration>>,
    units: &[PlacedUnit<'_>],
    clock: &Clock,
) -> Functions {
    let mut drafts: Vec<_> = drafts.into_iter().collect();
    clock.in_parallel(|| {
        drafts.par_sort_unstable_by(|(a_key, a), (b_key, b)| {
            let (a, b) = (&a.head.record, &b.head.record);
            (a.object, &a.name, a_key).cmp(&(b.object, &b.name, b_key))
        });
    });
    let ranks: HashMap<Key, u32> = drafts.iter().map(|draft| draft.0).zip(0..).collect();
    let of_unit = |(unit, placed): (usize, &PlacedUnit<'_>)| {
        let instances = (0..).zip(&placed.draft.instances).filter(|(_, instance)| !instance.duplicate);
        let ordered = instances.map(|(place, instance)| Ordered {
            declaration: DeclarationId(ranks[&instance.declaration]),
            is_inlined: instance.body.is_some_and(|body| body != place),
            address: instance.entry.address,
            unit: unit as u32,
            place,
        });
        ordered.collect::<Vec<_>>()
    };
    let mut instances = clock.in_parallel(|| {
        let mut instances: Vec<Ordered> = units.par_iter().enumerate().flat_map_iter(of_unit).collect();
        instances.par_sort_unstable();
        instances
    });

    // A draft that no instance uses is dropped: whether a thread made one can depend on timing.
    let mut drafts: Vec<_> = drafts.into_iter().map(|(_, draft)| Some(draft)).collect();
    let mut ids: Vec<_> = units.iter().map(|unit| vec![InstanceId(0); unit.draft.instances.len()]).collect();
    let (mut declarations, mut next, mut next_variable) = (Vec::with_capacity(drafts.len()), 0, 0);
    for copies in instances.chunk_by_mut(|a, b| a.declaration == b.declaration) {
        let Some(mut draft) = drafts[copies[0].declaration.0 as usize].take() else { continue };
        let record = &mut draft.head.record;
        (record.id, record.first_instance) = (DeclarationId(declarations.len() as u32), InstanceId(next));
        record.bodies = copies.partition_point(|copy| !copy.is_inlined) as u32;
        record.inlines = copies.len() as u32 - record.bodies;
        (record.first_variable, record.variables) = (next_variable, draft.variables.len() as u32);
        next_variable += record.variables;
        for copy in copies {
            copy.declaration = record.id;
            ids[copy.unit as usize][copy.place as usize] = InstanceId(next);
            next += 1;
        }
        declarations.push(draft);
    }
    Functions { declarations, instances, ids }
}
