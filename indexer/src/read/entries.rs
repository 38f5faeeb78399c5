//! The bodies and bare function symbols of an object, by their entry addresses.

use probedex_schema::Address;
use rayon::prelude::*;

use crate::draft::{DraftBody, DraftInstance, DraftUnit};

/// A body or a bare function symbol, as places in the lists of an object's units.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EntryPoint {
    pub(super) address: Address,
    pub(super) unit: u32,
    instance: u32,
    body: Option<u32>,
}

impl EntryPoint {
    pub(super) fn instance(self, units: &[DraftUnit]) -> &DraftInstance {
        &units[self.unit as usize].instances[self.instance as usize]
    }

    pub(super) fn instance_mut(self, units: &mut [DraftUnit]) -> &mut DraftInstance {
        &mut units[self.unit as usize].instances[self.instance as usize]
    }

    pub(super) fn body(self, units: &[DraftUnit]) -> Option<&DraftBody> {
        Some(&units[self.unit as usize].bodies[self.body? as usize])
    }

    /// It and the copies that are inlined in it.
    pub(super) fn with_inlined_mut(self, units: &mut [DraftUnit]) -> &mut [DraftInstance] {
        let end = self.body(units).map_or(self.instance + 1, |body| body.instances.end);
        &mut units[self.unit as usize].instances[self.instance as usize..end as usize]
    }
}

/// In address order.
pub(super) struct EntryPoints(Vec<EntryPoint>);

impl EntryPoints {
    /// The last of `units` holds the bare symbols.
    pub(super) fn of(units: &[DraftUnit]) -> Self {
        let mut entries = Vec::new();
        for (unit, draft) in (0..).zip(units) {
            let entry = |instance: u32, body| EntryPoint {
                address: draft.instances[instance as usize].address,
                unit,
                instance,
                body,
            };
            entries.extend(
                (0..).zip(&draft.bodies).map(|(place, body)| entry(body.instances.start, Some(place))),
            );
            if unit as usize == units.len() - 1 {
                entries.extend((0..draft.instances.len() as u32).map(|instance| entry(instance, None)));
            }
        }
        entries.par_sort_unstable();
        Self(entries)
    }

    pub(super) fn at(&self, address: Address) -> &[EntryPoint] {
        let rest = &self.0[self.0.partition_point(|entry| entry.address < address)..];
        &rest[..rest.partition_point(|entry| entry.address == address)]
    }

    /// Those of each address.
    pub(super) fn groups(&self) -> impl Iterator<Item = &[EntryPoint]> {
        self.0.chunk_by(|a, b| a.address == b.address)
    }
}
