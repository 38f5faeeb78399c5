//! Choosing how to record a value of the source program.

use probedex_schema::TypeKind;

use super::arrays::{fetch_array, fetch_sequence};
use super::casts::fetch_cast;
use super::operands::{fetch_bits, fetch_integer};
use super::probe_context::ProbeContext;
use crate::reason::Unavailable;
use crate::spec::{Cast, Fetch, FetchType, Format};
use crate::values::{Outcome, Stop, TypedValue, nearest_live};

/// The fetch of `typed` and its type. If it is not live here, the reason says where it is.
pub(super) fn fetch_typed(probe: &ProbeContext<'_>, typed: TypedValue) -> Outcome<(Fetch, FetchType)> {
    with_nearest_live(probe, typed.value.local, fetch_by_type(probe, typed))
}

/// If `outcome` is that the variable at the position `local` is not live here, adds where it is.
pub(crate) fn with_nearest_live<T>(
    probe: &ProbeContext<'_>,
    local: Option<u32>,
    outcome: Outcome<T>,
) -> Outcome<T> {
    match outcome {
        Err(Stop::Unavailable(Unavailable::NotLiveHere { .. }, span)) => {
            let nearest = local.map(|position| nearest_live(probe.context, position)).transpose()?.flatten();
            Err(Stop::Unavailable(Unavailable::NotLiveHere { nearest }, span))
        }
        other => other,
    }
}

fn fetch_by_type(probe: &ProbeContext<'_>, typed: TypedValue) -> Outcome<(Fetch, FetchType)> {
    let TypedValue { value, bare_type: found, cast, user, .. } = typed;
    let format = match cast {
        Some(Cast::Type(given)) if given.length.is_some() || given.element.is_string() => {
            return Ok((fetch_sequence(probe, value, &found, given, user)?, given));
        }
        Some(Cast::Type(given)) => return fetch_cast(probe, value, &found, given),
        Some(Cast::Format(format)) => format,
        None if found.signed => Format::Signed,
        None => probe.plain_format(),
    };
    if found.kind == TypeKind::Array {
        return fetch_array(probe, value, &found, cast.map(|_| format));
    }
    let storage = value.storage?;
    let type_bits = found.size.unwrap_or(0).saturating_mul(8);
    let (fetch, element) = match value.bit_size {
        Some(width) => fetch_bits(probe, &storage, width, type_bits, format, !found.signed)?,
        None if matches!(type_bits, 8 | 16 | 32 | 64) => fetch_integer(probe, &storage, type_bits, format)?,
        None => {
            let reason =
                storage.operand(8, probe.target.arch()).err().filter(|reason| *reason != Unavailable::Split);
            return Err(reason.unwrap_or(Unavailable::Aggregate).into());
        }
    };
    Ok((fetch, element.into()))
}
