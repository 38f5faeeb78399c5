//! Turning each unit's draft instances into records, now that everything they name has an id.

use probedex_schema::{
    Body, BodyPart, Contents, DeclarationId, Instance, InstanceId, PackedContents, UnitId,
};
use rayon::prelude::*;

use super::Overflow;
use super::files::Files;
use super::functions::InstanceIds;
use super::locations::Locations;
use crate::draft::{DraftBody, DraftLocation, DraftObject, DraftUnit, InstancePlace, part};
use crate::timing;

/// The records stay with their units, since moving so many into the order of their ids would take long.
pub(crate) struct Instances {
    /// Where each instance is, by id.
    pub(crate) places: Vec<InstancePlace>,
    of_unit: Vec<Vec<Instance>>,
    /// In the order of their ids.
    pub(crate) bodies: Vec<Body>,
    /// In the order of their bodies, and then of their addresses.
    pub(crate) parts: Vec<BodyPart>,
}

impl Instances {
    pub(crate) fn at(&self, place: InstancePlace) -> &Instance {
        &self.of_unit[place.unit as usize][place.instance as usize]
    }

    pub(crate) fn by_id(&self, id: InstanceId) -> &Instance {
        self.at(self.places[id.0 as usize])
    }
}

/// Packs the instances of every unit, and tells each stretch of code the id of its body. A unit's drafts are
/// freed as soon as it is done, so that the records of later units can reuse the memory.
pub(super) fn pack(
    objects: &mut [DraftObject],
    ids: InstanceIds,
    files: &Files,
    locations: &Locations,
) -> Result<Instances, Overflow> {
    let (mut units, mut later_ids) = (Vec::new(), &ids.of_unit[..]);
    for DraftObject { record, units: drafts, code, .. } in objects {
        let own_ids = later_ids.split_off(..drafts.len()).unwrap_or_default();
        for (code, body) in code {
            code.body = body.map(|body| own_ids[body.unit as usize][body.instance as usize].0);
        }
        units.extend(drafts.iter_mut().zip(own_ids).map(|(draft, ids)| (draft, ids, record.first_unit)));
    }
    let pack_unit = |(draft, ids, first_unit): (&mut DraftUnit, &Vec<_>, _)| {
        timing::parallel(|| {
            let still_needed = DraftUnit {
                number: draft.number,
                codegen: draft.codegen,
                lacks_variables: draft.lacks_variables,
                ..DraftUnit::default()
            };
            let unit = std::mem::replace(draft, still_needed);
            let instances = records(&unit, ids, first_unit, files, locations)?;
            let bodies = bodies(unit, &instances);
            Result::<_, Overflow>::Ok((instances, bodies))
        })
    };
    // Collecting every result first makes the error that of the first unit, whichever thread fails first.
    let packed: Vec<_> = units.into_par_iter().map(pack_unit).collect();
    let (of_unit, (bodies, parts)): (_, (Vec<_>, Vec<_>)) = packed.into_iter().collect::<Result<_, _>>()?;
    let mut bodies: Vec<Body> = bodies.into_iter().flatten().collect();
    let mut parts = parts.concat();
    timing::parallel(|| {
        bodies.par_sort_unstable_by_key(|body| body.id);
        parts.par_sort_unstable_by_key(|part| (part.body, part.first_entry));
    });
    Ok(Instances { places: ids.places, of_unit, bodies, parts })
}

/// The records of the instances of `unit`, which have `ids`. The units of its object start at `first_unit`.
fn records(
    unit: &DraftUnit,
    ids: &[(InstanceId, DeclarationId)],
    first_unit: UnitId,
    files: &Files,
    locations: &Locations,
) -> Result<Vec<Instance>, Overflow> {
    let (mut instances, mut location_ranges) = (Vec::with_capacity(ids.len()), Vec::new());
    let id_at = |position: u32| ids[position as usize].0;
    for (draft, &(id, declaration)) in unit.instances.iter().zip(ids) {
        let (address, location_ids) = (draft.entry.address, &locations.of_pool[unit.pool]);
        let renumbered =
            |range: &DraftLocation| range.expand(address, location_ids[range.location.0 as usize]);
        location_ranges.clear();
        location_ranges.extend(part(&unit.locations, &draft.locations).iter().map(renumbered));
        let contents = Contents {
            unit: draft.home.id_from(first_unit),
            ranges: part(&unit.ranges, &draft.ranges),
            locations: &location_ranges,
            in_fixed_slots: part(&unit.in_fixed_slots, &draft.in_fixed_slots),
            blocks: part(&unit.blocks, &draft.blocks),
        };
        instances.push(Instance {
            id,
            declaration,
            address,
            view: draft.entry.view,
            body: draft.body.map(id_at),
            parent: draft.parent.map(id_at),
            call_file: files.id(draft.call_file),
            call_line: draft.call_line,
            role: draft.role,
            refusal: draft.refusal,
            contents: PackedContents::new(address, &contents).map_err(|cause| (address, cause))?,
        });
    }
    Ok(instances)
}

/// What the views need to know of the bodies of `unit`, whose records are `instances`.
fn bodies(unit: DraftUnit, instances: &[Instance]) -> (Vec<Body>, Vec<BodyPart>) {
    let (mut parts, mut entries) = (Vec::with_capacity(unit.bodies.len()), Vec::new());
    let body = |draft: DraftBody| {
        let with_copies = part(instances, &draft.instances);
        let Instance { id, declaration, address, role, refusal, .. } = with_copies[0];
        let ranges = part(&unit.ranges, &unit.instances[draft.instances.start as usize].ranges);
        let size = ranges.iter().fold(0, |size, range| range.size().saturating_add(size));
        let body = Body {
            id,
            declaration,
            address,
            role,
            refusal,
            symbol: draft.symbol,
            size,
            frame_size: draft.frame_size,
        };
        entries.clear();
        entries.extend(with_copies.iter().map(|instance| instance.address));
        parts.extend(BodyPart::of(&body, &mut entries));
        body
    };
    (unit.bodies.into_iter().map(body).collect(), parts)
}
