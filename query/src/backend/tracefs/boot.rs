//! Definitions in the two forms that a kernel reads at boot. Resolve them with `Options::at_boot`.

use foldhash::HashMap;
use probedex_schema::{Feature, Index};

use super::definition::{Definition, ProbeKind};

/// The only group that a bootconfig can add kprobes to.
const BOOTCONFIG_GROUP: &str = "kprobes";
/// The kernel turns each value of a bootconfig into a definition, in buffers of these sizes.
const BOOTCONFIG_LINE: usize = 254;
const BOOTCONFIG_NAME: usize = 53;
/// The bytes of a whole bootconfig, which ends in a NUL.
const BOOTCONFIG_SIZE: usize = 32766;

/// Why definitions cannot be given to a kernel at boot.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum BootError {
    #[error(transparent)]
    Index(#[from] probedex_schema::Error),
    #[error("only kprobes can be set at boot")]
    NotKprobe,
    #[error("this kernel has no kprobe_event= parameter; it came with Linux 5.3")]
    NoParameter,
    #[error("this kernel takes no return probes in a bootconfig")]
    NoReturnSuffix,
    #[error("{form} cannot hold {what}, as in {text}")]
    Character { form: &'static str, what: &'static str, text: String },
    #[error(
        "the parameter takes {size} bytes, and the kernel reads {limit}; ask for fewer sites or arguments"
    )]
    ParameterTooLong { size: usize, limit: usize },
    #[error("{what} takes {size} bytes, and the kernel reads {limit}; {advice}")]
    TooLong { what: String, size: usize, limit: usize, advice: &'static str },
    #[error("a bootconfig puts every event in the group kprobes, so {0} cannot be had")]
    Group(String),
}

fn fits(what: &str, size: usize, limit: usize, advice: &'static str) -> Result<(), BootError> {
    if size <= limit { Ok(()) } else { Err(BootError::TooLong { what: what.into(), size, limit, advice }) }
}

/// The bytes that `kernel` reads of its command line, all parameters together.
pub fn command_line_room(kernel: &Index) -> Result<usize, BootError> {
    // The parameter is copied to a buffer that is as large as the command line.
    let symbols = kernel.symbols_named("kprobe_boot_events_buf")?;
    symbols.first().and_then(|buffer| (buffer.size as usize).checked_sub(1)).ok_or(BootError::NoParameter)
}

/// The `kprobe_event=` parameter that adds and enables `definitions`, in at most `room` bytes.
pub fn command_line<'d>(
    definitions: impl IntoIterator<Item = &'d Definition>,
    room: usize,
) -> Result<String, BootError> {
    let mut lines = Vec::new();
    for definition in definitions {
        if definition.kind != ProbeKind::Kprobe {
            return Err(BootError::NotKprobe);
        }
        let text = definition.to_string();
        // The kernel has no escapes here, and a quote that stays open swallows the later parameters.
        if text.contains([',', ';']) || text.matches('"').count() % 2 == 1 {
            let what = "a comma, a semicolon or an unpaired quote";
            return Err(BootError::Character { form: "kprobe_event=", what, text });
        }
        lines.push(text.replace(' ', ","));
    }
    let parameter = format!("kprobe_event={}", lines.join(";"));
    if parameter.len() > room {
        return Err(BootError::ParameterTooLong { size: parameter.len(), limit: room });
    }
    Ok(parameter)
}

/// The lines of a bootconfig that add `definitions` to `kernel`, one for each event.
pub fn bootconfig<'d>(
    definitions: impl IntoIterator<Item = &'d Definition>,
    kernel: &Index,
) -> Result<String, BootError> {
    let (mut numbers, mut events) = (HashMap::default(), Vec::<(&Definition, Vec<String>)>::new());
    for definition in definitions {
        let number = *numbers.entry(&definition.event).or_insert(events.len());
        if number == events.len() {
            events.push((definition, Vec::new()));
        }
        let (first, values) = &mut events[number];
        if first.group != definition.group || !["probe", BOOTCONFIG_GROUP].contains(&&*definition.group) {
            return Err(BootError::Group(format!("{}:{}", definition.group, definition.event)));
        } else if definition.is_return && !kernel.image().features.has(Feature::ReturnSuffix) {
            return Err(BootError::NoReturnSuffix);
        }
        values.push(quoted_value(definition)?);
    }
    let line = |(first, values): &(&Definition, Vec<String>)| {
        format!("ftrace.event.{BOOTCONFIG_GROUP}.{}.probes = {}\n", first.event, values.join(", "))
    };
    let text: String = events.iter().map(line).collect();
    fits("the bootconfig", text.len(), BOOTCONFIG_SIZE, "ask for fewer sites or arguments")?;
    Ok(text)
}

fn quoted_value(definition: &Definition) -> Result<String, BootError> {
    let Definition { kind, is_return, event, place, arguments, .. } = definition;
    if *kind != ProbeKind::Kprobe {
        return Err(BootError::NotKprobe);
    }
    let mut text = format!("{place}{}", if *is_return { "%return" } else { "" });
    text.extend(arguments.iter().map(|argument| format!(" {argument}")));
    let (name, line) = (format!("the name {event}"), format!("p:{BOOTCONFIG_GROUP}/{event} {text}"));
    fits(&name, event.len(), BOOTCONFIG_NAME, "give a shorter one with EVENT=")?;
    fits(&format!("a probe of {event}"), line.len(), BOOTCONFIG_LINE, "ask for fewer arguments")?;
    match ['\'', '"'].into_iter().find(|&quote| !text.contains(quote)).filter(|_| text.is_ascii()) {
        Some(quote) => Ok(format!("{quote}{text}{quote}")),
        None => {
            let what = "both kinds of quote, or anything but ASCII";
            Err(BootError::Character { form: "a bootconfig", what, text })
        }
    }
}
