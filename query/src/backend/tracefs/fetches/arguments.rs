//! The arguments of one definition: each value of the plan as a named fetch, or as an omission.

use compact_str::{CompactString, format_compact};

use super::check::{check_fetch, check_raw, check_subscripts};
use super::operands::fetch_integer;
use super::probe_context::ProbeContext;
use super::program_data::without_file_offset;
use super::room::Room;
use super::typed::fetch_typed;
use crate::backend::tracefs::definition::Argument;
use crate::backend::tracefs::names::argument_name;
use crate::backend::tracefs::obstacles::survives_move;
use crate::error::Result;
use crate::plan::{NamedValue, Reading, ValueName};
use crate::reason::Unavailable;
use crate::spec::{Element, Fetch, FetchType, Format, Source, Span, Spec};
use crate::values::{Outcome, Stop};

/// An argument that a site leaves out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Omission {
    /// What the user asked for, or the variable that `$params` or `$vars` found.
    pub expression: CompactString,
    /// Why it is left out.
    pub reason: Unavailable,
    /// Its place among the spec's arguments.
    pub(crate) position: Option<usize>,
    /// The step of the path that failed.
    pub(crate) span: Option<Span>,
}

/// The arguments of one site.
pub(crate) struct Arguments {
    pub(crate) list: Vec<Argument>,
    pub(crate) omitted: Vec<Omission>,
    room: Room,
}

impl Arguments {
    /// Lowers the `values` of one site. `place_length` is how much of the line the place takes.
    pub(crate) fn lower<'v>(
        probe: &ProbeContext<'_>,
        spec: &Spec,
        values: impl ExactSizeIterator<Item = NamedValue<'v>>,
        place_length: usize,
    ) -> Result<Self> {
        let room = Room::new(place_length, probe.target.arch().word_size);
        let mut arguments = Self { list: Vec::with_capacity(values.len()), omitted: Vec::new(), room };
        for NamedValue { name, expression, position, reading, failed_step, subscripts } in values {
            let added = check_subscripts(&subscripts).and_then(|()| {
                let reading = reading.map_err(|reason| Stop::Unavailable(reason, failed_step))?;
                arguments.add(probe, spec, name, &expression, reading)
            });
            match added {
                Ok(()) => {}
                Err(Stop::Failed(error)) => return Err(*error),
                Err(Stop::Unavailable(reason, span)) => {
                    let reason = probe.context.reason_at_shared_code(reason);
                    arguments.omitted.push(Omission { expression, reason, position, span });
                }
            }
        }
        Ok(arguments)
    }

    fn add(
        &mut self,
        probe: &ProbeContext<'_>,
        spec: &Spec,
        name: ValueName,
        expression: &str,
        reading: Reading<'_>,
    ) -> Outcome<()> {
        let (source_type, raw_type) = match &reading {
            Reading::Typed(typed) => (typed.source_type, None),
            Reading::Raw(_, given) => (None, Some(*given)),
            _ => (None, None),
        };
        let (fetch, fetch_type) = lower_reading(probe, reading)?;
        let number = self.list.len() + 1;
        let numbered = || format_compact!("arg{number}");
        let (mut name, is_given) = match name {
            ValueName::Given(name) => (name, true),
            ValueName::Derived(name) => (name, false),
            ValueName::Numbered => (numbered(), false),
        };
        if !is_given {
            // `count $params` asks for `count` twice.
            let is_repeat = |other: &Argument| {
                other.name == name
                    && other.fetch_type == fetch_type
                    && other.fetch.to_string() == fetch.to_string()
            };
            if self.list.iter().any(is_repeat) {
                return Ok(());
            }
            name = argument_name(&name, |name| {
                self.list.iter().any(|other| other.name == name)
                    || spec.arguments.iter().any(|other| other.name.as_deref() == Some(name))
            });
        }
        self.room = self.room.after(&name, &fetch, fetch_type)?;
        // The kernel numbers an unnamed raw fetch itself. But with BTF it would give a bare `$argN` the
        // parameter's name and type.
        let is_bare_argument = matches!(fetch.source, Source::Argument(_)) && fetch.reads.is_empty();
        let writes_name = raw_type.is_none() || is_given || is_bare_argument || name != numbered();
        let writes_type = raw_type.is_none_or(|given| given.is_some());
        let expression = expression.into();
        self.list.push(Argument {
            name,
            expression,
            fetch,
            fetch_type,
            source_type,
            is_filler: false,
            writes_name,
            writes_type,
        });
        Ok(())
    }
}

/// The fetch of `reading` and its type, if the kernel takes them and they give the true value.
pub(crate) fn lower_reading(probe: &ProbeContext<'_>, reading: Reading<'_>) -> Outcome<(Fetch, FetchType)> {
    let arch = probe.target.arch();
    let word = |format| Element::Integer(format, arch.word_size * 8).into();
    let (mut fetch, fetch_type) = match reading {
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
    // Only a return probe has `$retval`, so a probe on a return instruction names the register itself.
    if fetch.source == Source::ReturnValue && !probe.is_return_probe() {
        let mut named = Fetch::of(Source::Register(arch.result_register.into()));
        named.reads = fetch.reads;
        fetch = named;
    }
    if !survives_move(probe.target, probe.site, &fetch)? {
        return Err(Unavailable::Moved.into());
    }
    check_fetch(probe, &fetch, fetch_type)?;
    Ok((fetch, fetch_type))
}
