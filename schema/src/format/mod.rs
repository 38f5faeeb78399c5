//! How the model becomes rows.

pub(crate) mod contents;
pub(crate) mod keys;
pub(crate) mod location;
pub(crate) mod names;
pub(crate) mod packed;
pub(crate) mod rows;
pub(crate) mod strings;
pub(crate) mod table;

use self::table::{Record, Table};
use crate::model::{code, function, global, image, instance, lines, marker, symbol, types, variable};
use crate::sqlite::manifest::ManifestEntry;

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
