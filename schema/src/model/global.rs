//! Variables declared outside any function.

use crate::{Address, FileId, GlobalId, LocationId, ObjectId, TypeId, UnitId};

/// A global or file-level static variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Global {
    /// Its id.
    pub id: GlobalId,
    /// The object.
    pub object: ObjectId,
    /// The unit that defines it, or the first that declares it.
    pub unit: UnitId,
    /// Its name, without namespaces or classes.
    pub name: String,
    /// The namespaces and classes around it, joined by `::`.
    pub scope: Option<String>,
    /// Where it is declared.
    pub file: Option<FileId>,
    /// The line of its declaration, or 0.
    pub line: u32,
    /// Its type.
    pub type_id: Option<TypeId>,
    /// Whether other units can name it.
    pub external: bool,
    /// Whether this object holds it, and does not merely declare it.
    pub defined: bool,
    /// Its address, if it has exactly one.
    pub address: Option<Address>,
    /// Where it is, if it has no such address.
    pub location: Option<LocationId>,
}
