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
    /// Reads a place as the kernel lists it in `dynamic_events`, whoever added the probe. The kernel pads a
    /// file offset with zeros, and leaves out an offset of 0.
    pub fn from_listing(text: &str, is_uprobe: bool) -> Option<Self> {
        if is_uprobe {
            let hex = |digits| u64::from_str_radix(digits, 16).ok().map(FileOffset);
            let (path, rest) = text.rsplit_once(":0x")?;
            let (offset, semaphore) = rest.split_once('(').unwrap_or((rest, ""));
            let semaphore = semaphore.strip_prefix("0x").and_then(|digits| hex(digits.trim_end_matches(')')));
            return Some(Self::Program { path: path.into(), offset: hex(offset)?, semaphore });
        }
        let (module, rest) =
            text.split_once(':').map_or((None, text), |(module, rest)| (Some(module.into()), rest));
        let (symbol, offset) = rest.split_once('+').unwrap_or((rest, "0"));
        Some(Self::Kernel { module, symbol: symbol.into(), offset: offset.parse::<u64>().ok()? as i64 })
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_place_is_written_back_in_the_form_that_the_kernel_takes() {
        for (listed, is_uprobe, expected) in [
            ("vfs_read", false, "vfs_read+0"),
            ("veth:veth_xmit+12", false, "veth:veth_xmit+12"),
            ("/bin/a:b:0x0000000000001130", true, "/bin/a:b:0x1130"),
            ("/bin/sh:0x0000000000001130(0x4010)", true, "/bin/sh:0x1130(0x4010)"),
        ] {
            let place = Place::from_listing(listed, is_uprobe).unwrap();
            assert_eq!((place.to_string().as_str(), place.text_length()), (expected, expected.len()));
        }
    }
}
