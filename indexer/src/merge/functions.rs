//! Numbering functions and their instances.
//!
//! Functions are in the order of their objects and names. The instances of one function get consecutive ids,
//! the bodies first and each kind by address, so that a query reads them from a few pages.

use foldhash::HashMap;
use probedex_schema::{Address, DeclarationId, InstanceId, text_order};
use rayon::prelude::*;

use crate::draft::{DraftDeclaration, DraftObject, DraftUnit, InstancePlace, Key};
use crate::timing;

/// A function of the source, with the ids that it and its instances have been given.
pub(crate) struct Function {
    pub(crate) id: DeclarationId,
    pub(crate) first_instance: InstanceId,
    pub(crate) bodies: u32,
    pub(crate) inlines: u32,
    /// Whether one of its instances is in a body that several functions share.
    pub(crate) shares_code: bool,
    pub(crate) draft: Box<DraftDeclaration>,
}

/// The ids of the instances, in both directions. Units are counted across all objects here.
pub(super) struct InstanceIds {
    /// Where the draft of each instance is, by id.
    pub(super) places: Vec<InstancePlace>,
    /// For each unit, the ids of each of its instances and of that instance's function.
    pub(super) of_unit: Vec<Vec<(InstanceId, DeclarationId)>>,
}

/// What puts the instances in the order of their ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    /// Twice the rank of its function, plus 1 if it is inlined. One number keeps the key small.
    group: u32,
    address: Address,
    place: InstancePlace,
    shares_code: bool,
}

impl SortKey {
    fn function_rank(&self) -> usize {
        self.group as usize / 2
    }

    fn is_inlined(&self) -> bool {
        self.group % 2 == 1
    }
}

/// A draft that no instance uses is dropped, because whether a thread made one can depend on timing.
pub(super) fn number(
    mut drafts: HashMap<Key, Box<DraftDeclaration>>,
    objects: &[DraftObject],
) -> (Vec<Function>, InstanceIds) {
    let units: Vec<&DraftUnit> = objects.iter().flat_map(|object| &object.units).collect();
    let (keys, instances) = timing::parallel(|| {
        let keys = in_name_order(&drafts);
        let instances = in_id_order(&units, &keys.iter().copied().zip(0..).collect());
        (keys, instances)
    });

    let mut of_unit: Vec<_> =
        units.iter().map(|unit| vec![Default::default(); unit.instances.len()]).collect();
    let (mut functions, mut next_instance) = (Vec::with_capacity(drafts.len()), 0);
    for own in instances.chunk_by(|a, b| a.function_rank() == b.function_rank()) {
        let Some(draft) = drafts.remove(&keys[own[0].function_rank()]) else { continue };
        let id = DeclarationId(functions.len() as u32);
        let bodies = own.partition_point(|instance| !instance.is_inlined());
        functions.push(Function {
            id,
            first_instance: InstanceId(next_instance),
            bodies: bodies as u32,
            inlines: (own.len() - bodies) as u32,
            shares_code: own.iter().any(|instance| instance.shares_code),
            draft,
        });
        for SortKey { place, .. } in own {
            of_unit[place.unit as usize][place.instance as usize] = (InstanceId(next_instance), id);
            next_instance += 1;
        }
    }
    (functions, InstanceIds { places: instances.iter().map(|instance| instance.place).collect(), of_unit })
}

fn in_name_order(drafts: &HashMap<Key, Box<DraftDeclaration>>) -> Vec<Key> {
    let mut named: Vec<_> =
        drafts.iter().map(|(&key, draft)| (draft.object, text_order(draft.name.as_bytes()), key)).collect();
    named.par_sort_unstable();
    named.into_iter().map(|(.., key)| key).collect()
}

/// `ranks` gives each function's position in the order of names.
fn in_id_order(units: &[&DraftUnit], ranks: &HashMap<Key, u32>) -> Vec<SortKey> {
    let mut instances = Vec::with_capacity(units.iter().map(|unit| unit.instances.len()).sum());
    for (unit, draft) in (0..).zip(units) {
        let distinct = (0..).zip(&draft.instances).filter(|(_, instance)| !instance.duplicate);
        instances.extend(distinct.map(|(place, instance)| SortKey {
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
