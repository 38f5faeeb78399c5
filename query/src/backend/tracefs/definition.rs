//! A line for the kernel's `dynamic_events`.

use std::fmt::{self, Display, Write};
use std::hash::Hash;

use compact_str::CompactString;
use probedex_schema::TypeId;

use super::place::Place;
use crate::spec::{Element, Fetch, FetchType, Format, Read, Source};

/// Which of the kernel's mechanisms a probe uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProbeKind {
    /// A breakpoint in the kernel or a module.
    Kprobe,
    /// A breakpoint in a program.
    Uprobe,
    /// An ftrace hook on a kernel function.
    Fprobe,
}

/// One probe of one event. It displays as the line that the kernel takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// The mechanism.
    pub kind: ProbeKind,
    /// Whether it fires when the function returns.
    pub is_return: bool,
    /// Whether it does that as a `p:` probe on one of the function's return instructions.
    pub is_on_return_instruction: bool,
    /// How many calls a kernel return probe can follow at once. `None` leaves that to the kernel.
    pub max_active: Option<u32>,
    /// The event's group.
    pub group: CompactString,
    /// The event's name.
    pub event: CompactString,
    /// Where it goes, without any `%return`.
    pub place: Place,
    /// What it records.
    pub arguments: Vec<Argument>,
}

/// One field of an event. It displays as the kernel takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument {
    /// The field's name.
    pub name: CompactString,
    /// What the user asked for, or the variable that `$params` or `$vars` found.
    pub expression: CompactString,
    /// The fetch, without its type.
    pub fetch: Fetch,
    /// The field's type.
    pub fetch_type: FetchType,
    /// The value's type in the source.
    pub source_type: Option<TypeId>,
    /// Whether it is a placeholder for a value that this site lacks.
    pub is_filler: bool,
    /// For a field of an enum's variant or an element of a slice, the filter on the event's other fields that passes
    /// the hits at which it exists. At the others it holds garbage.
    pub valid_if: Option<Box<str>>,
    /// A raw fetch is written as it was typed, and the kernel supplies the rest.
    pub(crate) writes_name: bool,
    pub(crate) writes_type: bool,
}

impl Argument {
    /// A field that has no type in the source.
    pub(crate) fn new(
        name: CompactString,
        expression: CompactString,
        fetch: Fetch,
        fetch_type: FetchType,
    ) -> Self {
        let (source_type, is_filler, valid_if) = (None, false, None);
        Self {
            name,
            expression,
            fetch,
            fetch_type,
            source_type,
            is_filler,
            valid_if,
            writes_name: true,
            writes_type: true,
        }
    }

    /// A field for the name of the current thread, which any probe can record.
    pub fn thread_name(name: &str) -> Self {
        Self::of_source(name, Source::Comm, Element::String)
    }

    /// A field for a word on the stack, or for the stack pointer, on a machine whose words have `word_size` bytes.
    pub fn stack(name: &str, word: Option<u32>, word_size: u8) -> Self {
        Self::of_source(name, Source::Stack(word), Element::Integer(Format::Unsigned, word_size * 8))
    }

    /// A field for a string behind a pointer in the current process, at an address that no process has.
    pub fn unreachable_string(name: &str) -> Self {
        let mut argument = Self::of_source(name, Source::Immediate(-1), Element::String);
        argument.fetch.reads.extend([true, false].map(|user| Read { offset: 0, user }));
        argument
    }

    /// Whether it is a string in memory, which the kernel reads for up to 4,096 bytes.
    pub fn may_be_long(&self) -> bool {
        self.fetch_type.element.is_string() && self.fetch.reads_memory()
    }

    /// Another field with the same fetch.
    pub fn retyped(&self, name: &str, fetch_type: FetchType) -> Self {
        Self { name: name.into(), fetch_type, writes_name: true, writes_type: true, ..self.clone() }
    }

    fn of_source(name: &str, source: Source, element: Element) -> Self {
        let fetch = Fetch::of(source);
        Self::new(name.into(), fetch.to_string().into(), fetch, element.into())
    }
}

impl Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.writes_name {
            f.write_str(&self.name)?;
            f.write_char('=')?;
        }
        self.fetch.fmt(f)?;
        if self.writes_type {
            f.write_char(':')?;
            self.fetch_type.fmt(f)?;
        }
        Ok(())
    }
}

impl Definition {
    /// Whether the kernel sees a return probe in it, which replaces the function's return address.
    pub fn is_return_probe(&self) -> bool {
        self.is_return && !self.is_on_return_instruction
    }
}

impl Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (command, suffix) = match (self.kind, self.is_return_probe()) {
            (ProbeKind::Fprobe, is_return) => ('f', if is_return { "%return" } else { "" }),
            (_, true) => ('r', ""),
            (_, false) => ('p', ""),
        };
        f.write_char(command)?;
        if let Some(calls) = self.max_active {
            write!(f, "{calls}")?;
        }
        [":", &self.group, "/", &self.event, " "].into_iter().try_for_each(|part| f.write_str(part))?;
        self.place.fmt(f)?;
        f.write_str(suffix)?;
        for argument in &self.arguments {
            f.write_char(' ')?;
            argument.fmt(f)?;
        }
        Ok(())
    }
}
