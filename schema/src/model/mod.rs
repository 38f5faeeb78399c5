//! What an index says.

pub(crate) mod address;
pub(crate) mod arch;
pub(crate) mod code;
pub(crate) mod exits;
pub(crate) mod expr;
pub(crate) mod features;
pub(crate) mod function;
pub(crate) mod global;
pub(crate) mod image;
pub(crate) mod instance;
pub(crate) mod lines;
pub(crate) mod location;
pub(crate) mod marker;
pub(crate) mod refusal;
pub(crate) mod scope;
pub(crate) mod stand_in;
pub(crate) mod symbol;
pub(crate) mod types;
pub(crate) mod variable;

use crate::{Address, Base, Chain, Location, Opaque, Register};

row_ids! {
    /// Names an [`Object`](crate::Object). The indexed file itself is 0, and its modules follow.
    ObjectId;
    /// Names a [`Unit`](crate::Unit).
    UnitId;
    /// Names a [`File`](crate::File).
    FileId;
    /// Names a [`Type`](crate::Type).
    TypeId;
    /// Names a [`Declaration`](crate::Declaration).
    DeclarationId;
    /// Names an [`Instance`](crate::Instance).
    InstanceId;
    /// Names a [`Global`](crate::Global).
    GlobalId;
    /// Names a [`StoredLocation`](crate::StoredLocation).
    LocationId;
}
