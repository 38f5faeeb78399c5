//! From one value of a plan to the one fetch that reads it.

use super::check::{check_fetch, check_raw};
use super::operands::fetch_integer;
use super::probe_context::ProbeContext;
use super::program_data::without_file_offset;
use super::typed::fetch_typed;
use crate::backend::tracefs::obstacles::survives_move;
use crate::plan::Reading;
use crate::reason::Unavailable;
use crate::spec::{Element, Fetch, FetchType, Format, Source};
use crate::values::Outcome;

/// The fetch of `reading` and its type, if the kernel takes them and they give the true value.
pub(crate) fn lower_reading(probe: &ProbeContext<'_>, reading: Reading<'_>) -> Outcome<(Fetch, FetchType)> {
    let arch = probe.target.arch();
    let word = |format| Element::Integer(format, arch.word_size * 8).into();
    let (fetch, fetch_type) = match reading {
        Reading::Typed(typed) => fetch_typed(probe, typed)?,
        Reading::ResultRegister(given) => {
            (Fetch::of(Source::ReturnValue), given.unwrap_or_else(|| word(probe.plain_format())))
        }
        Reading::MarkerArgument { storage, bits, signed } => {
            let format = if signed { Format::Signed } else { Format::Unsigned };
            let (fetch, element) = fetch_integer(probe, &storage, bits, format)?;
            (fetch, element.into())
        }
        Reading::Raw(fetch, given) => {
            check_raw(probe, fetch)?;
            let is_text = matches!(fetch.source, Source::Comm | Source::Text(_));
            let kernels_default = if is_text { Element::String.into() } else { word(Format::Hex) };
            (without_file_offset(probe, fetch)?, given.unwrap_or(kernels_default))
        }
    };
    finish_fetch(probe, fetch, fetch_type)
}

/// `fetch` as this probe has to write it, if the kernel takes it and it gives the true value.
pub(super) fn finish_fetch(
    probe: &ProbeContext<'_>,
    mut fetch: Fetch,
    fetch_type: FetchType,
) -> Outcome<(Fetch, FetchType)> {
    // Only a return probe has `$retval`, so a probe on a return instruction names the register itself.
    if fetch.source == Source::ReturnValue && !probe.is_return_probe() {
        let mut named = Fetch::of(Source::Register(probe.target.arch().result_register.into()));
        named.reads = fetch.reads;
        fetch = named;
    }
    if !survives_move(probe.target, probe.site, &fetch)? {
        return Err(Unavailable::Moved.into());
    }
    check_fetch(probe, &fetch, fetch_type)?;
    Ok((fetch, fetch_type))
}
