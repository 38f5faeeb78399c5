//! The parameters and the results of a function, in a language that declares its results as variables.

use probedex_schema::SignatureItem;
use smallvec::SmallVec;

use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::{Entry, Units};

/// Go describes a result as a parameter that the function may change.
pub(super) fn is_result(variable: Entry<'_>) -> bool {
    variable.flag(At::VariableParameter)
}

/// The parameters and the results of `body`, in order. `position_of` finds the entry that declares one.
///
/// Only a body lists them all. Go 1.26 lists some results twice in a row.
pub(super) fn signature_items<'u>(
    body: Entry<'u>,
    units: &'u dyn Units,
    position_of: impl Fn(Entry<'u>) -> Option<usize>,
) -> Result<Vec<SignatureItem>> {
    let (mut items, mut names) = (Vec::new(), SmallVec::<[_; 8]>::new());
    for child in body.children().filter(|child| child.tag() == gimli::DW_TAG_formal_parameter) {
        let declared = child.origin(units)?;
        let name = declared.string(At::Name)?;
        if let Some(position) = position_of(declared).filter(|_| !names.contains(&name)) {
            items.push(SignatureItem { position: position as u32, is_result: is_result(declared) });
            names.push(name);
        }
    }
    Ok(items)
}
