//! Turning each unit's draft instances into records, now that everything they name has an id.

use probedex_schema::{
    AddressRange, Body, BodyPart, BufferedInstance, Contents, ContentsBuffer, DeclarationId, InstanceId,
    UnitId,
};
use rayon::prelude::*;

use super::Overflow;
use super::files::Files;
use super::functions::InstanceIds;
use super::locations::Locations;
use crate::draft::{
    DraftBody, DraftInstance, DraftLocation, DraftObject, DraftUnit, InstanceDetails, InstancePlace, part,
};

/// The records stay with their units, since moving so many into the order of their ids would take long.
pub(crate) struct Instances {
    /// Where each instance is, by id.
    pub(crate) places: Vec<InstancePlace>,
    of_unit: Vec<(Vec<BufferedInstance>, ContentsBuffer)>,
    /// In the order of their keys.
    pub(crate) parts: Vec<BodyPart>,
}

impl Instances {
    /// How many bodies have DWARF.
    pub(crate) fn body_count(&self) -> usize {
        self.parts.chunk_by(|a, b| a.key().0 == b.key().0).count()
    }

    /// The instance at `place`, and the buffer that has its contents.
    pub(crate) fn at(&self, place: InstancePlace) -> (&BufferedInstance, &ContentsBuffer) {
        let (instances, contents) = &self.of_unit[place.unit as usize];
        (&instances[place.instance as usize], contents)
    }

    pub(crate) fn by_id(&self, id: InstanceId) -> &BufferedInstance {
        self.at(self.places[id.0 as usize]).0
    }
}

/// The instances of all units, with their ids, before they are packed. No other table needs them, so the rest
/// of the index is written meanwhile.
pub(crate) struct Unpacked {
    /// Each with the id at which the units of its object start.
    units: Vec<(DraftUnit, UnitId)>,
    ids: InstanceIds,
}

impl Unpacked {
    /// Moves the instances out of `objects`, and tells each stretch of code the id of its body.
    pub(super) fn take(objects: &mut [DraftObject], ids: InstanceIds) -> Self {
        let mut units = Vec::with_capacity(ids.of_unit.len());
        for DraftObject { record, units: drafts, code, .. } in objects {
            let own_ids = &ids.of_unit[units.len()..];
            for (code, body) in code {
                code.body = body.map(|body| own_ids[body.unit as usize][body.instance as usize].0);
            }
            for draft in drafts {
                let still_needed = DraftUnit {
                    number: draft.number,
                    codegen: draft.codegen,
                    lacks_variables: draft.lacks_variables,
                    ..DraftUnit::default()
                };
                units.push((std::mem::replace(draft, still_needed), record.first_unit));
            }
        }
        Self { units, ids }
    }

    /// A unit's drafts are freed as soon as it is done, so that the records of later units can reuse the memory.
    pub(crate) fn pack(self, files: &Files, locations: &Locations) -> Result<Instances, Overflow> {
        let pack_unit = |((mut unit, first_unit), ids): ((DraftUnit, UnitId), Vec<_>)| {
            let sizes: Vec<u64> = unit.bodies.iter().map(|body| size_of_body(&unit, body)).collect();
            let (instances, contents) = records(&mut unit, &ids, first_unit, files, locations)?;
            let parts = body_parts(unit.bodies, sizes, &instances);
            Result::<_, Overflow>::Ok(((instances, contents), parts))
        };
        // Collecting every result first makes the error that of the first unit, whichever thread fails first.
        let packed: Vec<_> = self.units.into_par_iter().zip(self.ids.of_unit).map(pack_unit).collect();
        let (of_unit, parts): (_, Vec<_>) = packed.into_iter().collect::<Result<_, _>>()?;
        let mut parts: Vec<BodyPart> = parts.into_iter().flatten().collect();
        parts.par_sort_unstable_by_key(BodyPart::key);
        Ok(Instances { places: self.ids.places, of_unit, parts })
    }
}

/// The records of the instances of `unit`, which have `ids`. The units of its object start at `first_unit`.
fn records(
    unit: &mut DraftUnit,
    ids: &[(InstanceId, DeclarationId)],
    first_unit: UnitId,
    files: &Files,
    locations: &Locations,
) -> Result<(Vec<BufferedInstance>, ContentsBuffer), Overflow> {
    let drafts = std::mem::take(&mut unit.instances);
    let (mut buffer, mut location_ranges) = (ContentsBuffer::default(), Vec::new());
    let id_at = |position: u32| ids[position as usize].0;
    let (mut later_details, no_details) = (unit.details.iter().peekable(), InstanceDetails::default());
    let record = |((draft, &(id, declaration)), place): ((DraftInstance, _), u32)| {
        let details = later_details.next_if(|details| details.instance == place).unwrap_or(&no_details);
        let (address, location_ids) = (draft.entry.address, &locations.of_pool[unit.pool]);
        let renumbered =
            |range: DraftLocation| range.expand(address, location_ids[range.location.0 as usize]);
        location_ranges.clear();
        location_ranges.extend(unit.locations.part(&draft.locations).map(renumbered));
        let contents = Contents {
            unit: draft.home.id_from(first_unit),
            ranges: part(&unit.ranges, &draft.ranges),
            locations: &location_ranges,
            in_fixed_slots: part(&unit.in_fixed_slots, &details.in_fixed_slots),
            blocks: part(&unit.blocks, &details.blocks),
        };
        Ok(BufferedInstance {
            id,
            declaration,
            address,
            view: draft.entry.view,
            body: draft.body.map(id_at),
            parent: draft.parent.map(id_at),
            call_file: files.id(draft.call_file.get()),
            call_line: draft.call_line,
            role: draft.role,
            refusal: draft.refusal,
            contents: buffer.add(address, &contents).map_err(|cause| (address, cause))?,
        })
    };
    // A record is smaller than its draft, so `collect` writes the records over the drafts and needs no memory.
    let instances = drafts.into_iter().zip(ids).zip(0..).map(record).collect::<Result<_, _>>()?;
    Ok((instances, buffer.finish()))
}

fn size_of_body(unit: &DraftUnit, body: &DraftBody) -> u64 {
    let ranges = part(&unit.ranges, &unit.instances[body.instances.start as usize].ranges);
    ranges.iter().copied().map(AddressRange::size).fold(0, u64::saturating_add)
}

/// What the views need to know of a unit's bodies, which have these `sizes`. `instances` are the unit's records.
fn body_parts(drafts: Vec<DraftBody>, sizes: Vec<u64>, instances: &[BufferedInstance]) -> Vec<BodyPart> {
    let (mut parts, mut entries) = (Vec::with_capacity(drafts.len()), Vec::new());
    for (draft, size) in drafts.into_iter().zip(sizes) {
        let with_copies = part(instances, &draft.instances);
        let BufferedInstance { id, declaration, role, refusal, .. } = with_copies[0];
        let body =
            Body { id, declaration, role, refusal, symbol: draft.symbol, size, frame_size: draft.frame_size };
        entries.clear();
        entries.extend(with_copies.iter().map(|instance| instance.address));
        parts.extend(BodyPart::of(body, &mut entries));
    }
    parts
}
