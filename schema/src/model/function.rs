//! Functions as the source declares them.

use crate::format::packed::Packed;
use crate::{Address, DeclarationId, FileId, InstanceId, ObjectId, Refusal, Role, TypeId};

record! {
    /// A function of the source, shared by its bodies and inlined copies in one object.
    pub struct Declaration in "_declarations", key 1, indexed [name, linkage_name, file] {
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
        // Its variables, which `Traits::add` packs.
        pub(crate) first_traits: u32,
        pub(crate) traits: u64,
        pub(crate) line_base: i64,
        pub(crate) width: u32,
        pub(crate) variables: Packed,
        /// Set if one of its instances is in a body that several functions share. Since format 2.
        pub shares_code: Option<bool>,
        // The lines of its labels, if it has any. Since format 2.
        labels: Option<Packed>,
        /// `Some(true)` if it is written inside another function. Since format 2.
        pub is_local: Option<bool>,
    }
}

/// A name that is only ever looked up whole, and can be very long: its XXH3-64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameHash(pub(crate) u64);

impl NameHash {
    /// The hash of `name`.
    pub fn of(name: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name))
    }
}

impl Declaration {
    /// A function that has a name and nothing else.
    pub fn new(object: ObjectId, scope: Option<String>, name: String) -> Self {
        Self {
            id: DeclarationId(0),
            object,
            name,
            scope,
            linkage_name: None,
            file: None,
            line: 0,
            returns: None,
            external: false,
            first_instance: InstanceId(0),
            bodies: 0,
            inlines: 0,
            first_traits: 0,
            traits: 1,
            line_base: 0,
            width: 0,
            variables: Packed::default(),
            shares_code: None,
            labels: None,
            is_local: None,
        }
    }

    /// Records the lines that have a label, which a `goto` can lead to.
    pub fn set_labels(&mut self, lines: &[u32]) {
        self.labels =
            (!lines.is_empty()).then(|| Packed::from_numbers(lines.iter().map(|&line| line.into())));
    }

    /// The lines that have a label.
    pub fn labels(&self) -> impl Iterator<Item = u32> {
        self.labels.iter().flat_map(Packed::numbers).map(|line| line as u32)
    }

    /// The name with its namespaces and classes.
    pub fn qualified_name(&self) -> std::borrow::Cow<'_, str> {
        match &self.scope {
            Some(scope) => format!("{scope}::{}", self.name).into(),
            None => self.name.as_str().into(),
        }
    }
}

record! {
    /// What the views need to know of an out-of-line [`Instance`](crate::Instance) that has DWARF.
    pub struct Body in "_bodies", key 1, indexed [address, declaration] {
        /// The instance.
        pub id: InstanceId,
        /// The function.
        pub declaration: DeclarationId,
        /// Its entry address.
        pub address: Address,
        /// What its entry means.
        pub role: Role,
        /// Why its entry cannot be probed.
        pub refusal: Option<Refusal>,
        /// Its symbol, where that is not the function's name.
        pub symbol: Option<String>,
        /// Its bytes of code.
        pub size: u64,
    }
}

record! {
    /// A run of addresses in which a body or the copies inlined in it are entered. It leads the views
    /// from a body to its instances, through their index by address.
    pub struct BodyPart in "_body_parts", key 2 {
        /// The body.
        pub body: InstanceId,
        /// The lowest entry.
        pub first_entry: Address,
        /// The bytes from there to the highest.
        pub span: u64,
        /// The body's function.
        pub declaration: DeclarationId,
    }
}

impl BodyPart {
    /// The most bytes between two entries of a part. Other functions can lie there, as they do between
    /// the hot and the cold code of one.
    const GAP: u64 = 2048;

    /// The parts of `body`, whose own entry and whose copies' are `entries`.
    pub fn of<'a>(body: &Body, entries: &'a mut [Address]) -> impl Iterator<Item = Self> + use<'a> {
        let (body, declaration) = (body.id, body.declaration);
        entries.sort_unstable();
        entries.chunk_by(|a, b| b.0 - a.0 <= Self::GAP).map(move |run| Self {
            body,
            first_entry: run[0],
            span: run[run.len() - 1].0 - run[0].0,
            declaration,
        })
    }
}
