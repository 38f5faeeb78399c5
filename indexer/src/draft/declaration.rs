//! Functions as the source declares them.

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
    pub(crate) variables: DraftVariables,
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

/// The variables of one function. Macros give a kernel millions, so their names share one string.
#[derive(Default)]
pub(crate) struct DraftVariables {
    list: Box<[DraftVariable]>,
    /// Each ends in a NUL, which no name from debuginfo can hold.
    names: Box<str>,
}

#[derive(Clone, Copy)]
pub(crate) struct DraftVariable {
    pub(crate) type_key: OptionalKey,
    pub(crate) line: u32,
    pub(crate) parameter: bool,
    pub(crate) nested: bool,
}

impl DraftVariables {
    pub(crate) fn new(named: &[(impl AsRef<[u8]>, DraftVariable)]) -> Self {
        let mut names = Vec::with_capacity(named.iter().map(|(name, _)| name.as_ref().len() + 1).sum());
        for (name, _) in named {
            names.extend_from_slice(name.as_ref());
            names.push(0);
        }
        Self {
            list: named.iter().map(|&(_, variable)| variable).collect(),
            names: String::from_utf8_lossy(&names).into(),
        }
    }

    pub(crate) fn list(&self) -> &[DraftVariable] {
        &self.list
    }

    pub(crate) fn with_names(&self) -> impl Iterator<Item = (&str, &DraftVariable)> {
        self.names.split('\0').zip(&self.list)
    }
}

impl DraftDeclaration {
    /// A declaration that has a name and nothing else.
    pub(crate) fn bare(object: ObjectId, scope: Option<String>, name: String) -> Self {
        Self { object, name, scope, ..Self::default() }
    }
}
