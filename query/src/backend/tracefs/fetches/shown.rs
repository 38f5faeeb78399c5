//! Recording a value for a reader that knows its type: a struct as its members, a `char *` as its text, and an
//! IP address.

use probedex_schema::{Expr, ImageKind, TypeKind};

use super::computed::as_number;
use super::fields::Fields;
use super::in_parts::record_in_parts;
use super::probe_context::ProbeContext;
use super::readings::lower_reading;
use crate::backend::tracefs::limits;
use crate::backend::tracefs::recipe::Recipe;
use crate::backend::tracefs::recorded::Rest;
use crate::meaning::{Shape, shape_of_value};
use crate::plan::Reading;
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{ArgumentSpec, Cast, Element, FetchType, Format, IpVersion};
use crate::values::{
    Operand, Outcome, Storage, TypedValue, answer, dereference, is_counted_buffer, is_name_in_bytes, mismatch,
};

/// The most bytes of a value that takes a field, and a fault mark, for each eight.
const MOST_IN_WORDS: usize = 64;

/// A value whose fields have been added.
pub(super) struct Recording {
    pub(super) recipe: Recipe,
    pub(super) fetch_type: FetchType,
    pub(super) shape: Shape,
    pub(super) rest: Rest,
}

fn address_shape(probe: &ProbeContext<'_>, version: IpVersion) -> Shape {
    match version {
        IpVersion::V4 => Shape::ipv4(probe.target.arch()),
        IpVersion::V6 => Shape::ipv6(probe.target.arch()),
    }
}

/// `reading` with the type that records an IP address: its bytes if they are in memory, or else a number.
pub(super) fn as_ip_address<'r>(
    probe: &ProbeContext<'_>,
    reading: Reading<'r>,
    version: IpVersion,
) -> Outcome<Reading<'r>> {
    let size = address_shape(probe, version).size() as u64;
    let with_type = |is_in_memory| match (is_in_memory, version) {
        (false, IpVersion::V4) => Element::Integer(Format::Hex, 32).into(),
        _ => FetchType { element: Element::Integer(Format::Unsigned, 8), length: Some(size as u8) },
    };
    Ok(match reading {
        Reading::Typed(mut typed) => {
            if typed.bare_type.kind == TypeKind::Pointer {
                typed.value = dereference(probe.context, typed.value, &typed.bare_type, typed.user);
                // From here on it stands for the bytes at that address, whatever their type.
                let bytes = probedex_schema::Type {
                    kind: TypeKind::Struct,
                    size: Some(size),
                    target: None,
                    ..(*typed.bare_type).clone()
                };
                typed.bare_type = bytes.into();
            } else if typed.bare_type.size != Some(size) || typed.value.bit_size.is_some() {
                return mismatch(format!(
                    "{} needs {size} bytes or a pointer to them, and this is {}",
                    version.suffix(),
                    typed.bare_type.spelling
                ));
            }
            let storage = typed.value.storage.clone()?;
            let is_in_memory = matches!(storage.operand(32, probe.target.arch()), Ok(Operand::Memory(..)));
            Reading::Typed(TypedValue {
                cast: Some(Cast::Type(with_type(is_in_memory && !storage.is_user()))),
                ..typed
            })
        }
        Reading::Raw(fetch, _) => Reading::Raw(
            fetch,
            Some(with_type(fetch.reads_memory() && !fetch.reads.iter().any(|read| read.user))),
        ),
        _ if version == IpVersion::V4 => Reading::ResultRegister(Some(with_type(false))),
        _ => return Err(Unavailable::Refused(KernelRule::SequenceNotInMemory).into()),
    })
}

/// How to show `reading`, which is recorded as `fetch_type`.
pub(super) fn shape_of(
    probe: &ProbeContext<'_>,
    argument: Option<&ArgumentSpec>,
    reading: &Reading<'_>,
    fetch_type: FetchType,
) -> Outcome<Shape> {
    let by_type = match (argument.and_then(|argument| argument.ip_version), reading) {
        (Some(version), _) => Some(address_shape(probe, version)),
        (None, Reading::Typed(typed)) if typed.cast.is_none() => {
            shape_of_value(probe.target, &typed.value)?.ok()
        }
        _ => None,
    };
    let shape = by_type.unwrap_or_else(|| Shape::of_fetch(fetch_type, probe.target.arch()));
    let is_result = argument.is_some_and(|argument| argument.expression.is_return_value());
    Ok(if is_result && probe.target.kind() != ImageKind::Program { shape.as_result() } else { shape })
}

/// Adds the fields of `typed`, if it is best shown as more than one number.
pub(super) fn record_whole(
    probe: &ProbeContext<'_>,
    fields: &mut Fields<'_>,
    typed: &TypedValue,
    expression: &str,
    ip_version: Option<IpVersion>,
) -> Outcome<Option<Recording>> {
    let shape = match (ip_version, typed.cast) {
        (Some(version), _) => Ok(address_shape(probe, version)),
        (None, None) if is_name_in_bytes(probe.context, &typed.bare_type, expression)? => {
            shape_of_value(probe.target, &typed.value)?.map(Shape::with_bytes_as_text)
        }
        (None, None) => shape_of_value(probe.target, &typed.value)?,
        (None, Some(cast)) if cast == Cast::Type(Element::String.into()) => {
            let whole = shape_of_value(probe.target, &typed.value)?;
            let Some(text) = whole.ok().and_then(|shape| shape.as_counted_text()) else { return Ok(None) };
            Ok(text)
        }
        (None, Some(_)) => return Ok(None),
    };
    let has_guard = typed.value.storage.as_ref().is_ok_and(Storage::has_guard);
    match shape {
        Ok(shape) if shape.is_in_parts() || has_guard && (shape.is_aggregate() || shape.size() > 8) => {
            record_parts(probe, fields, typed, shape).map(Some)
        }
        Ok(shape)
            if shape.points_to_text() && !is_counted_buffer(probe.context, &typed.value, expression)? =>
        {
            let Ok(Some((address, _))) = answer(as_number(probe, Reading::Typed(typed.clone())))? else {
                return Ok(None);
            };
            let text = fields.whole_or_not(|fields| {
                let rest = Rest::Pointer(fields.record(probe, &address)?);
                Ok(Recording { rest, ..record_text(probe, fields, typed)? })
            });
            // Where the text is out of reach, the pointer need not be.
            Ok(answer(text)?.ok())
        }
        Ok(shape) if shape.size() > 0 && (shape.is_aggregate() || shape.size() > 8) => {
            record_bytes(probe, fields, typed, shape).map(Some)
        }
        // An array of `char` can be too long to have a shape, or have no length at all.
        Err(Unavailable::Aggregate) if typed.bare_type.kind == TypeKind::Array => {
            Ok(answer(record_text(probe, fields, typed))?.ok())
        }
        _ => Ok(None),
    }
}

fn record_as(
    probe: &ProbeContext<'_>,
    fields: &mut Fields<'_>,
    typed: &TypedValue,
    fetch_type: FetchType,
) -> Outcome<Recipe> {
    let cast = TypedValue { cast: Some(Cast::Type(fetch_type)), ..typed.clone() };
    let (fetch, fetch_type) = lower_reading(probe, Reading::Typed(cast))?;
    fields.whole_or_not(|fields| fields.field_for(probe, fetch, fetch_type).map(Recipe::of))
}

fn record_text(probe: &ProbeContext<'_>, fields: &mut Fields<'_>, typed: &TypedValue) -> Outcome<Recording> {
    let fetch_type = Element::String.into();
    let recipe = record_as(probe, fields, typed, fetch_type)?;
    Ok(Recording { recipe, fetch_type, shape: Shape::text(probe.target.arch()), rest: Rest::Nothing })
}

/// As one array if the value is in memory. Otherwise, and in a process's memory, where the kernel reads no
/// arrays, word by word.
fn record_bytes(
    probe: &ProbeContext<'_>,
    fields: &mut Fields<'_>,
    typed: &TypedValue,
    shape: Shape,
) -> Outcome<Recording> {
    let (size, arch) = (shape.size(), probe.target.arch());
    let unit = 1 << size.trailing_zeros().min(arch.word_size.trailing_zeros());
    let element = Element::Integer(Format::Unsigned, 8 * unit as u8);
    let fetch_type = FetchType { element, length: Some((size / unit).min(u8::MAX.into()) as u8) };
    let as_array = match fetch_type.length {
        Some(length) if u64::from(length) <= limits::ARRAY_LENGTH => {
            answer(record_as(probe, fields, typed, fetch_type))?
        }
        _ => Err(Unavailable::Aggregate),
    };
    match as_array {
        Ok(recipe) => return Ok(Recording { recipe, fetch_type, shape, rest: Rest::Nothing }),
        Err(reason) if size > MOST_IN_WORDS && reason != Unavailable::Aggregate => return Err(reason.into()),
        Err(_) => {}
    }
    let (storage, bits) = (typed.value.storage.clone()?, 8 * size as u64);
    let mut later = fields.whole_or_not(|fields| {
        let word = |start: u64| {
            fields.record(probe, &storage.clone().part(start, Some(bits)).expr((bits - start).min(64), arch)?)
        };
        (0..bits).step_by(64).map(word).collect::<Outcome<Vec<_>>>()
    })?;
    let recipe = later.remove(0);
    Ok(Recording { recipe, fetch_type, shape, rest: Rest::Words { later, big_endian: arch.big_endian } })
}

/// As its numbers, and what its strings, slices and references lead to.
fn record_parts(
    probe: &ProbeContext<'_>,
    fields: &mut Fields<'_>,
    typed: &TypedValue,
    shape: Shape,
) -> Outcome<Recording> {
    let (mut storage, arch) = (typed.value.storage.clone()?, probe.target.arch());
    let exists = storage.take_guard().map_or(Ok(Expr::Constant(1)), |guard| guard.test(arch))?;
    fields.whole_or_not(|fields| {
        let recipe = fields.record(probe, &exists)?;
        let block = record_in_parts(probe, fields, &storage, &shape)?;
        let fetch_type = Element::Integer(Format::Unsigned, 64).into();
        Ok(Recording { recipe, fetch_type, shape, rest: Rest::Parts { block, big_endian: arch.big_endian } })
    })
}
