//! Recording a value with a type of the user's own, such as `:x8`.

use probedex_schema::{Type, TypeKind};

use super::operands::fetch_bits;
use super::probe_context::ProbeContext;
use crate::spec::{Element, Fetch, FetchType, Format};
use crate::values::{Outcome, Value, bits_of, mismatch};

/// The width of a value, if its type tells. Older code gives a flexible array a length of 0 or 1.
fn own_bits(value: &Value, found: &Type) -> Option<u64> {
    let is_flexible = found.kind == TypeKind::Array && found.count <= Some(1);
    let size = found.size.filter(|&size| size > 0 && !is_flexible);
    bits_of(value.bit_size, size)
}

/// A narrow type takes the low bits of a number, or the first bytes of a struct or an array. A wide
/// one is cut to the value, since the rest of a register is garbage and the next bytes are another's.
pub(super) fn fetch_cast(
    probe: &ProbeContext<'_>,
    value: Value,
    found: &Type,
    given: FetchType,
) -> Outcome<(Fetch, FetchType)> {
    let (arch, element) = (probe.target.arch(), given.element);
    // The text of `:symstr` and `:%pd` is made from an address.
    let given_bytes = if element.is_text() { arch.word_size.into() } else { element.size(arch.word_size) };
    let given_bits = given_bytes as u64 * 8;
    let (lowest, asked) = match element {
        Element::Bitfield { width, offset, .. } => (u64::from(offset), u64::from(width)),
        _ => (0, given_bits),
    };
    let own = own_bits(&value, found).unwrap_or(given_bits);
    let is_wider = lowest + asked > own;
    if is_wider && !matches!(element, Element::Integer(..) | Element::Char) {
        return mismatch(format!(":{given} needs {} bits, and this value has {own}", lowest + asked));
    }
    let format = match element {
        // A top bit that is set would turn into a sign.
        Element::Integer(Format::Signed, _) if is_wider && !found.signed => Format::Unsigned,
        Element::Integer(format, _) => format,
        _ => Format::Unsigned,
    };

    let bits = asked.min(own);
    let is_aggregate = matches!(found.kind, TypeKind::Struct | TypeKind::Union | TypeKind::Array);
    let number_bits = if is_aggregate { own.min(given_bits) } else { own };
    let skipped = if arch.big_endian { number_bits.saturating_sub(lowest + bits) } else { lowest };
    let container = match value.bit_size {
        Some(_) => found.size.unwrap_or(0).saturating_mul(8),
        None => given_bits.min(own),
    };
    let part = value.storage?.part(skipped, Some(own));
    let (fetch, mut fetched) = fetch_bits(probe, &part, bits, container, format, false)?;
    // A register can be cut to any width, so the field keeps the one that the spec gives it.
    if let (Element::Bitfield { container, .. }, Element::Bitfield { container: given, .. }) =
        (&mut fetched, element)
        && !fetch.reads_memory()
    {
        *container = given.max(*container);
    }
    let is_number = matches!(element, Element::Integer(..) | Element::Bitfield { .. });
    let is_whole = fetched == Element::Integer(format, given_bits as u8);
    Ok((fetch, if is_whole && !is_number { given } else { fetched.into() }))
}
