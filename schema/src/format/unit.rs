//! The table of compile units.

use rusqlite::types::ValueRef;

use super::column::Column;
use super::packed::Packed;
use super::rows::Rows;
use crate::{GlobalId, UnitWith};

/// A compile unit, as an index gives it. Every site needs its unit, and few need the unit's globals, so those are
/// decoded on demand.
pub type Unit = UnitWith<PackedGlobals>;

/// The globals of a [`Unit`], not yet decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct PackedGlobals(Packed);

table!(Unit in "_units", key 1 { id, object, codegen, globals, lacks_variables });

impl PackedGlobals {
    /// Packs `ids`, which are in order.
    pub fn new(ids: impl Iterator<Item = GlobalId>) -> Self {
        Self(Packed::from_ascending(ids.map(|id| id.0)))
    }

    /// The ids, in order.
    pub fn ids(&self) -> impl Iterator<Item = GlobalId> {
        self.0.ascending().map(GlobalId)
    }
}

impl Column for PackedGlobals {
    const SQL_TYPE: &str = Packed::SQL_TYPE;

    fn store(&self, rows: &mut Rows) {
        self.0.store(rows);
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        Packed::get(value).map(Self)
    }
}
