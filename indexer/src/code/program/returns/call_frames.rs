//! What a program's `.eh_frame` says of where each function's return address is.

use probedex_schema::{Address, AddressRange, Arch};

use crate::error::Result;
use crate::input::call_frames::{FrameEntry, FrameTable, Row};
use crate::input::elf::Elf;
use crate::input::space::Space;

pub(super) struct CallFrames<'a> {
    table: FrameTable<'a>,
    /// In address order.
    entries: Vec<FrameEntry>,
}

/// Whether the stack is as the call left it.
pub(super) fn is_frameless(row: &Row, arch: Arch) -> bool {
    let facts = arch.facts();
    // An x86 call pushes the return address, and an arm64 call pushes nothing.
    row.cfa == Some((facts.stack_pointer, facts.first_stack_argument))
}

/// The row of `rows`, which are in address order, that holds `address`.
pub(super) fn row_at(rows: &[Row], address: Address) -> Option<&Row> {
    rows.get(rows.partition_point(|row| row.range.end <= address)).filter(|row| row.range.contains(address))
}

impl<'a> CallFrames<'a> {
    /// Only x86 and arm64 get any rows. Elsewhere LLVM describes no epilogues, so the rows would mislead.
    pub(super) fn read(elf: &'a Elf, space: &'a Space) -> Result<Self> {
        let table = FrameTable::eh_frame(elf, space)?;
        let entries = match elf.arch {
            // A table that cannot be read shows nothing to be safe.
            Arch::X86_64 | Arch::I386 | Arch::Arm64 => table.entries().unwrap_or_default(),
            _ => Vec::new(),
        };
        Ok(Self { table, entries })
    }

    /// The rows of the entries that describe `code`, in address order.
    pub(super) fn rows(&self, code: AddressRange) -> Vec<Row> {
        let first = self.entries.partition_point(|(range, _)| range.start <= code.start).saturating_sub(1);
        let mut rows = Vec::new();
        for &(range, offset) in self.entries[first..].iter().take_while(|(range, _)| range.start < code.end) {
            if code.start < range.end {
                self.table.for_each_row(offset, |row| rows.push(row));
            }
        }
        rows
    }
}
