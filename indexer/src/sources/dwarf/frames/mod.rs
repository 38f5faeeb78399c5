//! The canonical frame address (CFA) and the frame base, through a function.

pub(super) mod tail_calls;
mod unwinding;

use std::borrow::Cow;

use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, UnwindContext, UnwindSection};
use probedex_schema::{Address, AddressRange, Arch, Base, Chain, Location, Register};

use self::unwinding::Unwinding;
use super::expression::{self, Frame};
use super::reader::attribute::At;
use super::reader::entry::Entry;
use super::reader::lists;
use super::{Result, Slice};
use crate::code::arch::{hooks, stack};
use crate::error::{self, InFile, Problem};
use crate::input::elf::Elf;
use crate::input::memory::Memory;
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
    code: Memory<'a>,
}

/// The CFA in a range of code, as a register and an offset.
type CfaRow = (AddressRange, Register, i64);

/// What the instructions of a function show of its frame.
#[derive(Default)]
struct Followed {
    unwound: Vec<(AddressRange, Unwinding)>,
    /// Where the slots of the stack parameters hold the arguments of a tail call.
    overwritten: Vec<AddressRange>,
}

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
            code: Memory::stored_code(binary, space)?,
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

    /// What the instructions in `range` show of the frame that `rows`, in address order, state.
    fn unwind(
        &self,
        range: AddressRange,
        rows: &[CfaRow],
        prologue_end: Option<Address>,
        space: &Space,
    ) -> Followed {
        let bytes = self.code.bytes(range).unwrap_or_default();
        let stated = |address| covering(rows, address, |row| row.0).map(|row| (row.1, row.2));
        let steps = stack::steps(space.arch, bytes, range.start);
        let unwound = unwinding::follow(&steps, stated, space.arch.facts().stack_pointer, prologue_end);
        let overwritten = if space.arch == Arch::Arm64 {
            let cfa = |address| covering(&unwound, address, |span| span.0)?.1.cfa;
            tail_calls::after_argument_stores(&steps, bytes, cfa)
        } else {
            Vec::new()
        };
        Followed { unwound, overwritten }
    }

    /// Where the function in `range` has its own first instruction.
    pub(super) fn after_hooks(&self, range: AddressRange, space: &Space) -> Address {
        range.start.plus(hooks::length(space.arch, self.code.bytes(range).unwrap_or_default()) as u64)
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
        let named = body.value(At::FrameBase).and_then(|value| value.exprloc_value());
        let named =
            named.map(|base| expression::decode(base, body.unit, space, &Frame::default())).transpose()?;
        let base_register = named.and_then(|base| match base.location {
            Location::Value(Chain { base: Base::Register(register), offset: 0, .. }) => Some(register),
            _ => None,
        });
        let mut sorted_rows = rows.clone();
        sorted_rows.sort_unstable_by_key(|row| row.0);
        bases.sort_by_key(|base| base.0);
        let Followed { unwound, overwritten } = match (base_register, ranges.first()) {
            (Some(_), Some(&first)) => self.unwind(first, &sorted_rows, prologue_end, space),
            _ => Followed::default(),
        };
        let prologue =
            Prologue { rows: &rows, start: ranges.first().map(|range| range.start), end: prologue_end };
        let distance = base_register.and_then(|register| prologue.distance_to_cfa(register, space.arch));
        let spans = rows.iter().map(|row| row.0).chain(bases.iter().map(|base| base.0));
        let spans =
            spans.chain(unwound.iter().map(|span| span.0)).chain(ranges.iter().chain(&overwritten).copied());
        let mut cuts: Vec<Address> =
            spans.flat_map(|range| [range.start, range.end]).chain(prologue_end).collect();
        cuts.sort_unstable();
        cuts.dedup();

        let mut frames: Vec<(AddressRange, Frame)> = Vec::with_capacity(cuts.len());
        for cut in cuts.windows(2) {
            let (start, end) = (cut[0], cut[1]);
            let stated = covering(&sorted_rows, start, |row| row.0).map(|row| (row.1, row.2));
            let unwinding = covering(&unwound, start, |span| span.0).map(|span| span.1);
            let rule = unwinding.map_or(stated, |unwinding| unwinding.cfa);
            let cfa = rule.map(|(register, offset)| Chain::new(Base::Register(register), offset));
            let stack_has_moved = unwinding.is_some_and(|unwinding| !unwinding.is_settled);
            let has_lost_arguments = covering(&overwritten, start, |&range| range).is_some();
            let mut frame = Frame { base: None, cfa, base_register, stack_has_moved, has_lost_arguments };
            frame.base = match (base_register, covering(&bases, start, |base| base.0)) {
                (Some(register), _) => prologue.base_in_register(register, distance, start, &frame),
                (None, Some(&(_, base))) => {
                    match expression::decode(base, body.unit, space, &frame)?.location {
                        Location::Value(chain) | Location::Memory(chain) => Some(chain),
                        _ => None,
                    }
                }
                (None, None) => None,
            };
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

/// The most bytes in one instruction of an x86 prologue or epilogue.
const X86_STEP: u64 = 7;

/// LLVM names a register as the frame base for a whole function, though it has that value only once
/// the prologue has run. Its distance to the CFA then gives the base everywhere else.
impl Prologue<'_> {
    fn is_initial(&self, register: Register, offset: i64) -> bool {
        self.rows.first().is_some_and(|first| (first.1, first.2) == (register, offset))
    }

    /// The rows in which the function has a frame, or some of one.
    fn grown(&self) -> impl Iterator<Item = &CfaRow> + Clone {
        self.rows.iter().filter(|row| !self.is_initial(row.1, row.2))
    }

    /// How far the CFA is above the value that the prologue gives `register`.
    fn distance_to_cfa(&self, register: Register, arch: Arch) -> Option<i64> {
        if register != arch.facts().stack_pointer {
            return self.rows.iter().find(|row| row.1 == register).map(|row| row.2);
        }
        if self.rows.iter().any(|row| row.1 != register) {
            return None;
        }
        // Where the prologue is put off to the paths that need it, its marked end is no guide.
        let marked = self.grown().find(|row| self.end.is_some_and(|end| row.0.contains(end)));
        // x86 pushes arguments on top of the frame, and has a row for each step towards it.
        let is_x86 = matches!(arch, Arch::X86_64 | Arch::I386);
        let lasting = self.grown().filter(|row| is_x86 && row.0.size() > X86_STEP).min_by_key(|row| row.2);
        let deepest = self.grown().max_by_key(|row| row.2);
        marked.or(lasting).or(deepest).or(self.rows.first()).map(|row| row.2)
    }

    fn base_in_register(
        &self,
        register: Register,
        distance: Option<i64>,
        at: Address,
        frame: &Frame,
    ) -> Option<Chain> {
        if let Some(distance) = distance {
            return frame.cfa.clone().map(|cfa| cfa.plus(distance.wrapping_neg()));
        }
        let in_prologue = self.start.zip(self.end).is_some_and(|(start, end)| start <= at && at < end);
        let is_frameless = self.grown().next().is_some()
            && matches!(frame.cfa, Some(Chain { base: Base::Register(base), offset, .. }) if self.is_initial(base, offset));
        (!in_prologue && !is_frameless && !frame.stack_has_moved)
            .then(|| Chain::new(Base::Register(register), 0))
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
