//! What the entries of a type say: its kind, its parts and where they lie.

use gimli::{AttributeValue, Operation};
use probedex_schema::{RefQualifier, TypeKind};

use super::attribute::At;
use super::entry::{Entry, Units};
use crate::error::Fault;
use crate::limits;
use crate::sources::dwarf::Result;

/// A member's place in its struct.
pub(crate) struct Placement {
    pub(crate) bit_offset: Option<u64>,
    pub(crate) bit_size: Option<u64>,
}

/// The kind of type that a tag stands for. A base type can still turn out to be a float.
#[inline]
pub(crate) fn kind_of_tag(tag: gimli::DwTag) -> TypeKind {
    match tag {
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => TypeKind::Struct,
        gimli::DW_TAG_union_type => TypeKind::Union,
        gimli::DW_TAG_enumeration_type => TypeKind::Enum,
        gimli::DW_TAG_pointer_type => TypeKind::Pointer,
        gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => TypeKind::Reference,
        gimli::DW_TAG_array_type => TypeKind::Array,
        gimli::DW_TAG_typedef | gimli::DW_TAG_template_alias => TypeKind::Typedef,
        gimli::DW_TAG_const_type
        | gimli::DW_TAG_volatile_type
        | gimli::DW_TAG_restrict_type
        | gimli::DW_TAG_atomic_type => TypeKind::Qualified,
        gimli::DW_TAG_subroutine_type => TypeKind::Function,
        gimli::DW_TAG_base_type => TypeKind::Integer,
        _ => TypeKind::Other,
    }
}

#[inline]
pub(crate) fn kind_of(entry: Entry<'_>) -> TypeKind {
    let is_float = || {
        matches!(
            encoding(entry),
            Some(gimli::DW_ATE_float | gimli::DW_ATE_complex_float | gimli::DW_ATE_decimal_float)
        )
    };
    match kind_of_tag(entry.tag()) {
        TypeKind::Integer if is_float() => TypeKind::Float,
        kind => kind,
    }
}

fn encoding(entry: Entry<'_>) -> Option<gimli::DwAte> {
    entry.number(At::Encoding).map(|encoding| gimli::DwAte(encoding as u8))
}

/// Whether C names it by a tag, as in `struct page`.
pub(crate) fn is_tagged(kind: TypeKind) -> bool {
    matches!(kind, TypeKind::Struct | TypeKind::Union | TypeKind::Enum)
}

/// Whether a value of this type, which is no array, is not simply the bytes at its location. Those of a
/// Fortran string can be a descriptor, GCC's `scalar_storage_order` reverses them, and Ada can add a bias.
#[inline]
pub(crate) fn is_irregular(entry: Entry<'_>) -> bool {
    let other_order = match entry.unit.endian {
        gimli::RunTimeEndian::Little => gimli::DW_END_big,
        gimli::RunTimeEndian::Big => gimli::DW_END_little,
    };
    entry.has(At::DataLocation)
        || entry.has(At::Bias)
        || entry.number(At::Endianity) == Some(other_order.0.into())
}

/// The `&` or `&&` after the parameters of a method, or of a method's type.
#[inline]
pub(crate) fn ref_qualifier(function: Entry<'_>) -> Option<RefQualifier> {
    if function.flag(At::Reference) {
        Some(RefQualifier::Lvalue)
    } else {
        function.flag(At::RvalueReference).then_some(RefQualifier::Rvalue)
    }
}

/// Whether `entry` is a data member or a base class. A static member takes no room in its struct.
pub(crate) fn is_member(entry: &Entry<'_>) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance) && !entry.has(At::Declaration)
}

pub(crate) fn enumerators(owner: Entry<'_>) -> impl Iterator<Item = Entry<'_>> {
    owner.children().filter(|child| child.tag() == gimli::DW_TAG_enumerator)
}

#[inline(always)]
pub(crate) fn placement(member: Entry<'_>, type_size: u64) -> Placement {
    // A union's members have no location.
    let stated = || member.number(At::MemberLocation).or_else(|| offset_from_expression(member));
    let start = if member.has(At::MemberLocation) { stated() } else { Some(0) };
    let start = start.map(|bytes| bytes.wrapping_mul(8));
    let Some(bit_size) = member.number(At::BitSize) else {
        return Placement { bit_offset: member.number(At::DataBitOffset).or(start), bit_size: None };
    };
    // Before DWARF 4 a bitfield counts from the most significant bit of its storage unit.
    let within = member.number(At::BitOffset).map_or(0, |from_top| match member.unit.endian {
        gimli::RunTimeEndian::Big => from_top,
        gimli::RunTimeEndian::Little => {
            let unit_bits = member.number(At::ByteSize).unwrap_or(type_size).wrapping_mul(8);
            unit_bits.wrapping_sub(from_top).wrapping_sub(bit_size)
        }
    });
    let bit_offset = member.number(At::DataBitOffset).or(start.map(|start| start.wrapping_add(within)));
    Placement { bit_offset, bit_size: Some(bit_size) }
}

/// DWARF 2 writes an offset as an expression. Any longer expression finds a virtual base, which has
/// no fixed offset.
fn offset_from_expression(member: Entry<'_>) -> Option<u64> {
    let AttributeValue::Exprloc(mut expression) = member.value(At::MemberLocation)? else { return None };
    match Operation::parse(&mut expression.0, member.unit.raw.encoding()) {
        Ok(Operation::PlusConstant { value }) if expression.0.is_empty() => Some(value),
        _ => None,
    }
}

/// An enum gives its encoding itself, or through the type beneath it, or by a negative constant.
pub(crate) fn is_signed<'u>(entry: Entry<'u>, units: &'u dyn Units) -> Result<bool> {
    let mut inner = entry;
    for _ in 0..limits::REFERENCE_CHAIN {
        if let Some(encoding) = encoding(inner) {
            return Ok(matches!(encoding, gimli::DW_ATE_signed | gimli::DW_ATE_signed_char));
        }
        let is_negative =
            |constant: Entry<'_>| constant.number(At::ConstValue).is_some_and(|value| (value as i64) < 0);
        let Some(next) = inner.type_(units)? else { return Ok(enumerators(entry).any(is_negative)) };
        inner = next;
    }
    Err(Fault::Cycle)
}
