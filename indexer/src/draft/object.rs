//! Objects: a vmlinux, a module or a program.

use probedex_schema::{Address, Code, Marker, Object, ObjectId, Symbol, UnitId};

use super::{DraftCalls, DraftUnit, Globals, UnitNumber};

/// An instance of a draft object: its unit's place, and its own place in that unit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct InstancePlace {
    pub(crate) unit: u32,
    pub(crate) instance: u32,
}

pub(crate) struct DraftObject {
    pub(crate) record: Object,
    /// The last holds the function symbols that have no DWARF.
    pub(crate) units: Vec<DraftUnit>,
    /// Those of data are dropped once they have been written.
    pub(crate) symbols: Vec<Symbol>,
    /// Its stretches of code in address order, each with the body that it belongs to.
    pub(crate) code: Vec<(Code, Option<InstancePlace>)>,
    pub(crate) globals: Globals,
    pub(crate) markers: Vec<Marker>,
    pub(crate) calls: DraftCalls,
}

impl DraftObject {
    pub(crate) fn unit_id(&self, number: UnitNumber) -> UnitId {
        number.id_from(self.record.first_unit)
    }

    /// Stands for a module that could not be read.
    pub(crate) fn unreadable(id: ObjectId, name: String, start: Address, error: String) -> Self {
        Self::empty(Object { error: Some(error), ..empty_record(id, name, start) })
    }

    pub(crate) fn empty(record: Object) -> Self {
        let (units, symbols, code, globals, markers, calls) = Default::default();
        Self { record, units, symbols, code, globals, markers, calls }
    }
}

/// The record of an object that has a name and a place, and nothing in it.
pub(crate) fn empty_record(id: ObjectId, name: String, start: Address) -> Object {
    let (build_id, error, segments) = Default::default();
    Object {
        id,
        name,
        build_id,
        start,
        end: start,
        first_unit: UnitId(0),
        unit_ids: 0,
        has_dwarf: false,
        has_btf: None,
        error,
        segments,
    }
}
