//! Numbering functions and their instances. The instances of one function get consecutive ids, so
//! that a query reads them from a few pages.

use foldhash::HashMap;
use probedex_schema::{Address, DeclarationId, InstanceId, text_order};
use rayon::prelude::*;

use crate::draft::{DraftDeclaration, DraftObject, DraftUnit, InstancePlace, Key};
use crate::timing;

/// An instance, in the order of ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ordered {
    /// Twice the rank of its function, plus 1 if it is inlined.
    group: u32,
    address: Address,
    place: InstancePlace,
    shares_code: bool,
}

/// Places count units across all objects.
pub(super) struct Functions {
    #[allow(clippy::vec_box, reason = "the pools have them boxed, and they are large")]
    pub(super) declarations: Vec<Box<DraftDeclaration>>,
    /// The place of each instance, by id.
    pub(super) order: Vec<InstancePlace>,
    /// For each unit, the ids of each of its instances and of its function.
    pub(super) ids: Vec<Vec<(InstanceId, DeclarationId)>>,
}

pub(super) fn number(mut drafts: HashMap<Key, Box<DraftDeclaration>>, objects: &[DraftObject]) -> Functions {
    let units: Vec<&DraftUnit> = objects.iter().flat_map(|object| &object.units).collect();
    let (keys, instances) = timing::parallel(|| {
        let keys = in_name_order(&drafts);
        let instances = in_id_order(&units, &keys.iter().copied().zip(0..).collect());
        (keys, instances)
    });

    // A draft that no instance uses is dropped: whether a thread made one can depend on timing.
    let mut ids: Vec<_> = units.iter().map(|unit| vec![Default::default(); unit.instances.len()]).collect();
    let (mut declarations, mut next) = (Vec::with_capacity(drafts.len()), 0);
    for copies in instances.chunk_by(|a, b| a.group / 2 == b.group / 2) {
        let Some(mut draft) = drafts.remove(&keys[copies[0].group as usize / 2]) else { continue };
        let (id, bodies) = (declarations.len() as u32, copies.partition_point(|copy| copy.group % 2 == 0));
        let record = &mut draft.head.record;
        (record.id, record.first_instance) = (DeclarationId(id), InstanceId(next));
        (record.bodies, record.inlines) = (bodies as u32, (copies.len() - bodies) as u32);
        record.shares_code = copies.iter().any(|copy| copy.shares_code).then_some(true);
        for Ordered { place, .. } in copies {
            ids[place.unit as usize][place.instance as usize] = (InstanceId(next), DeclarationId(id));
            next += 1;
        }
        declarations.push(draft);
    }
    Functions { declarations, order: instances.iter().map(|ordered| ordered.place).collect(), ids }
}

fn in_name_order(drafts: &HashMap<Key, Box<DraftDeclaration>>) -> Vec<Key> {
    let records = drafts.iter().map(|(&key, draft)| (key, &draft.head.record));
    let mut named: Vec<_> =
        records.map(|(key, record)| (record.object, text_order(record.name.as_bytes()), key)).collect();
    named.par_sort_unstable();
    named.into_iter().map(|(.., key)| key).collect()
}

fn in_id_order(units: &[&DraftUnit], ranks: &HashMap<Key, u32>) -> Vec<Ordered> {
    let mut instances = Vec::with_capacity(units.iter().map(|unit| unit.instances.len()).sum());
    for (unit, draft) in (0..).zip(units) {
        let distinct = (0..).zip(&draft.instances).filter(|(_, instance)| !instance.duplicate);
        instances.extend(distinct.map(|(place, instance)| Ordered {
            group: ranks[&instance.declaration] * 2
                + u32::from(instance.body.is_some_and(|body| body != place)),
            address: instance.entry.address,
            place: InstancePlace { unit, instance: place },
            shares_code: instance.shares_code,
        }));
    }
    instances.par_sort_unstable();
    instances
}
