//! Turning each unit's draft instances into records, now that everything they name has an id.

use probedex_schema::{Body, BodyPart, Contents, DeclarationId, Instance, InstanceId, Packer, UnitId};
use rayon::prelude::*;

use super::{Files, Locations, Overflow};
use crate::draft::{DraftBody, DraftLocation, DraftObject, DraftUnit, InstancePlace, part};
use crate::timing;

pub(crate) struct Instances {
    /// The place of each instance, by id.
    pub(crate) order: Vec<InstancePlace>,
    of_unit: Vec<Vec<Instance>>,
    /// In the order of ids.
    pub(crate) bodies: Vec<Body>,
    pub(crate) parts: Vec<BodyPart>,
}

impl Instances {
    pub(crate) fn at(&self, place: InstancePlace) -> &Instance {
        &self.of_unit[place.unit as usize][place.instance as usize]
    }

    pub(crate) fn by_id(&self, id: InstanceId) -> &Instance {
        self.at(self.order[id.0 as usize])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Numbering<'a> {
    pub(super) files: &'a Files,
    pub(super) locations: &'a Locations,
}

impl Numbering<'_> {
    /// Each unit's lists are freed as it is done, and the records take their room.
    pub(super) fn pack(
        self,
        objects: &mut [DraftObject],
        mut ids: &[Vec<(InstanceId, DeclarationId)>],
        order: Vec<InstancePlace>,
    ) -> Result<Instances, Overflow> {
        let mut units = Vec::new();
        for DraftObject { record, units: drafts, code, .. } in objects {
            let own = ids.split_off(..drafts.len()).unwrap_or_default();
            for (code, body) in code {
                code.body = body.map(|body| own[body.unit as usize][body.instance as usize].0);
            }
            units.extend(drafts.iter_mut().zip(own).map(|(draft, ids)| (draft, ids, record.first_unit)));
        }
        let pack = |(draft, ids, first_unit): (&mut DraftUnit, &Vec<_>, _)| {
            timing::parallel(|| {
                let rest = DraftUnit { number: draft.number, codegen: draft.codegen, ..DraftUnit::default() };
                let unit = std::mem::replace(draft, rest);
                let instances = self.unit(&unit, ids, first_unit)?;
                let bodies = bodies(unit, &instances);
                Result::<_, Overflow>::Ok((instances, bodies))
            })
        };
        let packed: Vec<_> = units.into_par_iter().map(pack).collect();
        let (of_unit, (bodies, parts)): (_, (Vec<_>, Vec<_>)) =
            packed.into_iter().collect::<Result<_, _>>()?;
        let mut bodies: Vec<Body> = bodies.into_iter().flatten().collect();
        let mut parts = parts.concat();
        timing::parallel(|| {
            bodies.par_sort_unstable_by_key(|body| body.id);
            parts.par_sort_unstable_by_key(|part| (part.body, part.first_entry));
        });
        Ok(Instances { order, of_unit, bodies, parts })
    }

    fn unit(
        self,
        unit: &DraftUnit,
        ids: &[(InstanceId, DeclarationId)],
        first_unit: UnitId,
    ) -> Result<Vec<Instance>, Overflow> {
        let (mut packer, mut locations) = (Packer::default(), Vec::new());
        let mut instances = Vec::with_capacity(ids.len());
        for (draft, &(id, declaration)) in unit.instances.iter().zip(ids) {
            let mut instance = Instance::new(id, declaration, draft.entry.address);
            (instance.view, instance.role, instance.refusal) = (draft.entry.view, draft.role, draft.refusal);
            [instance.body, instance.parent] =
                [draft.body, draft.parent].map(|place| Some(ids[place? as usize].0));
            (instance.call_file, instance.call_line) = (self.files.id(draft.call_file), draft.call_line);

            let location_ids = &self.locations.of_pool[unit.pool];
            let renumbered = |range: &DraftLocation| {
                range.expand(draft.entry.address, location_ids[range.location.0 as usize])
            };
            locations.clear();
            locations.extend(part(&unit.locations, &draft.locations).iter().map(renumbered));
            let contents = Contents {
                unit: draft.home.id_from(first_unit),
                ranges: part(&unit.ranges, &draft.ranges),
                locations: &locations,
                in_fixed_slots: part(&unit.in_fixed_slots, &draft.in_fixed_slots),
                blocks: part(&unit.blocks, &draft.blocks),
            };
            instance.set_contents(&contents, &mut packer).map_err(|cause| (instance.address, cause))?;
            instances.push(instance);
        }
        Ok(instances)
    }
}

fn bodies(unit: DraftUnit, instances: &[Instance]) -> (Vec<Body>, Vec<BodyPart>) {
    let (mut parts, mut entries) = (Vec::with_capacity(unit.bodies.len()), Vec::new());
    let body = |draft: DraftBody| {
        let family = part(instances, &draft.instances);
        let Instance { id, declaration, address, role, refusal, .. } = family[0];
        let ranges = part(&unit.ranges, &unit.instances[draft.instances.start as usize].ranges);
        let size = ranges.iter().fold(0, |size, range| range.size().saturating_add(size));
        let body = Body { id, declaration, address, role, refusal, symbol: draft.symbol, size };
        entries.clear();
        entries.extend(family.iter().map(|instance| instance.address));
        parts.extend(BodyPart::of(&body, &mut entries));
        body
    };
    (unit.bodies.into_iter().map(body).collect(), parts)
}
