//! Functions as the source declares them.

use compact_str::CompactString;
use probedex_schema::{Language, NameHash, ObjectId, RefQualifier, SignatureItem};

use super::OptionalKey;

/// A [`Declaration`](probedex_schema::Declaration) before its instances are known.
#[derive(Default)]
pub(crate) struct DraftDeclaration {
    pub(crate) object: ObjectId,
    pub(crate) name: String,
    pub(crate) scope: Option<String>,
    pub(crate) file: OptionalKey,
    pub(crate) line: u32,
    /// The key of its return type.
    pub(crate) returns: OptionalKey,
    pub(crate) external: bool,
    /// Whether it is written inside another function.
    pub(crate) is_local: bool,
    pub(crate) language: Option<Language>,
    /// Whether `line` is only the first that has code.
    pub(crate) is_line_inferred: bool,
    pub(crate) ref_qualifier: Option<RefQualifier>,
    /// Whether it is a C++ function whose parameters end in `...`.
    pub(crate) is_variadic: bool,
    pub(crate) was_inlined: Option<bool>,
    pub(crate) label_lines: Box<[u32]>,
    pub(crate) variables: Box<[DraftVariable]>,
    pub(crate) beyond_c: Option<Box<BeyondC>>,
}

/// The larger facts that no C function has. They are kept apart, so that a kernel's drafts need no room for them.
#[derive(Default, PartialEq)]
pub(crate) struct BeyondC {
    pub(crate) linkage_name: Option<NameHash>,
    /// The variable that holds the lambda whose body it is.
    pub(crate) held_by: Option<Box<str>>,
    /// Its parameters and results, if the language has several results.
    pub(crate) signature: Box<[SignatureItem]>,
}

pub(crate) struct DraftVariable {
    pub(crate) name: CompactString,
    pub(crate) type_key: OptionalKey,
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
