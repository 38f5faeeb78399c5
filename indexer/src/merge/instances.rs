//! The instances of all objects, by their ids.

use probedex_schema::{DeclarationId, InstanceId, UnitId};
use rayon::prelude::*;

use super::functions::InstanceIds;
use crate::draft::{DraftInstance, DraftObject, DraftUnit, InstancePlace};

/// The drafts stay with their units, since moving so many into the order of their ids would take long.
pub(crate) struct Instances {
    /// Where each instance is, by id.
    places: Vec<InstancePlace>,
    units: Vec<NumberedUnit>,
}

/// A unit whose instances have ids.
pub(crate) struct NumberedUnit {
    pub(crate) draft: DraftUnit,
    /// The id at which the units of its object start.
    pub(crate) first_unit: UnitId,
    /// The ids of each of its instances and of that instance's function.
    pub(crate) ids: Vec<(InstanceId, DeclarationId)>,
}

impl Instances {
    /// Moves the instances out of `objects`, and tells each stretch of code the id of its body.
    pub(super) fn take(objects: &mut [DraftObject], InstanceIds { places, of_unit }: InstanceIds) -> Self {
        let (mut units, mut of_unit) = (Vec::with_capacity(of_unit.len()), of_unit.into_iter());
        for DraftObject { record, units: drafts, code, .. } in objects {
            for (code, body) in code {
                code.body = body.map(|body| of_unit.as_slice()[body.unit as usize][body.instance as usize].0);
            }
            for (draft, ids) in drafts.iter_mut().zip(&mut of_unit) {
                let still_needed = DraftUnit {
                    number: draft.number,
                    codegen: draft.codegen,
                    lacks_variables: draft.lacks_variables,
                    ..DraftUnit::default()
                };
                let draft = std::mem::replace(draft, still_needed);
                units.push(NumberedUnit { draft, first_unit: record.first_unit, ids });
            }
        }
        Self { places, units }
    }

    /// Drops them on all threads.
    pub(crate) fn free(self) {
        self.units.into_par_iter().for_each(drop);
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    /// How many bodies have DWARF.
    pub(crate) fn body_count(&self) -> usize {
        self.units.iter().map(|unit| unit.draft.bodies.len()).sum()
    }

    /// The unit of an instance, and its place there.
    #[inline]
    pub(crate) fn find(&self, id: InstanceId) -> (&NumberedUnit, usize) {
        let place = self.places[id.0 as usize];
        (&self.units[place.unit as usize], place.instance as usize)
    }

    pub(crate) fn draft(&self, id: InstanceId) -> &DraftInstance {
        let (unit, place) = self.find(id);
        &unit.draft.instances[place]
    }

    pub(crate) fn function_of(&self, id: InstanceId) -> DeclarationId {
        let (unit, place) = self.find(id);
        unit.ids[place].1
    }
}
