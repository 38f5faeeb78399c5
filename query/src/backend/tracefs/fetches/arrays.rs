//! Strings and arrays as a whole.

use probedex_schema::{Location, Type, TypeKind};

use super::operands::fetch_memory;
use super::probe_context::ProbeContext;
use crate::backend::tracefs::limits;
use crate::languages::cxx;
use crate::reason::Unavailable;
use crate::spec::{Element, Fetch, FetchType, Format};
use crate::values::{
    Outcome, POINTER, Storage, Value, answer, bare_type, dereference, is_record, mismatch, sequence_of,
    type_size,
};

/// Whether each element of `array` comes right after the one before. Those of a Fortran row do not.
fn is_contiguous(probe: &ProbeContext<'_>, array: &Type, value: &Value) -> Outcome<bool> {
    Ok(array.stride.is_none() || array.stride == type_size(probe.target, array.target, value.unit)?)
}

/// A string or an array of the user's choosing, at an array or behind a pointer.
pub(super) fn fetch_sequence(
    probe: &ProbeContext<'_>,
    value: Value,
    found: &Type,
    given: FetchType,
    user: bool,
) -> Outcome<Fetch> {
    fetch_memory(probe, &sequence_storage(probe, value, found, given, user)?)
}

/// Where the text of a `std::string` starts, if `value` is one, or points or refers to one. `found` is its type.
fn text_of_cxx_string(
    probe: &ProbeContext<'_>,
    value: &Value,
    found: &Type,
    user: bool,
) -> Outcome<Option<Storage>> {
    let whole = match found.kind {
        TypeKind::Pointer | TypeKind::Reference => dereference(probe.context, value.clone(), found, user),
        _ => value.clone(),
    };
    let named = probe.target.stripped_type(whole.type_id)?;
    let is_string = named.is_some_and(|named| cxx::types::is_string(&named));
    let Some(sequence) = sequence_of(probe.target, whole.type_id.filter(|_| is_string), whole.unit)? else {
        return Ok(None);
    };
    Ok(Some(sequence.word(whole, POINTER).storage?.pointee(user, probe.target.arch())?))
}

/// Where that string or array starts.
pub(crate) fn sequence_storage(
    probe: &ProbeContext<'_>,
    value: Value,
    found: &Type,
    given: FetchType,
    user: bool,
) -> Outcome<Storage> {
    let is_sequence = matches!(found.kind, TypeKind::Pointer | TypeKind::Array);
    let element = bare_type(probe.target, found.target.filter(|_| is_sequence), value.unit);
    if given.length.is_none() {
        if let Some(text) = text_of_cxx_string(probe, &value, found, user)? {
            return Ok(text);
        }
        let behind = if is_sequence && found.name.is_some() || found.kind == TypeKind::Reference {
            found.target
        } else {
            value.type_id
        };
        if sequence_of(probe.target, behind, value.unit)?.is_some() {
            return mismatch(format!(
                "{} has a length and no final NUL, so no fetch reads its text; `probedex trace` shows it",
                found.spelling
            ));
        }
        if !element?.is_some_and(|element| element.kind == TypeKind::Integer && element.size == Some(1)) {
            return mismatch(format!(
                ":{given} needs a pointer to char or an array of char, and this is {}",
                found.spelling
            ));
        }
    } else if answer(element)?.is_ok_and(|element| element.is_some_and(|e| e.kind != TypeKind::Array))
        && !is_contiguous(probe, found, &value)?
    {
        return Err(Unavailable::Layout.into());
    }
    if found.kind == TypeKind::Pointer {
        return Ok(dereference(probe.context, value, found, user).storage?);
    }
    let storage = value.storage?;
    if matches!(storage.location, Location::Pieces(_)) {
        // Pieces in memory need not be adjacent.
        let asked = given.length.map(|_| given.size(probe.target.arch().word_size) as u64);
        storage.operand(asked.or(found.size).unwrap_or(1).saturating_mul(8), probe.target.arch())?;
    }
    Ok(storage)
}

pub(super) fn fetch_array(
    probe: &ProbeContext<'_>,
    value: Value,
    array: &Type,
    format: Option<Format>,
) -> Outcome<(Fetch, FetchType)> {
    let (fetch_type, arch) = (array_type(probe, &value, array, format)?, probe.target.arch());
    let storage = value.storage?;
    // Pieces in memory need not be adjacent.
    if !matches!(storage.location, Location::ComputedMemory(_)) {
        storage.operand(fetch_type.size(arch.word_size) as u64 * 8, arch)?;
    }
    Ok((fetch_memory(probe, &storage)?, fetch_type))
}

/// The type that records all of `array`, which is that of `value`.
pub(crate) fn array_type(
    probe: &ProbeContext<'_>,
    value: &Value,
    array: &Type,
    format: Option<Format>,
) -> Outcome<FetchType> {
    let element = bare_type(probe.target, array.target, value.unit)?
        .filter(|element| !is_record(element) && element.kind != TypeKind::Array);
    if let Some(element) = &element
        && (element.irregular == Some(true) || !is_contiguous(probe, array, value)?)
    {
        return Err(Unavailable::Layout.into());
    }
    let bits = element
        .as_ref()
        .and_then(|element| element.size)
        .filter(|size| matches!(size, 1 | 2 | 4 | 8))
        .map(|size| size as u8 * 8);
    let length = array.count.filter(|count| (1..=limits::ARRAY_LENGTH).contains(count));
    value.storage.as_ref().map_err(Clone::clone)?;
    let (bits, length) = bits.zip(length).ok_or(Unavailable::Aggregate)?;
    let format = format.unwrap_or(if element.is_some_and(|element| element.signed) {
        Format::Signed
    } else {
        probe.plain_format()
    });
    Ok(FetchType { element: Element::Integer(format, bits), length: Some(length as u8) })
}
