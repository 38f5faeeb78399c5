//! The kernel's syntax for a fetch and for its type. A spec can hold both, and a definition is made of them.

use std::fmt::{self, Display, Write};
use std::hash::Hash;
use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

/// How the kernel gets an argument's value. `+8(+0(%di))` has the source `%di`, and reads at 0 and then at 8.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fetch {
    /// What it starts from.
    pub(crate) source: Source,
    /// Innermost first.
    pub(crate) reads: SmallVec<[Read; 1]>,
    /// Its text, where that has to be written in a certain way. A user's `+0x10(%di)` stays in hex.
    spelling: Option<Arc<str>>,
}

/// What a [`Fetch`] starts from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A register, named with its `%`.
    Register(CompactString),
    /// `$stack`, the stack pointer, or `$stackN`, a word on the stack.
    Stack(Option<u32>),
    /// `$argN`, counted from 1.
    Argument(u32),
    /// `$retval`.
    ReturnValue,
    /// `$comm`, the name of the current task.
    Comm,
    /// `$current`, the address of the current task.
    CurrentTask,
    /// `this_cpu_ptr(FETCH)`, the address of this CPU's copy of what a per-CPU pointer points to. A bare
    /// `@SYMBOL` in it stands for the symbol's address, and not for the memory there.
    PerCpu(Box<Fetch>),
    /// `\NUMBER`.
    Immediate(i128),
    /// `\"TEXT"`.
    Text(CompactString),
    /// `@ADDRESS`, the memory there.
    Address(u64),
    /// `@SYMBOL+OFFSET`, the memory there.
    Symbol(CompactString, i64),
    /// `@+OFFSET`, the memory at that offset in a program's file.
    FileOffset(i64),
}

/// `+OFFSET(…)`: a read of memory, at the result so far plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    /// The offset.
    pub offset: i64,
    /// Whether it is `+uOFFSET(…)`, which reads the memory of the current process.
    pub user: bool,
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
        Self { source, reads: SmallVec::new(), spelling: None }
    }

    /// The same fetch, which displays as `text`.
    pub(crate) fn spelled(self, text: &str) -> Self {
        Self { spelling: Some(text.into()), ..self }
    }

    /// What it starts from.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The reads of memory that follow, the innermost first.
    pub fn reads(&self) -> &[Read] {
        &self.reads
    }

    /// The bytes of its text.
    pub(crate) fn text_length(&self) -> usize {
        TextLength::of(|out| self.write_to(out))
    }

    fn write_to(&self, f: &mut impl Write) -> fmt::Result {
        if let Some(text) = &self.spelling {
            return f.write_str(text);
        }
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
            Source::CurrentTask => f.write_str("$current")?,
            Source::PerCpu(pointer) => write!(f, "this_cpu_ptr({pointer})")?,
            Source::Immediate(number) => write!(f, "\\{}", itoa::Buffer::new().format(*number))?,
            Source::Text(text) => write!(f, "\\\"{text}\"")?,
            Source::Address(address) => write!(f, "@{address:#x}")?,
            Source::Symbol(name, offset) => write!(f, "@{name}{offset:+}")?,
            Source::FileOffset(offset) if *offset < 0 => write!(f, "@+{offset}")?,
            Source::FileOffset(offset) => write!(f, "@+{offset:#x}")?,
        }
        self.reads.iter().try_for_each(|_| f.write_char(')'))
    }

    /// Whether its last step reads memory, as a string or an array needs.
    pub(crate) fn reads_memory(&self) -> bool {
        !self.reads.is_empty()
            || matches!(self.source, Source::Address(_) | Source::Symbol(..) | Source::FileOffset(_))
    }
}

impl Format {
    /// The letter that starts a type of this format.
    pub(crate) fn letter(self) -> char {
        match self {
            Self::Unsigned => 'u',
            Self::Signed => 's',
            Self::Hex => 'x',
        }
    }
}

impl Element {
    /// Whether the record holds it as text after its fixed part.
    pub fn is_text(self) -> bool {
        self.is_string() || matches!(self, Self::SymbolString | Self::DentryName | Self::FileName)
    }

    /// Whether it is text that is copied as it is, and not made from an address.
    pub fn is_string(self) -> bool {
        matches!(self, Self::String | Self::UserString)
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

/// Counts the bytes of a text without making it.
pub(crate) struct TextLength(usize);

impl TextLength {
    pub(crate) fn of(write: impl FnOnce(&mut Self) -> fmt::Result) -> usize {
        let mut length = Self(0);
        // Counting cannot fail.
        let _ = write(&mut length);
        length.0
    }
}

impl Write for TextLength {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text.len();
        Ok(())
    }
}

impl Display for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_to(f)
    }
}

impl Display for FetchType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            Element::Integer(format, bits) => {
                f.write_char(format.letter())?;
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
