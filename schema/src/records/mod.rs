//! The records of an index, one module for each noun.

pub(crate) mod code;
pub(crate) mod contents;
pub(crate) mod exits;
pub(crate) mod function;
pub(crate) mod global;
pub(crate) mod image;
pub(crate) mod instance;
pub(crate) mod lines;
pub(crate) mod location;
pub(crate) mod marker;
pub(crate) mod names;
pub(crate) mod stand_in;
pub(crate) mod symbol;
pub(crate) mod types;
pub(crate) mod variable;

use crate::store::manifest::ManifestEntry;
use crate::store::table::{Record, Table};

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

/// Every table, in the order of creation.
pub(crate) const TABLES: &[&Table] = &[
    image::Image::TABLE,
    image::Object::TABLE,
    image::Unit::TABLE,
    image::File::TABLE,
    names::FunctionNames::TABLE,
    symbol::Symbol::TABLE,
    code::Code::TABLE,
    function::Declaration::TABLE,
    variable::VariableTraits::TABLE,
    function::Body::TABLE,
    function::BodyPart::TABLE,
    instance::Instance::TABLE,
    location::StoredLocation::TABLE,
    global::Global::TABLE,
    types::Type::TABLE,
    types::Member::TABLE,
    types::Enumerator::TABLE,
    lines::LineBlock::TABLE,
    lines::LinePage::TABLE,
    marker::Marker::TABLE,
    ManifestEntry::TABLE,
];
