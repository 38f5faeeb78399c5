//! Types. The model's [`Type`](probedex_schema::Type) and [`Member`](probedex_schema::Member) say what the
//! fields mean.

use probedex_schema::{AddressSpace, TypeKind};

use super::Key;

pub(crate) struct DraftType {
    pub(crate) kind: TypeKind,
    pub(crate) name: Option<String>,
    pub(crate) spelling: String,
    /// Not for an alias or an array. The merge works their sizes out from their targets.
    pub(crate) size: Option<u64>,
    pub(crate) target: Option<Key>,
    pub(crate) count: Option<u64>,
    pub(crate) signed: bool,
    pub(crate) declared: bool,
    pub(crate) first_index: Option<i64>,
    pub(crate) stride: Option<u64>,
    pub(crate) irregular: bool,
    pub(crate) address_space: Option<AddressSpace>,
    /// For the definition of a named struct, union or enum, the key by which others refer to it.
    pub(crate) name_key: Option<Key>,
    pub(crate) members: Vec<DraftMember>,
    /// The name and the value of each constant of an enum.
    pub(crate) enumerators: Vec<(String, i64)>,
}

pub(crate) struct DraftMember {
    pub(crate) name: Option<String>,
    pub(crate) type_key: Option<Key>,
    pub(crate) bit_offset: Option<u64>,
    pub(crate) bit_size: Option<u64>,
    pub(crate) is_embedded: bool,
    pub(crate) size: Option<u64>,
}

impl DraftType {
    /// A type of which nothing else is known yet.
    pub(crate) fn new(kind: TypeKind, spelling: String) -> Self {
        Self {
            kind,
            name: None,
            spelling,
            size: None,
            target: None,
            count: None,
            signed: false,
            declared: false,
            first_index: None,
            stride: None,
            irregular: false,
            address_space: None,
            name_key: None,
            members: Vec::new(),
            enumerators: Vec::new(),
        }
    }
}
