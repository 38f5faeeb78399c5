//! Types.

use probedex_schema::{Enumerator, Member, Type};

use super::Key;

/// A record whose type is still a key.
pub(crate) struct WithTypeKey<R> {
    pub(crate) record: R,
    pub(crate) type_key: Option<Key>,
}

pub(crate) struct DraftType {
    /// With the key of its target.
    pub(crate) head: WithTypeKey<Type>,
    /// For the definition of a named struct, union or enum, the key by which others refer to it.
    pub(crate) name_key: Option<Key>,
    pub(crate) members: Vec<WithTypeKey<Member>>,
    pub(crate) enumerators: Vec<Enumerator>,
}
