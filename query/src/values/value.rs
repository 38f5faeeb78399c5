//! A value of the source program: its type, and where it is stored.

use std::sync::Arc;

use probedex_schema::{Type, TypeId, UnitId};

use super::storage::Storage;
use super::types::bits_of;
use crate::reason::Unavailable;
use crate::spec::{Cast, Span};

/// A typed value. Its type can be followed even where it has no storage, so that a wrong member is
/// reported as such at every site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Value {
    /// Where it is, or why it is nowhere.
    pub storage: Result<Storage, Unavailable>,
    /// Its type, or `None` for `void`.
    pub type_id: Option<TypeId>,
    /// The unit whose definitions of types hold.
    pub unit: UnitId,
    /// The width of a bitfield.
    pub bit_size: Option<u64>,
    /// The position of the local variable that it is reached from.
    pub(crate) local: Option<u32>,
}

impl Value {
    pub(crate) fn new(storage: Result<Storage, Unavailable>, type_id: Option<TypeId>, unit: UnitId) -> Self {
        Self { storage, type_id, unit, bit_size: None, local: None }
    }

    /// Its width in bits, given its bare type.
    pub(crate) fn bits(&self, found: &Type) -> Option<u64> {
        bits_of(self.bit_size, found.size)
    }
}

/// The value that an argument ends at, with what the spec says about recording it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TypedValue {
    /// The value. For a C++ reference to a number, that is the number.
    pub value: Value,
    /// Its type under any typedefs and qualifiers.
    pub bare_type: Arc<Type>,
    /// The type that the source gives the argument.
    pub source_type: Option<TypeId>,
    /// The type that the spec gives it.
    pub cast: Option<Cast>,
    /// Whether the spec says that its pointers lead to the memory of the current process.
    pub user: bool,
}

/// An `[INDEX]` that a path has passed. A back end may be unable to go that far.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscript {
    /// The distance from the first element, or `i64::MAX` if that overflows.
    pub bytes: i64,
    /// Where the spec has it.
    pub span: Option<Span>,
}
