//! Drafts: what a source has found out, before anything has an id.
//!
//! A source, such as DWARF or a symbol table, fills these types, and [`crate::merge`] reads them. They
//! say nothing of where they came from. Threads cannot agree on ids as they go, so a draft names a type,
//! a function or a file by a [`Key`], which is a hash of its content. What many units share goes into
//! each thread's [`Pool`]. The rest is in a [`DraftUnit`], and those make up a [`DraftObject`].

mod calls;
mod declaration;
mod file;
mod global;
mod instance;
mod key;
mod locations;
mod object;
mod pool;
mod shared;
mod types;
mod unit;

pub(crate) use self::calls::{Callee, DraftCall, DraftCaller, DraftCalls, Import};
pub(crate) use self::declaration::{BeyondC, DraftDeclaration, DraftVariable, DraftVariables};
pub(crate) use self::file::DraftFile;
pub(crate) use self::global::{DraftGlobal, Globals};
pub(crate) use self::instance::{DraftInstance, InstanceDetails, Ownership};
pub(crate) use self::key::{Key, OptionalKey};
pub(crate) use self::locations::{DraftLocation, DraftLocations};
pub(crate) use self::object::{DraftObject, InstancePlace, empty_record};
pub(crate) use self::pool::{LocationPool, PerThread, Pool, TypeSource, TypeSources};
pub(crate) use self::shared::SharedDrafts;
pub(crate) use self::types::{DraftMember, DraftType};
pub(crate) use self::unit::{Aliases, CodelessFunction, DraftBody, DraftUnit, DraftUnits, UnitNumber, part};

/// Moves the items of `list` into one that has no spare room. `shrink_to_fit` frees nothing with most allocators.
#[allow(clippy::drain_collect, reason = "the list keeps its room, for a caller that fills it again")]
pub(crate) fn exact<T>(list: &mut Vec<T>) -> Vec<T> {
    list.drain(..).collect()
}
