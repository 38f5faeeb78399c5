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
    /// The entry of that instance.
    pub(crate) address: Address,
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

/// What decides the id of an instance.
#[derive(Clone, Copy)]
struct Ranked {
    /// Twice the rank of its function by name, plus 1 if it is inlined.
    group: u32,
    /// Its place in its unit.
    instance: u32,
    address: Address,
}

/// The entries and the places of all instances, in the order of their ids.
struct Groups {
    members: Vec<(Address, InstancePlace)>,
    /// Where each group starts in `members`. One more entry gives the end.
    starts: Vec<u32>,
}

/// A draft that no instance uses is dropped, because whether a thread made one can depend on timing.
pub(super) fn number(
    drafts: HashMap<Key, Box<DraftDeclaration>>,
    objects: &[DraftObject],
) -> (Vec<Function>, InstanceIds) {
    let units: Vec<&DraftUnit> = objects.iter().flat_map(|object| &object.units).collect();
    let drafts = timing::parallel(|| in_name_order(drafts));
    let ranks: HashMap<Key, u32> = drafts.iter().map(|&(key, _)| key).zip(0..).collect();
    let (ranked, sharing): (Vec<_>, Vec<_>) =
        timing::parallel(|| units.par_iter().map(|unit| rank(unit, &ranks)).unzip());
    let Groups { members, starts } = Groups::of(ranked, drafts.len() * 2);
    let mut shares_code = vec![false; drafts.len()];
    sharing.into_iter().flatten().for_each(|rank| shares_code[rank as usize] = true);

    let mut of_unit: Vec<_> =
        units.iter().map(|unit| vec![Default::default(); unit.instances.len()]).collect();
    let mut functions = Vec::with_capacity(drafts.len());
    for (rank, (_, draft)) in drafts.into_iter().enumerate() {
        let [first, first_inlined, end] = [0, 1, 2].map(|next| starts[rank * 2 + next]);
        let own = &members[first as usize..end as usize];
        let Some(&(address, _)) = own.first() else { continue };
        let id = DeclarationId(functions.len() as u32);
        functions.push(Function {
            id,
            first_instance: InstanceId(first),
            address,
            bodies: first_inlined - first,
            inlines: end - first_inlined,
            shares_code: shares_code[rank],
            draft,
        });
        for (instance, (_, place)) in (first..).zip(own) {
            of_unit[place.unit as usize][place.instance as usize] = (InstanceId(instance), id);
        }
    }
    (functions, InstanceIds { places: members.iter().map(|&(_, place)| place).collect(), of_unit })
}

fn in_name_order(drafts: HashMap<Key, Box<DraftDeclaration>>) -> Vec<(Key, Box<DraftDeclaration>)> {
    let mut drafts: Vec<_> = drafts.into_iter().map(Some).collect();
    let mut order: Vec<_> = (drafts.iter().flatten().enumerate())
        .map(|(position, (key, draft))| (draft.object, text_order(draft.name.as_bytes()), *key, position))
        .collect();
    order.par_sort_unstable();
    let positions: Vec<usize> = order.into_iter().map(|(.., position)| position).collect();
    positions.into_iter().filter_map(|position| drafts[position].take()).collect()
}

/// The instances of `unit` that get an id, and the ranks of the functions that share code there.
fn rank(unit: &DraftUnit, ranks: &HashMap<Key, u32>) -> (Vec<Ranked>, Vec<u32>) {
    let (mut ranked, mut sharing) = (Vec::with_capacity(unit.instances.len()), Vec::new());
    for (place, instance) in (0..).zip(&unit.instances).filter(|(_, instance)| !instance.duplicate) {
        let (rank, is_inlined) =
            (ranks[&instance.declaration], instance.body.is_some_and(|body| body != place));
        ranked.push(Ranked {
            group: rank * 2 + u32::from(is_inlined),
            instance: place,
            address: instance.entry.address,
        });
        sharing.extend(instance.shares_code.then_some(rank));
    }
    (ranked, sharing)
}

impl Groups {
    /// Sorts the instances of all `units` into `count` groups by counting. Units mostly lie in address order, so
    /// little is then left to sort within a group.
    fn of(units: Vec<Vec<Ranked>>, count: usize) -> Self {
        let mut starts = vec![0; count + 1];
        units.iter().flatten().for_each(|ranked| starts[ranked.group as usize + 1] += 1);
        (0..count).for_each(|group| starts[group + 1] += starts[group]);
        let mut next = starts.clone();
        let mut members = vec![(Address(0), InstancePlace { unit: 0, instance: 0 }); starts[count] as usize];
        for (unit, ranked) in (0..).zip(units) {
            for Ranked { group, instance, address } in ranked {
                members[next[group as usize] as usize] = (address, InstancePlace { unit, instance });
                next[group as usize] += 1;
            }
        }
        starts.windows(2).for_each(|ends| members[ends[0] as usize..ends[1] as usize].sort_unstable());
        Self { members, starts }
    }
}
