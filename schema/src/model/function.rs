//! Functions as the source declares them, and their variables.

use std::borrow::Cow;

use compact_str::CompactString;

use crate::{DeclarationId, FileId, InstanceId, Language, ObjectId, RefQualifier, TypeId, join_scope};

/// A function of the source, shared by its bodies and inlined copies in one object.
/// [`Declaration`](crate::Declaration) is the form that an index gives.
#[derive(Clone, Debug, PartialEq)]
pub struct DeclarationWith<L> {
    /// Its id.
    pub id: DeclarationId,
    /// The object.
    pub object: ObjectId,
    /// Its name, without namespaces or classes.
    pub name: String,
    /// The namespaces and classes around it, joined by `::`.
    pub scope: Option<String>,
    /// Its mangled name, where that differs.
    pub linkage_name: Option<NameHash>,
    /// Where it is defined.
    pub file: Option<FileId>,
    /// The line of its definition, or 0.
    pub line: u32,
    /// Its return type, unless that is `void`.
    pub returns: Option<TypeId>,
    /// Whether other units can call it.
    pub external: bool,
    /// Its instances have consecutive ids from this one on: the bodies, then the inlined copies.
    pub first_instance: InstanceId,
    /// The number of bodies.
    pub bodies: u32,
    /// The number of inlined copies.
    pub inlines: u32,
    /// `Some(true)` if one of its instances is in a body that several functions share. Since format 2.
    pub shares_code: Option<bool>,
    /// `Some(true)` if it is written inside another function. Since format 2.
    pub is_local: Option<bool>,
    /// Its language, if that has other rules than C. Since format 2.
    pub language: Option<Language>,
    /// `Some(true)` if `line` is only the first that has code, so that its name can be on an earlier one.
    /// Since format 2.
    pub is_line_inferred: Option<bool>,
    /// That of a C++ method. Since format 2.
    pub ref_qualifier: Option<RefQualifier>,
    /// `Some(true)` for a C++ function whose parameters end in `...`. Since format 2.
    pub is_variadic: Option<bool>,
    /// For the body of a C++ lambda, the variable that the source keeps the lambda in. Since format 2.
    pub held_by: Option<String>,
    /// For a Go function, `Some(true)` if the DWARF says that it was inlined, even if no copy is left, and
    /// `Some(false)` if its package was built without inlining. Since format 2.
    pub was_inlined: Option<bool>,
    /// What is declared inside it: its [`Variable`]s, and the lines of its labels.
    pub locals: L,
}

/// What a stack frame shows of a function. It is quicker to read than the whole declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heading {
    /// The name, with its namespaces and classes.
    pub qualified_name: String,
    /// The line of the name, or 0.
    pub line: u32,
}

impl<L> DeclarationWith<L> {
    /// The name with its namespaces and classes.
    pub fn qualified_name(&self) -> Cow<'_, str> {
        join_scope(self.scope.as_deref(), &self.name)
    }
}

/// A parameter or local variable of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its place among the function's variables, from 0.
    pub position: u32,
    /// Its name.
    pub name: CompactString,
    /// Its type.
    pub type_id: Option<TypeId>,
    /// The line that declares it, or 0.
    pub line: u32,
    /// Whether it is a parameter.
    pub parameter: bool,
    /// Whether it is declared in an inner block, and so in scope only where a
    /// [`Block`](crate::Block) lists it.
    pub nested: bool,
}

/// The XXH3-64 of a mangled name. Such a name can be very long, and is only ever looked up whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameHash(pub(crate) u64);

impl NameHash {
    /// The hash of `name`.
    pub fn of(name: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name))
    }
}
