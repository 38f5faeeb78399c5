//! Call-frame information (CFI), from `.eh_frame` or `.debug_frame`.
//!
//! For each address it gives the canonical frame address (CFA), which is the value that the stack pointer
//! had just before the call. A stripped program has it too, so it is no part of the debuginfo.

use std::borrow::Cow;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, RegisterRule, UnwindContext, UnwindSection};
use probedex_schema::{AddressRange, Arch, Register};

use super::elf::Elf;
use super::space::Space;
use crate::error::Result;

type Slice<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;

/// The CFA, as a register and an offset from it.
pub(crate) type CfaRule = (Register, i64);

/// The state of the frame in a range of code.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) range: AddressRange,
    /// `None` if it takes an expression.
    pub(crate) cfa: Option<CfaRule>,
    /// False in the outermost frame of a thread, and in a signal trampoline.
    pub(crate) has_caller: bool,
}

/// The code that one entry of a table describes, and the entry's offset.
pub(crate) type FrameEntry = (AddressRange, usize);

pub(crate) struct FrameTable<'a> {
    space: &'a Space,
    endian: gimli::RunTimeEndian,
    data: Cow<'a, [u8]>,
    /// For `.eh_frame`, whose pointers are relative to it.
    eh_bases: Option<BaseAddresses>,
}

/// Runs `$body` with `$section` bound to the table's section. gimli has a type for each of the two.
macro_rules! with_section {
    ($table:expr, |$section:ident, $bases:ident| $body:expr) => {{
        let arch = $table.space.arch;
        let vendor = if arch == Arch::Arm64 { gimli::Vendor::AArch64 } else { gimli::Vendor::Default };
        if let Some($bases) = &$table.eh_bases {
            let mut $section = EhFrame::new(&$table.data, $table.endian);
            $section.set_address_size(arch.facts().word_size);
            $section.set_vendor(vendor);
            $body
        } else {
            let $bases = &BaseAddresses::default();
            let mut $section = DebugFrame::new(&$table.data, $table.endian);
            $section.set_address_size(arch.facts().word_size);
            $section.set_vendor(vendor);
            $body
        }
    }};
}

impl<'a> FrameTable<'a> {
    /// The table is empty if `elf` lacks the section.
    pub(crate) fn eh_frame(elf: &'a Elf, space: &'a Space) -> Result<Self> {
        let address = elf.section(".eh_frame").map_or(0, |section| section.address);
        let eh_bases = Some(BaseAddresses::default().set_eh_frame(address));
        Ok(Self { space, endian: elf.endian(), data: elf.data_of(".eh_frame")?, eh_bases })
    }

    pub(crate) fn debug_frame(elf: &'a Elf, space: &'a Space) -> Result<Self> {
        Ok(Self { space, endian: elf.endian(), data: elf.data_of(".debug_frame")?, eh_bases: None })
    }

    /// The entries in address order, for a binary search. gimli's own lookup is linear.
    pub(crate) fn entries(&self) -> gimli::Result<Vec<FrameEntry>> {
        with_section!(self, |section, bases| self.entries_in(&section, bases))
    }

    /// Calls `visit` with each row of the entry at `offset`. An instruction that gimli does not know ends
    /// the rows early, which leaves the rest of that frame unknown.
    pub(crate) fn for_each_row(&self, offset: usize, visit: impl FnMut(Row)) {
        let _ = with_section!(self, |section, bases| self.rows_in(&section, bases, offset, visit));
    }

    fn entries_in<'s, S: UnwindSection<Slice<'s>>>(
        &self,
        section: &S,
        bases: &BaseAddresses,
    ) -> gimli::Result<Vec<FrameEntry>> {
        let (mut entries, mut list) = (section.entries(bases), Vec::new());
        // Nearly every entry (FDE) refers to the last common part (CIE) before it, which is parsed once.
        let mut last_cie = None;
        while let Some(entry) = entries.next()? {
            match entry {
                CieOrFde::Cie(cie) => last_cie = Some(cie),
                CieOrFde::Fde(partial) => {
                    let fde = partial.parse(|section, bases, offset| match &last_cie {
                        Some(cie) if cie.offset() == gimli::UnwindOffset::into(offset) => Ok(cie.clone()),
                        _ => section.cie_from_offset(bases, offset),
                    })?;
                    list.push((
                        AddressRange::sized(self.space.address(fde.initial_address()), fde.len()),
                        fde.offset(),
                    ));
                }
            }
        }
        list.sort_unstable();
        Ok(list)
    }

    fn rows_in<'s, S: UnwindSection<Slice<'s>>>(
        &self,
        section: &S,
        bases: &BaseAddresses,
        offset: usize,
        mut visit: impl FnMut(Row),
    ) -> gimli::Result<()> {
        let fde = section.fde_from_offset(bases, offset.into(), S::cie_from_offset)?;
        let mut context = UnwindContext::new();
        let mut rows = fde.rows(section, bases, &mut context)?;
        while let Some(row) = rows.next_row()? {
            let [start, end] = [row.start_address(), row.end_address()].map(|raw| self.space.address(raw));
            let cfa = match *row.cfa() {
                gimli::CfaRule::RegisterAndOffset { register, offset } => {
                    Some((Register(register.0), offset))
                }
                gimli::CfaRule::Expression(_) => None,
            };
            let return_address = row.register(fde.cie().return_address_register());
            let has_caller = !fde.is_signal_trampoline() && return_address != Some(RegisterRule::Undefined);
            visit(Row { range: AddressRange { start, end }, cfa, has_caller });
        }
        Ok(())
    }
}
