//! Variables outside functions.

use std::sync::Arc;

use probedex_schema::{Address, Location};

use super::{Key, UnitNumber};

/// One declaration or definition of a global.
#[derive(Clone)]
pub(crate) struct DraftGlobal {
    /// Two drafts with one identity are one variable if they are in one unit, or if [`Self::is_shared`] holds.
    pub(crate) identity: Key,
    pub(crate) name: String,
    pub(crate) scope: Option<String>,
    pub(crate) linkage_name: Option<String>,
    pub(crate) file: Option<Key>,
    pub(crate) line: u32,
    pub(crate) type_key: Option<Key>,
    pub(crate) external: bool,
    pub(crate) defined: bool,
    pub(crate) location: Option<Location>,
}

impl DraftGlobal {
    /// Whether every unit that mentions it means the same variable.
    pub(crate) fn is_shared(&self) -> bool {
        self.external || matches!(self.location, Some(Location::Value(_)))
    }

    /// Its address, if it is simply in memory.
    pub(crate) fn address(&self) -> Option<Address> {
        match &self.location {
            Some(Location::Memory(chain)) => chain.as_address(),
            _ => None,
        }
    }
}

/// The globals of an object, each once.
#[derive(Default)]
pub(crate) struct Globals {
    /// Each with the unit that defines it, or the first that declares it.
    pub(crate) list: Vec<(UnitNumber, Arc<DraftGlobal>)>,
    /// Each unit with the place in `list` of a global that it mentions, sorted.
    pub(crate) mentions: Vec<(UnitNumber, u32)>,
}
