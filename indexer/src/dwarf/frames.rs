//! The canonical frame address (CFA) and the frame base, through a function.

use std::borrow::Cow;

use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, UnwindContext, UnwindSection};
use probedex_schema::{Address, AddressRange, Base, Chain, Location, Register};

use super::attribute::At;
use super::entry::Entry;
use super::expression::{self, Frame};
use super::{Result, Slice, lists};
use crate::error::{self, InFile, Problem};
use crate::input::elf::Elf;
use crate::input::space::Space;

/// `.debug_frame` or `.eh_frame`, with its entries in address order. gimli's own lookup is linear.
struct Table<'a> {
    data: Cow<'a, [u8]>,
    /// For `.eh_frame`, whose pointers are relative to it.
    eh_bases: Option<BaseAddresses>,
    entries: Vec<(AddressRange, usize)>,
}

pub(crate) struct Frames<'a> {
    tables: [Table<'a>; 2],
    endian: gimli::RunTimeEndian,
}

/// The CFA in a range of code, as a register and an offset.
type CfaRow = (AddressRange, Register, i64);

/// Runs `$body` with `$section` bound to the table's section, whose type differs between the two.
macro_rules! with_section {
    ($table:expr, $endian:expr, $space:expr, |$section:ident, $bases:ident| $body:expr) => {{
        let word_size = $space.arch.facts().word_size;
        let vendor = if $space.arch == probedex_schema::Arch::Arm64 {
            gimli::Vendor::AArch64
        } else {
            gimli::Vendor::Default
        };
        match &$table.eh_bases {
            Some($bases) => {
                let mut $section = EhFrame::new(&$table.data, $endian);
                $section.set_address_size(word_size);
                $section.set_vendor(vendor);
                $body
            }
            None => {
                let (mut $section, $bases) =
                    (DebugFrame::new(&$table.data, $endian), &BaseAddresses::default());
                $section.set_address_size(word_size);
                $section.set_vendor(vendor);
                $body
            }
        }
    }};
}

impl<'a> Frames<'a> {
    pub(crate) fn load(binary: &'a Elf, debug: &'a Elf, space: &Space) -> error::Result<Self> {
        let load = |elf: &'a Elf, name: &str| {
            let eh_bases = elf.section(name).filter(|_| name == ".eh_frame");
            let eh_bases = eh_bases.map(|section| BaseAddresses::default().set_eh_frame(section.address));
            let mut table = Table { data: elf.data_of(name)?, eh_bases, entries: Vec::new() };
            let entries = with_section!(table, elf.endian(), space, |section, bases| list_entries(
                &section, bases, space
            ));
            table.entries = entries.map_err(Problem::Frames).in_file(&elf.path)?;
            error::Result::Ok(table)
        };
        Ok(Self {
            tables: [load(debug, ".debug_frame")?, load(binary, ".eh_frame")?],
            endian: debug.endian(),
        })
    }

    fn cfa_rows(&self, address: Address, space: &Space, out: &mut Vec<CfaRow>) -> gimli::Result<()> {
        for table in &self.tables {
            let before = &table.entries[..table.entries.partition_point(|(range, _)| range.start <= address)];
            if let Some(&(_, offset)) = before.last().filter(|(range, _)| range.contains(address)) {
                return with_section!(table, self.endian, space, |section, bases| read_rows(
                    &section, bases, offset, space, out
                ));
            }
        }
        Ok(())
    }

    /// The frames of the function `body`, in address order and without gaps in its `ranges`.
    pub(super) fn of_body(
        &self,
        body: Entry<'_>,
        ranges: &[AddressRange],
        prologue_end: Option<Address>,
        space: &Space,
    ) -> Result<Vec<(AddressRange, Frame)>> {
        let mut rows = Vec::new();
        for range in ranges {
            if !rows.iter().any(|(known, ..): &CfaRow| known.contains(range.start)) {
                // An instruction that gimli does not know leaves the rest of the frame unknown.
                let _ = self.cfa_rows(range.start, space, &mut rows);
            }
        }
        let mut bases = Vec::new();
        match body.value(At::FrameBase) {
            Some(gimli::AttributeValue::Exprloc(base)) => {
                bases.extend(ranges.iter().map(|&range| (range, base)))
            }
            Some(list) => lists::locations(body, list, space, |start, end, base| {
                bases.push((AddressRange { start: start.address, end: end.address }, base));
                Ok(())
            })?,
            None => {}
        }
        let is_list = body.value(At::FrameBase).is_some_and(|value| value.exprloc_value().is_none());
        let prologue =
            Prologue { rows: &rows, start: ranges.first().map(|range| range.start), end: prologue_end };
        let spans =
            ranges.iter().copied().chain(rows.iter().map(|row| row.0)).chain(bases.iter().map(|base| base.0));
        let mut cuts: Vec<Address> =
            spans.flat_map(|range| [range.start, range.end]).chain(prologue_end).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut sorted_rows = rows.clone();
        sorted_rows.sort_unstable_by_key(|row| row.0);
        bases.sort_by_key(|base| base.0);

        let mut frames: Vec<(AddressRange, Frame)> = Vec::with_capacity(cuts.len());
        for cut in cuts.windows(2) {
            let (start, end) = (cut[0], cut[1]);
            let row = covering(&sorted_rows, start, |row| row.0);
            let cfa = row.map(|&(_, register, offset)| Chain::new(Base::Register(register), offset));
            let mut frame = Frame { base: None, cfa };
            if let Some(&(_, base)) = covering(&bases, start, |base| base.0) {
                frame.base = match expression::decode(base, body.unit, space, &frame)?.location {
                    Location::Value(Chain { base: Base::Register(register), offset: 0, .. }) if !is_list => {
                        prologue.base_in_register(register, start, frame.cfa.clone(), space)
                    }
                    Location::Value(chain) | Location::Memory(chain) => Some(chain),
                    _ => None,
                };
            }
            match frames.last_mut() {
                Some((range, last)) if *last == frame => range.end = end,
                _ => frames.push((AddressRange { start, end }, frame)),
            }
        }
        Ok(frames)
    }
}

fn covering<T>(sorted: &[T], address: Address, range: impl Fn(&T) -> AddressRange) -> Option<&T> {
    sorted[..sorted.partition_point(|item| range(item).start <= address)]
        .last()
        .filter(|item| range(item).contains(address))
}

struct Prologue<'p> {
    /// The entry's rows first.
    rows: &'p [CfaRow],
    start: Option<Address>,
    end: Option<Address>,
}

impl Prologue<'_> {
    /// LLVM names a register as the frame base for a whole function, though it has that value only
    /// once the prologue has run. Its distance to the CFA then gives the base everywhere else.
    fn base_in_register(
        &self,
        register: Register,
        at: Address,
        cfa: Option<Chain>,
        space: &Space,
    ) -> Option<Chain> {
        let first = self.rows.first();
        let is_initial = |row: &CfaRow| first.is_some_and(|first| (first.1, first.2) == (row.1, row.2));
        let grows = self.rows.iter().any(|row| !is_initial(row));
        let settled = match register == space.arch.facts().stack_pointer {
            // Where the prologue is put off to the paths that need it, its marked end is no guide.
            true => self
                .end
                .and_then(|end| self.rows.iter().find(|row| row.0.contains(end)))
                .filter(|row| !(grows && is_initial(row))),
            false => self.rows.iter().find(|row| row.1 == register),
        };
        if let Some(&(_, _, distance)) = settled.filter(|row| row.1 == register) {
            return cfa.map(|cfa| cfa.plus(distance.wrapping_neg()));
        }
        let in_prologue = self.start.zip(self.end).is_some_and(|(start, end)| start <= at && at < end);
        let is_frameless =
            grows && first.is_some_and(|first| cfa == Some(Chain::new(Base::Register(first.1), first.2)));
        (!in_prologue && !is_frameless).then(|| Chain::new(Base::Register(register), 0))
    }
}

fn list_entries<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    space: &Space,
) -> gimli::Result<Vec<(AddressRange, usize)>> {
    let (mut entries, mut list) = (section.entries(bases), Vec::new());
    let mut last_cie = None;
    while let Some(entry) = entries.next()? {
        match entry {
            CieOrFde::Cie(cie) => last_cie = Some(cie),
            CieOrFde::Fde(partial) => {
                let fde = partial.parse(|section, bases, offset| match &last_cie {
                    Some(cie) if cie.offset() == gimli::UnwindOffset::into(offset) => Ok(cie.clone()),
                    _ => section.cie_from_offset(bases, offset),
                })?;
                let range = AddressRange::sized(space.address(fde.initial_address()), fde.len());
                list.extend(space.code_around(range.start).map(|_| (range, fde.offset())));
            }
        }
    }
    list.sort_unstable();
    Ok(list)
}

fn read_rows<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
    space: &Space,
    out: &mut Vec<CfaRow>,
) -> gimli::Result<()> {
    let fde = section.fde_from_offset(bases, offset.into(), S::cie_from_offset)?;
    let mut context = UnwindContext::new();
    let mut rows = fde.rows(section, bases, &mut context)?;
    while let Some(row) = rows.next_row()? {
        let range =
            AddressRange { start: space.address(row.start_address()), end: space.address(row.end_address()) };
        if let (&CfaRule::RegisterAndOffset { register, offset }, true) = (row.cfa(), range.size() > 0) {
            out.push((range, Register(register.0), offset));
        }
    }
    Ok(())
}
