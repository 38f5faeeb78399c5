//! Where a probe is, in the terms that the kernel uses.

use std::fmt::{self, Display, Write};
use std::hash::Hash;
use std::sync::Arc;

use compact_str::CompactString;
use probedex_schema::FileOffset;

use crate::spec::{TextLength, write_offset};

/// The place in a definition. It displays as the kernel takes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// `[MODULE:]SYMBOL+OFFSET`, for a kprobe.
    Kernel {
        /// The module, unless it is in the vmlinux.
        module: Option<CompactString>,
        /// A symbol that the kernel can look up.
        symbol: CompactString,
        /// The bytes from that symbol.
        offset: i64,
    },
    /// The name of a function, for an fprobe.
    Function(CompactString),
    /// `PATH:OFFSET[(SEMAPHORE)]`, for a uprobe.
    Program {
        /// The program or library.
        path: Arc<str>,
        /// Where the instruction is in that file.
        offset: FileOffset,
        /// Where the counter of an SDT marker is.
        semaphore: Option<FileOffset>,
    },
}

impl Place {
    /// The bytes of its text.
    pub(super) fn text_length(&self) -> usize {
        TextLength::of(|out| self.write_to(out))
    }

    fn write_to(&self, out: &mut impl Write) -> fmt::Result {
        match self {
            Self::Kernel { module, symbol, offset } => {
                if let Some(module) = module {
                    out.write_str(module)?;
                    out.write_char(':')?;
                }
                out.write_str(symbol)?;
                write_offset(out, "", *offset)
            }
            Self::Function(name) => out.write_str(name),
            Self::Program { path, offset, semaphore } => {
                write!(out, "{path}:{:#x}", offset.0)?;
                semaphore.map_or(Ok(()), |semaphore| write!(out, "({:#x})", semaphore.0))
            }
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_to(f)
    }
}
