//! The `format` files that a kernel will give to events, worked out from its own types.

use std::fmt::{self, Display};

use foldhash::HashSet;
use probedex_schema::{Arch, Feature, Index, Member};

use super::definition::{Definition, ProbeKind};
use crate::error::{Error, Result};
use crate::spec::{Element, FetchType, Format};

/// The `format` file of one event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventFormat {
    /// The event's group, which tracefs calls its system.
    pub group: String,
    /// The event's name.
    pub event: String,
    /// The text of the file.
    pub text: String,
}

/// What a reader has to know of a kernel's ring buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RingBuffer {
    /// Whether the most significant byte comes first.
    pub big_endian: bool,
    /// The bytes of a `long`.
    pub word_size: u8,
    /// The bytes of a page, with its header.
    pub page_size: u32,
    /// The text of `events/header_page`.
    pub header_page: String,
    /// The text of `events/header_event`.
    pub header_event: String,
}

/// How one kernel lays out the records of probes.
pub struct RecordLayout<'a> {
    kernel: &'a Index,
    word_size: u8,
    /// The lines of the fields that every record starts with.
    common: String,
    /// Kernels whose fields have a `len` leave it unset for probes, and print `NAME[]`.
    hides_lengths: bool,
}

struct Field<'a> {
    declaration: &'a str,
    offset: usize,
    size: usize,
    signed: bool,
}

impl Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { declaration, offset, size, signed } = *self;
        writeln!(f, "\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{};", u8::from(signed))
    }
}

const NO_TYPES: Error = Error::Unsupported(
    "the index lacks the kernel's types for such events, so their format cannot be predicted; it takes a vmlinux with DWARF and with that kind of probe",
);

fn members_of(kernel: &Index, name: &str) -> Result<Vec<Member>> {
    let found = kernel.types_named(name)?.into_iter().find(|found| !found.declared).ok_or(NO_TYPES)?;
    Ok(kernel.members(found.id)?)
}

fn byte_offset(member: &Member) -> Result<usize> {
    member.bit_offset.and_then(|bits| usize::try_from(bits / 8).ok()).ok_or(NO_TYPES)
}

impl<'a> RecordLayout<'a> {
    /// Reads the layout from the index of a vmlinux.
    pub fn of(kernel: &'a Index) -> Result<Self> {
        let mut common = String::new();
        for member in members_of(kernel, "trace_entry")? {
            let found = kernel.type_(member.type_id.ok_or(NO_TYPES)?)?;
            // GCC and the kernel's source put the same words in another order.
            let type_name = found.spelling.replace("short unsigned int", "unsigned short");
            let declaration = &format!("{type_name} common_{}", member.name.as_ref().ok_or(NO_TYPES)?);
            let size = found.size.ok_or(NO_TYPES)? as usize;
            common +=
                &Field { declaration, offset: byte_offset(&member)?, size, signed: found.signed }.to_string();
        }
        let hides_lengths = members_of(kernel, "ftrace_event_field")?
            .iter()
            .any(|member| member.name.as_deref() == Some("len"));
        Ok(Self { kernel, word_size: kernel.image().arch.facts().word_size, common, hides_lengths })
    }

    /// The format of each event of `definitions`, in their order. The kernel picks an event's ID when
    /// it is added, so these count from 1.
    pub fn formats<'d>(
        &self,
        definitions: impl IntoIterator<Item = &'d Definition>,
    ) -> Result<Vec<EventFormat>> {
        let mut seen = HashSet::default();
        let firsts =
            definitions.into_iter().filter(|definition| seen.insert((&definition.group, &definition.event)));
        let predict = |(definition, id): (&Definition, usize)| {
            let (group, event) = (definition.group.to_string(), definition.event.to_string());
            Ok(EventFormat { group, event, text: self.text(definition, id)? })
        };
        firsts.zip(1..).map(predict).collect()
    }

    fn text(&self, definition: &Definition, id: usize) -> Result<String> {
        let head = match (definition.kind, definition.is_return) {
            (ProbeKind::Kprobe, false) => "kprobe_trace_entry_head",
            (ProbeKind::Kprobe, true) => "kretprobe_trace_entry_head",
            (ProbeKind::Fprobe, false) => "fentry_trace_entry_head",
            (ProbeKind::Fprobe, true) => "fexit_trace_entry_head",
            (ProbeKind::Uprobe, _) => "uprobe_trace_entry_head",
        };
        let (addresses, start): (&[&str], _) = if definition.is_return_probe() {
            (&["__probe_func", "__probe_ret_ip"], "(%lx <- %lx)")
        } else {
            (&["__probe_ip"], "(%lx)")
        };
        // The addresses follow the common fields, and the arguments follow them with no padding.
        let mut offset = byte_offset(members_of(self.kernel, head)?.get(1).ok_or(NO_TYPES)?)?;
        let (mut fields, mut template, mut values) = (String::new(), start.to_owned(), String::new());
        let mut add_field = |declaration: &str, size: usize, signed: bool| {
            fields += &Field { declaration, offset, size, signed }.to_string();
            offset += size;
        };
        for name in addresses {
            add_field(&format!("unsigned long {name}"), self.word_size.into(), false);
            values += &format!(", REC->{name}");
        }
        for argument in &definition.arguments {
            let (name, FetchType { element, length }) = (&argument.name, argument.fetch_type);
            let signed = element.is_text() || matches!(element, Element::Integer(Format::Signed, _));
            let size = argument.fetch_type.size(self.word_size);
            add_field(&self.declaration(name, argument.fetch_type, signed), size, signed);

            let parts = length.map_or(vec![name.to_string()], |length| {
                (0..length).map(|position| format!("{name}[{position}]")).collect()
            });
            let conversions = vec![conversion(element); parts.len()].join(",");
            template += &match length {
                None => format!(" {name}={conversions}"),
                Some(_) => format!(" {name}={{{conversions}}}"),
            };
            values.extend(parts.iter().map(|part| {
                if element.is_text() { format!(", __get_str({part})") } else { format!(", REC->{part}") }
            }));
        }
        let (event, common) = (&definition.event, &self.common);
        Ok(format!(
            "name: {event}\nID: {id}\nformat:\n{common}\n{fields}\nprint fmt: \"{template}\"{values}\n"
        ))
    }

    fn declaration(&self, name: &str, FetchType { element, length }: FetchType, signed: bool) -> String {
        let dimension = length.map(|length| format!("[{length}]")).unwrap_or_default();
        if element.is_text() {
            return format!("__data_loc char[]{dimension} {name}");
        }
        let dimension = if self.hides_lengths && length.is_some() { "[]" } else { &dimension };
        format!("{}{} {name}{dimension}", if signed { 's' } else { 'u' }, 8 * element.size(self.word_size))
    }

    /// The kernel's ring buffer, with pages of their default size.
    pub fn ring_buffer(&self) -> Result<RingBuffer> {
        let (arch, word) = (self.kernel.image().arch, usize::from(self.word_size));
        let page_size = match arch {
            // These choose their page size in the configuration.
            Arch::Arm64 | Arch::Ppc64le => {
                let symbols = self.kernel.symbols_named("empty_zero_page")?;
                let size = symbols.first().and_then(|symbol| u32::try_from(symbol.size).ok());
                size.filter(|&size| size >= 4096).ok_or(Error::Unsupported(
                    "the index does not show the kernel's page size; read the formats from its tracefs, or from a copy",
                ))?
            }
            _ => 4096,
        };
        let signed_char = self.kernel.types_named("char")?.first().ok_or(NO_TYPES)?.signed;
        let fields = [
            Field { declaration: " u64 timestamp", offset: 0, size: 8, signed: false },
            Field { declaration: " local_t commit", offset: 8, size: word, signed: true },
            if self.kernel.image().features.has(Feature::CharOverwriteField) {
                Field { declaration: " char overwrite", offset: 8, size: 1, signed: signed_char }
            } else {
                Field { declaration: " int overwrite", offset: 8, size: 1, signed: true }
            },
            Field {
                declaration: " char data",
                offset: 8 + word,
                size: page_size as usize - 8 - word,
                signed: signed_char,
            },
        ];
        Ok(RingBuffer {
            big_endian: arch.facts().big_endian,
            word_size: self.word_size,
            page_size,
            header_page: fields.iter().map(Field::to_string).collect(),
            header_event: HEADER_EVENT.into(),
        })
    }
}

/// The header of a record, which no configuration changes.
const HEADER_EVENT: &str = "\
# compressed entry header
\ttype_len    :    5 bits
\ttime_delta  :   27 bits
\tarray       :   32 bits

\tpadding     : type == 29
\ttime_extend : type == 30
\ttime_stamp : type == 31
\tdata max type_len  == 28
";

fn conversion(element: Element) -> &'static str {
    match element {
        Element::Integer(Format::Unsigned, 64) | Element::Bitfield { container: 64, .. } => "%Lu",
        Element::Integer(Format::Unsigned, _) | Element::Bitfield { .. } => "%u",
        Element::Integer(Format::Signed, 64) => "%Ld",
        Element::Integer(Format::Signed, _) => "%d",
        Element::Integer(Format::Hex, 64) => "0x%Lx",
        Element::Integer(Format::Hex, _) => "0x%x",
        Element::Char => "'%c'",
        Element::Symbol => "%pS",
        Element::String
        | Element::UserString
        | Element::SymbolString
        | Element::DentryName
        | Element::FileName => r#"\"%s\""#,
    }
}
