//! The numbers that no fetch gives, but that the reader of the trace can compute.

use probedex_schema::{Expr, Numeric, TypeKind};

use super::probe_context::ProbeContext;
use crate::plan::Reading;
use crate::reason::Unavailable;
use crate::spec::{Cast, Element, FetchType, Format};
use crate::values::Outcome;

/// Whether arithmetic, or a second probe at the function's entry, may make up for `reason`.
pub(super) fn may_be_computed(reason: &Unavailable) -> bool {
    use Unavailable::*;
    matches!(reason, Sum | SymbolAddress | Computed | Split | SignedBitfield | PerCpu | AtReturn)
}

/// The bits that a field for `reading` would hold, and its type, if it is one number.
pub(crate) fn as_number(
    probe: &ProbeContext<'_>,
    reading: Reading<'_>,
) -> Outcome<Option<(Expr, FetchType)>> {
    let arch = probe.target.arch();
    let (storage, bits, is_signed, cast) = match reading {
        Reading::MarkerArgument { storage, bits, signed } => (storage, bits, signed, None),
        Reading::Typed(typed) if typed.bare_type.kind != TypeKind::Array => {
            let bits = typed.value.bits(&typed.bare_type);
            (typed.value.storage?, bits.unwrap_or(0), typed.bare_type.signed, typed.cast)
        }
        _ => return Ok(None),
    };
    if !(1..=64).contains(&bits) {
        return Ok(None);
    }
    let size = bits.next_power_of_two().max(8) as u8;
    let element = match cast {
        None => Element::Integer(if is_signed { Format::Signed } else { probe.plain_format() }, size),
        Some(Cast::Format(format)) => Element::Integer(format, size),
        // As for a fetch, a type that is too wide is cut to the value, whose top bit must not turn into a sign.
        Some(Cast::Type(FetchType { element: Element::Integer(format, given), length: None })) => {
            let is_false_sign = format == Format::Signed && !is_signed && u64::from(given) > bits;
            Element::Integer(if is_false_sign { Format::Unsigned } else { format }, given.min(size))
        }
        Some(Cast::Type(FetchType {
            element: element @ (Element::Char | Element::Symbol),
            length: None,
        })) => element,
        Some(_) => return Ok(None),
    };
    let own = Numeric::integer(bits as u8, is_signed);
    let field = Numeric::Unsigned(element.size(arch.word_size) as u8 * 8);
    Ok(Some((storage.expr(bits, arch)?.convert(own, field), element.into())))
}
