//! The variants of a Rust enum, which DWARF describes as a struct with a *variant part*:
//!
//! ```text
//! structure_type "Option<&u8>"
//!   variant_part              discr: the member below
//!     member                  the tag: a u64 at offset 0
//!     variant                 discr_value: 0
//!       member "None"
//!     variant                 no value, so it has all the others: the pointer itself is the tag
//!       member "Some"         its type is a struct with the variant's fields
//! ```

use gimli::{AttributeValue, Endianity};

use super::attribute::At;
use super::entry::{Entry, Units};
use super::type_entries::is_member;
use crate::languages::rust;
use crate::sources::dwarf::Result;

/// The most types that are looked at to learn that a variant has no values.
const STEPS: u32 = 256;

/// The value of the tag that makes a variant the active one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Discriminant {
    Value(i64),
    /// Any value that no other variant has.
    Otherwise,
    /// It does not fit in 64 bits.
    TooWide,
}

pub(crate) fn variant_part(owner: Entry<'_>) -> Option<Entry<'_>> {
    owner.children().find(|child| child.tag() == gimli::DW_TAG_variant_part)
}

/// The member that tells the variants apart. An enum that can have only one of them has none.
pub(crate) fn tag_member(part: Entry<'_>) -> Option<Entry<'_>> {
    part.children().find(is_member)
}

/// Each variant, with the one member that holds its fields.
pub(crate) fn variants(part: Entry<'_>) -> impl Iterator<Item = (Entry<'_>, Entry<'_>)> {
    let all = part.children().filter(|child| child.tag() == gimli::DW_TAG_variant);
    all.filter_map(|variant| Some((variant, variant.children().find(is_member)?)))
}

/// LLVM writes the value in as few bytes as it can, so the sign of the tag has to say what `0xfd` is.
pub(crate) fn discriminant(variant: Entry<'_>, is_signed: bool) -> Discriminant {
    let Some(attribute) = variant.attribute(At::DiscriminantValue) else { return Discriminant::Otherwise };
    let value = match attribute.raw_value() {
        AttributeValue::Block(bytes) if bytes.len() == 16 => {
            let wide = variant.unit.endian.read_u128(&bytes);
            if is_signed {
                i64::try_from(wide as i128).ok()
            } else {
                u64::try_from(wide).ok().map(u64::cast_signed)
            }
        }
        value if is_signed => value.sdata_value(),
        value => value.udata_value().map(u64::cast_signed),
    };
    value.map_or(Discriminant::TooWide, Discriminant::Value)
}

/// Whether the type of `member` is known to have no values, like the `Err` of a `Result<T, Infallible>`.
pub(crate) fn is_uninhabited<'u>(member: Entry<'u>, units: &'u dyn Units) -> Result<bool> {
    has_no_values(member, units, &mut { STEPS })
}

fn has_no_values<'u>(member: Entry<'u>, units: &'u dyn Units, steps: &mut u32) -> Result<bool> {
    let (Some(found), Some(left)) = (member.type_(units)?, steps.checked_sub(1)) else { return Ok(false) };
    *steps = left;
    if found.tag() != gimli::DW_TAG_structure_type {
        return Ok(found.string(At::Name)? == Some(rust::NEVER));
    }
    if let Some(part) = variant_part(found) {
        for (_, fields) in variants(part) {
            if !has_no_values(fields, units, steps)? {
                return Ok(false);
            }
        }
        return Ok(true);
    }
    for field in found.children().filter(is_member) {
        if has_no_values(field, units, steps)? {
            return Ok(true);
        }
    }
    Ok(false)
}
