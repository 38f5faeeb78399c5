//! Functions as the source declares them.

use compact_str::CompactString;
use probedex_schema::{Declaration, ObjectId};

use super::{Key, WithTypeKey};

pub(crate) struct DraftDeclaration {
    /// With the key of its return type.
    pub(crate) head: WithTypeKey<Declaration>,
    pub(crate) file: Option<Key>,
    pub(crate) variables: Vec<DraftVariable>,
}

pub(crate) struct DraftVariable {
    pub(crate) name: CompactString,
    /// `Key::NONE` if it has no type.
    pub(crate) type_key: Key,
    pub(crate) line: u32,
    pub(crate) parameter: bool,
    pub(crate) nested: bool,
}

impl DraftDeclaration {
    /// A declaration that has a name and nothing else.
    pub(crate) fn bare(object: ObjectId, scope: Option<String>, name: String) -> Self {
        let record = Declaration::new(object, scope, name);
        Self { head: WithTypeKey { record, type_key: None }, file: None, variables: Vec::new() }
    }
}
