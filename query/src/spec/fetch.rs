//! The kernel's fetch arguments and their types.

use std::fmt::{self, Display, Write};

use compact_str::CompactString;
use smallvec::SmallVec;

/// How the kernel gets an argument's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fetch {
    pub(crate) source: Source,
    /// Innermost first.
    pub(crate) reads: SmallVec<[Read; 1]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    /// With its `%`.
    Register(CompactString),
    /// The stack pointer, or a word on the stack.
    Stack(Option<u32>),
    /// Counted from 1.
    Argument(u32),
    ReturnValue,
    Comm,
    Immediate(i128),
    Text(CompactString),
    /// These three read memory themselves.
    Address(u64),
    Symbol(CompactString, i64),
    FileOffset(i64),
}

/// `+OFFSET(…)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Read {
    pub(crate) offset: i64,
    pub(crate) user: bool,
}

/// How an integer is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// In decimal, without a sign.
    Unsigned,
    /// In decimal, with a sign.
    Signed,
    /// In hex.
    Hex,
}

/// A type of argument, apart from any array length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// An integer of 8, 16, 32 or 64 bits.
    Integer(Format, u8),
    /// An unsigned run of bits.
    Bitfield {
        /// How many.
        width: u8,
        /// The lowest, counted from the container's low bit.
        offset: u8,
        /// The bits that are read: 8, 16, 32 or 64.
        container: u8,
    },
    /// `char`.
    Char,
    /// `string`.
    String,
    /// `ustring`.
    UserString,
    /// `symbol`.
    Symbol,
    /// `symstr`.
    SymbolString,
    /// `%pd`, which the kernel turns into a `string`.
    DentryName,
    /// `%pD`, which the kernel turns into a `string`.
    FileName,
}

/// The type of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FetchType {
    /// The type, or that of each element.
    pub element: Element,
    /// An array's length.
    pub length: Option<u8>,
}

impl Fetch {
    pub(crate) fn of(source: Source) -> Self {
        Self { source, reads: SmallVec::new() }
    }

    /// Whether its last step reads memory, as a string or an array needs.
    pub(crate) fn reads_memory(&self) -> bool {
        !self.reads.is_empty()
            || matches!(self.source, Source::Address(_) | Source::Symbol(..) | Source::FileOffset(_))
    }

    /// The type that the kernel gives the argument when the definition names none.
    pub(crate) fn default_type(&self, word_size: u8) -> FetchType {
        let is_text = matches!(self.source, Source::Comm | Source::Text(_));
        if is_text { Element::String } else { Element::Integer(Format::Hex, word_size * 8) }.into()
    }
}

impl Element {
    /// Whether the record holds it as text after its fixed part.
    pub fn is_text(self) -> bool {
        matches!(
            self,
            Self::String | Self::UserString | Self::SymbolString | Self::DentryName | Self::FileName
        )
    }

    /// Its bytes in the fixed part of a record, on a kernel whose words have `word_size`.
    pub fn size(self, word_size: u8) -> usize {
        match self {
            Self::Integer(_, bits) | Self::Bitfield { container: bits, .. } => usize::from(bits / 8),
            Self::Char => 1,
            Self::Symbol => word_size.into(),
            _ => 4,
        }
    }
}

impl FetchType {
    /// Its bytes in the fixed part of a record, on a kernel whose words have `word_size`.
    pub fn size(self, word_size: u8) -> usize {
        self.element.size(word_size) * usize::from(self.length.unwrap_or(1))
    }

    /// What the kernel compares when probes share an event.
    pub(crate) fn as_field(self) -> Self {
        match self.element {
            Element::Bitfield { container, .. } => {
                Self { element: Element::Integer(Format::Unsigned, container), ..self }
            }
            _ => self,
        }
    }
}

impl From<Element> for FetchType {
    fn from(element: Element) -> Self {
        Self { element, length: None }
    }
}

/// Writes a number with its sign, even a `+`.
pub(crate) fn write_offset(out: &mut impl Write, infix: &str, offset: i64) -> fmt::Result {
    out.write_char(if offset < 0 { '-' } else { '+' })?;
    out.write_str(infix)?;
    out.write_str(itoa::Buffer::new().format(offset.unsigned_abs()))
}

impl Display for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for read in self.reads.iter().rev() {
            write_offset(f, if read.user { "u" } else { "" }, read.offset)?;
            f.write_char('(')?;
        }
        match &self.source {
            Source::Register(name) => f.write_str(name)?,
            Source::Stack(None) => f.write_str("$stack")?,
            Source::Stack(Some(word)) => write!(f, "$stack{word}")?,
            Source::Argument(number) => write!(f, "$arg{number}")?,
            Source::ReturnValue => f.write_str("$retval")?,
            Source::Comm => f.write_str("$comm")?,
            Source::Immediate(number) => write!(f, "\\{}", itoa::Buffer::new().format(*number))?,
            Source::Text(text) => write!(f, "\\\"{text}\"")?,
            Source::Address(address) => write!(f, "@{address:#x}")?,
            Source::Symbol(name, offset) => write!(f, "@{name}{offset:+}")?,
            Source::FileOffset(offset) if *offset < 0 => write!(f, "@+{offset}")?,
            Source::FileOffset(offset) => write!(f, "@+{offset:#x}")?,
        }
        self.reads.iter().try_for_each(|_| f.write_char(')'))
    }
}

impl Display for FetchType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            Element::Integer(format, bits) => {
                f.write_char(match format {
                    Format::Unsigned => 'u',
                    Format::Signed => 's',
                    Format::Hex => 'x',
                })?;
                f.write_str(itoa::Buffer::new().format(bits))?;
            }
            Element::Bitfield { width, offset, container } => write!(f, "b{width}@{offset}/{container}")?,
            Element::Char => f.write_str("char")?,
            Element::String => f.write_str("string")?,
            Element::UserString => f.write_str("ustring")?,
            Element::Symbol => f.write_str("symbol")?,
            Element::SymbolString => f.write_str("symstr")?,
            Element::DentryName => f.write_str("%pd")?,
            Element::FileName => f.write_str("%pD")?,
        }
        self.length.map_or(Ok(()), |length| write!(f, "[{length}]"))
    }
}
