//! Reading one object (a vmlinux, a module or a program) from its files into a draft.

mod assembly;
mod bodies;
mod entries;
mod folding;
pub(crate) mod globals;
mod opened;
pub(crate) mod symbols;
mod units;
mod wrappers;

use std::sync::{Mutex, MutexGuard, PoisonError};

use probedex_schema::{Address, Code, Marker, Object, ObjectId, Symbol, UnitId};

pub(crate) use self::opened::{Opened, module_name_of_path};
use crate::dwarf::catalog::UnitNumber;
use crate::dwarf::draft::{DraftUnit, Pool};
use crate::input::locate::Locator;
use crate::progress::{Clock, Progress};

/// What the readers of all objects share.
pub(crate) struct Context<'a> {
    pub(crate) locator: Locator<'a>,
    pub(crate) progress: Progress<'a>,
    pub(crate) clock: &'a Clock,
    /// One for each thread, so no lock is ever contended.
    pub(crate) pools: Vec<Mutex<Pool>>,
}

impl Context<'_> {
    /// This thread's pool and its number. No parallel work may start while it is held.
    fn pool(&self) -> (usize, MutexGuard<'_, Pool>) {
        let number = rayon::current_thread_index().unwrap_or(0);
        (number, self.pools[number].lock().unwrap_or_else(PoisonError::into_inner))
    }
}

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
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) code: Vec<(Code, Option<InstancePlace>)>,
    pub(crate) globals: globals::Globals,
    pub(crate) markers: Vec<Marker>,
}

impl DraftObject {
    pub(crate) fn unit_id(&self, number: UnitNumber) -> UnitId {
        number.id_from(self.record.first_unit)
    }

    /// Stands for a module that could not be read.
    pub(crate) fn unreadable(id: ObjectId, name: String, start: Address, error: String) -> Self {
        Self::empty(Object { error: Some(error), ..empty_record(id, name, start) })
    }

    fn empty(record: Object) -> Self {
        let (units, symbols, code, globals, markers) = Default::default();
        Self { record, units, symbols, code, globals, markers }
    }
}

fn empty_record(id: ObjectId, name: String, start: Address) -> Object {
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
        error,
        segments,
    }
}
