//! The rows of the instances, and of the table that repeats their bodies for the views.

use std::ops::Range;

use probedex_schema::{
    Address, AddressRange, Body, BodyPart, Contents, Instance, InstanceId, InstanceWith, Rows, TooWide,
};

use crate::draft::{DraftInstance, DraftLocation, part};
use crate::merge::{Function, Instances, Merged, NumberedUnit};

/// A function whose contents the format cannot hold, by its address.
pub(super) type Overflow = (Address, TooWide);

/// The rows of the instances that have `ids`.
pub(super) fn rows(ids: Range<u32>, merged: &Merged, instances: &Instances) -> Result<Rows, Overflow> {
    let found: Vec<_> = ids.map(|id| instances.find(InstanceId(id))).collect();
    warm(&found);
    let (mut rows, mut locations) = (Rows::with_capacity::<Instance>(found.len()), Vec::new());
    for (NumberedUnit { draft: unit, first_unit, ids }, place) in found {
        let (draft, (id, declaration)) = (&unit.instances[place], ids[place]);
        let (address, location_ids) = (draft.address, &merged.locations.of_pool[unit.pool]);
        let renumbered =
            |range: DraftLocation| range.expand(address, location_ids[range.location.0 as usize]);
        locations.clear();
        locations.extend(unit.locations.part(&draft.locations).map(renumbered));
        let details = draft.has_details.then(|| unit.details_of(place as u32)).flatten();
        let contents = Contents {
            unit: draft.home.id_from(*first_unit),
            ranges: part(&unit.ranges, &draft.ranges),
            locations: &locations,
            in_fixed_slots: details
                .map_or(&[], |details| part(&unit.in_fixed_slots, &details.in_fixed_slots)),
            blocks: details.map_or(&[], |details| part(&unit.blocks, &details.blocks)),
        };
        let id_at = |place: u32| ids[place as usize].0;
        let instance = InstanceWith {
            id,
            declaration,
            address,
            view: draft.view,
            body: draft.body.get().map(id_at),
            parent: draft.parent.get().map(id_at),
            call_file: merged.files.id(draft.call_file.get()),
            call_line: draft.call_line,
            role: draft.role,
            refusal: draft.refusal,
            contents,
        };
        rows.push_instance(&instance).map_err(|cause| (address, cause))?;
    }
    Ok(rows)
}

/// Instances with neighbouring ids lie all over the memory. Touching them in tight loops, and then what they point to,
/// lets the processor wait for many cache misses at once.
fn warm(found: &[(&NumberedUnit, usize)]) {
    let drafts =
        || found.iter().map(|&(unit, place)| (unit, &unit.draft.instances[place], unit.ids[place].0));
    let own = |(_, draft, id): (_, &DraftInstance, InstanceId)| {
        draft.address.0
            ^ u64::from(draft.locations.end ^ draft.call_line ^ id.0 ^ draft.body.get().unwrap_or(0))
    };
    let lists = |(unit, draft, _): (&NumberedUnit, &DraftInstance, _)| {
        let range = unit.draft.ranges.get(draft.ranges.start as usize).map_or(0, |range| range.start.0);
        let body = unit.ids[draft.body.get().unwrap_or(0) as usize].0;
        range ^ u64::from(body.0) ^ unit.draft.locations.touch(&draft.locations)
    };
    std::hint::black_box(drafts().map(own).fold(0, |sum, word| sum ^ word));
    std::hint::black_box(drafts().map(lists).fold(0, |sum, word| sum ^ word));
}

/// What the views need to know of the bodies of `functions`, in the order of their keys.
pub(super) fn body_parts(functions: &[Function], instances: &Instances) -> Vec<BodyPart> {
    let (mut parts, mut entries) = (Vec::new(), Vec::new());
    for (function, id) in
        functions.iter().flat_map(|function| function.body_ids().map(move |id| (function, id)))
    {
        let (NumberedUnit { draft: unit, .. }, place) = instances.find(id);
        let Some(draft) = unit.body_at(place as u32) else { continue };
        let with_copies = part(&unit.instances, &draft.instances);
        let sizes = part(&unit.ranges, &with_copies[0].ranges).iter().copied().map(AddressRange::size);
        let body = Body {
            id,
            declaration: function.id,
            role: with_copies[0].role,
            refusal: with_copies[0].refusal,
            symbol: draft.symbol.clone(),
            size: sizes.fold(0, u64::saturating_add),
            frame_size: draft.frame_size,
            host_name: (with_copies.len() > 1).then(|| function.draft.name.clone()),
        };
        entries.clear();
        entries.extend(with_copies.iter().map(|instance| instance.address));
        parts.extend(BodyPart::of(body, &mut entries));
    }
    parts.sort_by_key(BodyPart::key);
    parts
}
