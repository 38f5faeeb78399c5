//! Functions as the source declares them.

use compact_str::CompactString;
use probedex_schema::{Language, NameHash, ObjectId, RefQualifier, SignatureItem};

use super::Key;

/// A [`Declaration`](probedex_schema::Declaration) before its instances are known.
#[derive(Default)]
pub(crate) struct DraftDeclaration {
    pub(crate) object: ObjectId,
    pub(crate) name: String,
    pub(crate) scope: Option<String>,
    pub(crate) linkage_name: Option<NameHash>,
    pub(crate) file: Option<Key>,
    pub(crate) line: u32,
    /// The key of its return type.
    pub(crate) returns: Option<Key>,
    pub(crate) external: bool,
    /// Whether it is written inside another function.
    pub(crate) is_local: bool,
    pub(crate) language: Option<Language>,
    /// Whether `line` is only the first that has code.
    pub(crate) is_line_inferred: bool,
    pub(crate) ref_qualifier: Option<RefQualifier>,
    /// Whether it is a C++ function whose parameters end in `...`.
    pub(crate) is_variadic: bool,
    /// The variable that holds the lambda whose body it is.
    pub(crate) held_by: Option<Box<str>>,
    pub(crate) was_inlined: Option<bool>,
    /// Its parameters and results, if the language has several results.
    pub(crate) signature: Vec<SignatureItem>,
    pub(crate) label_lines: Vec<u32>,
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
        Self { object, name, scope, ..Self::default() }
    }
}
