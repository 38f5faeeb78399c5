//! What a program's `.eh_frame` says of where each function's return address is.

use std::borrow::Cow;

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, RegisterRule, UnwindContext, UnwindSection};
use probedex_schema::{Address, AddressRange, Arch, Register};

use crate::error::Result;
use crate::input::elf::Elf;

type Section<'a> = EhFrame<gimli::EndianSlice<'a, gimli::RunTimeEndian>>;

pub(super) struct CallFrames<'a> {
    arch: Arch,
    endian: gimli::RunTimeEndian,
    data: Cow<'a, [u8]>,
    bases: BaseAddresses,
    /// The code that each entry describes, with the entry's offset, in address order.
    entries: Vec<(AddressRange, usize)>,
}

/// The state of the frame in a range of code.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) range: AddressRange,
    /// The caller's stack pointer, as a register and an offset. `None` if it takes an expression.
    pub(super) cfa: Option<(Register, i64)>,
    /// False in the outermost frame of a thread, and in a signal trampoline.
    pub(super) has_caller: bool,
}

impl Row {
    /// Whether the stack is as the call left it.
    pub(super) fn is_frameless(&self, arch: Arch) -> bool {
        let facts = arch.facts();
        // An x86 call pushes the return address, and an arm64 call pushes nothing.
        self.cfa == Some((facts.stack_pointer, facts.first_stack_argument))
    }
}

/// The row of `rows`, which are in address order, that holds `address`.
pub(super) fn row_at(rows: &[Row], address: Address) -> Option<&Row> {
    rows.get(rows.partition_point(|row| row.range.end <= address)).filter(|row| row.range.contains(address))
}

impl<'a> CallFrames<'a> {
    /// Only x86 and arm64 get any rows. Elsewhere LLVM describes no epilogues, so the rows would mislead.
    pub(super) fn read(elf: &'a Elf) -> Result<Self> {
        let address = elf.section(".eh_frame").map_or(0, |section| section.address);
        let mut frames = Self {
            arch: elf.arch,
            endian: elf.endian(),
            data: elf.data_of(".eh_frame")?,
            bases: BaseAddresses::default().set_eh_frame(address),
            entries: Vec::new(),
        };
        if matches!(elf.arch, Arch::X86_64 | Arch::I386 | Arch::Arm64) {
            // A table that cannot be read shows nothing to be safe.
            frames.entries = frames.list_entries().unwrap_or_default();
        }
        Ok(frames)
    }

    fn section(&self) -> Section<'_> {
        let mut section = EhFrame::new(&self.data, self.endian);
        section.set_address_size(self.arch.facts().word_size);
        if self.arch == Arch::Arm64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        section
    }

    fn list_entries(&self) -> gimli::Result<Vec<(AddressRange, usize)>> {
        let (section, mut list) = (self.section(), Vec::new());
        let mut entries = section.entries(&self.bases);
        while let Some(entry) = entries.next()? {
            if let CieOrFde::Fde(partial) = entry {
                let entry = partial.parse(EhFrame::cie_from_offset)?;
                list.push((
                    AddressRange::sized(Address(entry.initial_address()), entry.len()),
                    entry.offset(),
                ));
            }
        }
        list.sort_unstable();
        Ok(list)
    }

    /// The rows of the entries that describe `code`, in address order.
    pub(super) fn rows(&self, code: AddressRange) -> Vec<Row> {
        let first = self.entries.partition_point(|(range, _)| range.start <= code.start).saturating_sub(1);
        let mut rows = Vec::new();
        for &(range, offset) in self.entries[first..].iter().take_while(|(range, _)| range.start < code.end) {
            if code.start < range.end {
                // An instruction that gimli does not know leaves the rest of the entry without rows.
                let _ = self.add_rows(offset, &mut rows);
            }
        }
        rows
    }

    fn add_rows(&self, offset: usize, rows: &mut Vec<Row>) -> gimli::Result<()> {
        let (section, mut context) = (self.section(), UnwindContext::new());
        let entry = section.fde_from_offset(&self.bases, offset.into(), EhFrame::cie_from_offset)?;
        let mut table = entry.rows(&section, &self.bases, &mut context)?;
        while let Some(row) = table.next_row()? {
            let return_address = row.register(entry.cie().return_address_register());
            rows.push(Row {
                range: AddressRange { start: Address(row.start_address()), end: Address(row.end_address()) },
                cfa: match *row.cfa() {
                    CfaRule::RegisterAndOffset { register, offset } => Some((Register(register.0), offset)),
                    CfaRule::Expression(_) => None,
                },
                has_caller: !entry.is_signal_trampoline() && return_address != Some(RegisterRule::Undefined),
            });
        }
        Ok(())
    }
}
