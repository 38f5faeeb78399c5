//! Numbering functions and their instances.
//!
//! Functions are in the order of their objects and names. The instances of one function get consecutive ids,
//! the bodies first and each kind by address, so that a query reads them from a few pages.

use foldhash::HashMap;
use probedex_schema::{Address, DeclarationId, InstanceId, text_order};
use rayon::prelude::*;

use crate::draft::{DraftDeclaration, DraftObject, DraftUnit, InstancePlace, Key, Ownership};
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

impl Function {
    pub(crate) fn body_ids(&self) -> impl Iterator<Item = InstanceId> + use<> {
        (self.first_instance.0..self.first_instance.0 + self.bodies).map(InstanceId)
    }
}

/// The ids of the instances, in both directions. Units are counted across all objects here.
pub(super) struct InstanceIds {
    /// Where the draft of each instance is, by id.
    pub(super) places: Vec<InstancePlace>,
    /// For each unit, the ids of each of its instances and of that instance's function.
    pub(super) of_unit: Vec<Vec<(InstanceId, DeclarationId)>>,
}

/// An instance's place in its unit, and its group: twice the rank of its function by name, plus 1 if it is inlined.
struct Ranked {
    group: u32,
    instance: u32,
}

/// The places of all instances, in the order of their ids.
struct Groups {
    places: Vec<InstancePlace>,
    /// Where each group starts in `places`. One more entry gives the end.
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
    let Groups { places, starts } = Groups::of(ranked, drafts.len() * 2, &units);
    let mut shares_code = vec![false; drafts.len()];
    sharing.into_iter().flatten().for_each(|rank| shares_code[rank as usize] = true);

    let mut of_unit: Vec<_> =
        units.iter().map(|unit| vec![Default::default(); unit.instances.len()]).collect();
    let mut functions = Vec::with_capacity(drafts.len());
    for (rank, (_, draft)) in drafts.into_iter().enumerate() {
        let [first, first_inlined, end] = [0, 1, 2].map(|next| starts[rank * 2 + next]);
        let own = &places[first as usize..end as usize];
        let Some(place) = own.first() else { continue };
        let id = DeclarationId(functions.len() as u32);
        functions.push(Function {
            id,
            first_instance: InstanceId(first),
            address: units[place.unit as usize].instances[place.instance as usize].address,
            bodies: first_inlined - first,
            inlines: end - first_inlined,
            shares_code: shares_code[rank],
            draft,
        });
        for (instance, place) in (first..).zip(own) {
            of_unit[place.unit as usize][place.instance as usize] = (InstanceId(instance), id);
        }
    }
    (functions, InstanceIds { places, of_unit })
}

fn in_name_order(drafts: HashMap<Key, Box<DraftDeclaration>>) -> Vec<(Key, Box<DraftDeclaration>)> {
    let with_start = |(key, draft): (Key, Box<DraftDeclaration>)| {
        ((draft.object, text_order(draft.name.as_bytes()).0), key, draft)
    };
    let mut order: Vec<_> = drafts.into_iter().map(with_start).collect();
    order.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (&a.2.name, a.1).cmp(&(&b.2.name, b.1))));
    order.into_iter().map(|(_, key, draft)| (key, draft)).collect()
}

/// The instances of `unit` that get an id, and the ranks of the functions that share code there.
fn rank(unit: &DraftUnit, ranks: &HashMap<Key, u32>) -> (Vec<Ranked>, Vec<u32>) {
    let (mut ranked, mut sharing) = (Vec::with_capacity(unit.instances.len()), Vec::new());
    for (place, instance) in
        (0..).zip(&unit.instances).filter(|(_, instance)| instance.ownership != Ownership::Duplicate)
    {
        let (rank, is_inlined) =
            (ranks[&instance.declaration], instance.body.get().is_some_and(|body| body != place));
        ranked.push(Ranked { group: rank * 2 + u32::from(is_inlined), instance: place });
        sharing.extend((instance.ownership == Ownership::Shared).then_some(rank));
    }
    (ranked, sharing)
}

impl Groups {
    /// Sorts the instances of all `units`, as each unit has `ranked` them, into `count` groups by counting, and each
    /// group by address.
    fn of(ranked: Vec<Vec<Ranked>>, count: usize, units: &[&DraftUnit]) -> Self {
        let mut starts = vec![0; count + 1];
        ranked.iter().flatten().for_each(|ranked| starts[ranked.group as usize + 1] += 1);
        (0..count).for_each(|group| starts[group + 1] += starts[group]);
        let mut next = starts.clone();
        let mut places = vec![InstancePlace { unit: 0, instance: 0 }; starts[count] as usize];
        for (unit, ranked) in (0..).zip(ranked) {
            for Ranked { group, instance } in ranked {
                places[next[group as usize] as usize] = InstancePlace { unit, instance };
                next[group as usize] += 1;
            }
        }
        let mut rest = &mut places[..];
        let groups = starts.windows(2).filter_map(|ends| rest.split_off_mut(..(ends[1] - ends[0]) as usize));
        let groups: Vec<_> = groups.filter(|group| group.len() > 1).collect();
        let address =
            |place: &InstancePlace| units[place.unit as usize].instances[place.instance as usize].address;
        timing::parallel(|| groups.into_par_iter().for_each(|group| group.sort_by_cached_key(address)));
        Self { places, starts }
    }
}
