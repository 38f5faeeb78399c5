//! The canonical frame address (CFA) and the frame base, through a function.
//!
//! A variable on the stack is given from its function's frame base, which a probe cannot read. This module
//! finds the register and the offset that give the base at each address. GCC makes the base the CFA, which
//! the call-frame information states. LLVM needs the corrections in `prologue`, `unwinding` and `tail_calls`.

mod prologue;
pub(super) mod tail_calls;
mod unwinding;

use gimli::{AttributeValue, Expression};
use probedex_schema::{Address, AddressRange, Arch, Base, Chain, Location, Register};

use self::prologue::{CfaRow, Prologue};
use self::unwinding::FrameState;
use super::expression::{self, Frame};
use super::reader::attribute::At;
use super::reader::entry::Entry;
use super::reader::lists;
use super::{Result, Slice};
use crate::code::arch::{hooks, stack};
use crate::error::{self, InFile, Problem};
use crate::input::call_frames::{FrameEntry, FrameTable};
use crate::input::elf::Elf;
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::sorted::covering;

pub(super) struct Frames<'a> {
    /// `.debug_frame` and then `.eh_frame`, each with its entries in address order.
    tables: [(FrameTable<'a>, Vec<FrameEntry>); 2],
    space: &'a Space,
    code: Memory<'a>,
}

/// What the instructions of a function show of its frame. Each list is in address order.
#[derive(Default)]
struct FromInstructions {
    states: Vec<(AddressRange, FrameState)>,
    /// Where the slots of the stack parameters hold the arguments of a tail call.
    overwritten: Vec<AddressRange>,
}

impl<'a> Frames<'a> {
    pub(super) fn load(binary: &'a Elf, debug: &'a Elf, space: &'a Space) -> error::Result<Self> {
        let with_entries = |table: FrameTable<'a>, elf: &Elf| {
            let mut entries = table.entries().map_err(Problem::Frames).in_file(&elf.path)?;
            // The linker leaves the entries of discarded code behind.
            entries.retain(|(range, _)| space.code_around(range.start).is_some());
            error::Result::Ok((table, entries))
        };
        let tables = [
            with_entries(FrameTable::debug_frame(debug, space)?, debug)?,
            with_entries(FrameTable::eh_frame(binary, space)?, binary)?,
        ];
        Ok(Self { tables, space, code: Memory::stored_code(binary, space)? })
    }

    /// Where the function in `range` has its own first instruction.
    pub(super) fn after_hooks(&self, range: AddressRange) -> Address {
        range.start.plus(hooks::length(self.space.arch, self.code.bytes(range).unwrap_or_default()) as u64)
    }

    /// The frames of the function `body`, in address order and without gaps in its `ranges`.
    pub(super) fn of_body(
        &self,
        body: Entry<'_>,
        ranges: &[AddressRange],
        prologue_end: Option<Address>,
    ) -> Result<Vec<(AddressRange, Frame)>> {
        let rows = self.cfa_rows(ranges);
        let mut sorted_rows = rows.clone();
        sorted_rows.sort_unstable_by_key(|row| row.range);
        let bases = self.base_expressions(body, ranges)?;
        let base_register = self.base_register(body)?;
        let FromInstructions { states, overwritten } = match (base_register, ranges.first()) {
            (Some(_), Some(&first)) => self.follow_instructions(first, &sorted_rows, prologue_end),
            _ => FromInstructions::default(),
        };
        let prologue =
            Prologue { rows: &rows, start: ranges.first().map(|range| range.start), end: prologue_end };
        let distance = base_register.and_then(|register| prologue.distance_to_cfa(register, self.space.arch));

        // The frame can change only where one of these ranges starts or ends.
        let spans = rows.iter().map(|row| row.range).chain(bases.iter().map(|base| base.0));
        let spans =
            spans.chain(states.iter().map(|span| span.0)).chain(ranges.iter().chain(&overwritten).copied());
        let mut cuts: Vec<Address> =
            spans.flat_map(|range| [range.start, range.end]).chain(prologue_end).collect();
        cuts.sort_unstable();
        cuts.dedup();

        let mut frames: Vec<(AddressRange, Frame)> = Vec::with_capacity(cuts.len());
        for cut in cuts.windows(2) {
            let (start, end) = (cut[0], cut[1]);
            let stated = covering(&sorted_rows, start, |row| row.range).map(CfaRow::rule);
            let state = covering(&states, start, |span| span.0).map(|span| span.1);
            let rule = state.map_or(stated, |state| state.cfa);
            let mut frame = Frame {
                base: None,
                cfa: rule.map(|(register, offset)| Chain::new(Base::Register(register), offset)),
                base_register,
                stack_has_moved: state.is_some_and(|state| !state.is_settled),
                has_lost_arguments: covering(&overwritten, start, |&range| range).is_some(),
            };
            frame.base = match (base_register, covering(&bases, start, |base| base.0)) {
                (Some(register), _) => prologue.base_in_register(register, distance, start, &frame),
                // GCC gives every function this base, and a function has many frames.
                (None, Some((_, base))) if base.0.slice() == [gimli::DW_OP_call_frame_cfa.0] => {
                    frame.cfa.clone()
                }
                (None, Some(&(_, base))) => {
                    match expression::decode(base, body.unit, self.space, &frame)?.location {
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

    /// What the call-frame information states for `ranges`, in their order.
    fn cfa_rows(&self, ranges: &[AddressRange]) -> Vec<CfaRow> {
        let mut rows: Vec<CfaRow> = Vec::new();
        for range in ranges {
            if rows.iter().any(|row| row.range.contains(range.start)) {
                continue;
            }
            let found = self.tables.iter().find_map(|(table, entries)| {
                Some((table, covering(entries, range.start, |entry| entry.0)?.1))
            });
            let Some((table, entry)) = found else { continue };
            table.for_each_row(entry, |row| {
                if let Some((register, offset)) = row.cfa.filter(|_| row.range.size() > 0) {
                    rows.push(CfaRow { range: row.range, register, offset });
                }
            });
        }
        rows
    }

    /// The expression of the frame base in each range, in address order.
    fn base_expressions<'u>(
        &self,
        body: Entry<'u>,
        ranges: &[AddressRange],
    ) -> Result<Vec<(AddressRange, Expression<Slice<'u>>)>> {
        let mut bases = Vec::new();
        match body.value(At::FrameBase) {
            Some(AttributeValue::Exprloc(base)) => bases.extend(ranges.iter().map(|&range| (range, base))),
            Some(list) => lists::locations(body, list, self.space, |start, end, base| {
                bases.push((AddressRange { start: start.address, end: end.address }, base));
                Ok(())
            })?,
            None => {}
        }
        bases.sort_by_key(|base| base.0);
        Ok(bases)
    }

    /// The register that is the frame base of the whole function, if the DWARF says so, as LLVM's does.
    fn base_register(&self, body: Entry<'_>) -> Result<Option<Register>> {
        let Some(base) = body.value(At::FrameBase).and_then(|value| value.exprloc_value()) else {
            return Ok(None);
        };
        Ok(match expression::decode(base, body.unit, self.space, &Frame::default())?.location {
            Location::Value(Chain { base: Base::Register(register), offset: 0, .. }) => Some(register),
            _ => None,
        })
    }

    /// Checks the frame that `rows`, in address order, state against the instructions in `range`.
    fn follow_instructions(
        &self,
        range: AddressRange,
        rows: &[CfaRow],
        prologue_end: Option<Address>,
    ) -> FromInstructions {
        let (arch, bytes) = (self.space.arch, self.code.bytes(range).unwrap_or_default());
        let stated = |address| covering(rows, address, |row| row.range).map(CfaRow::rule);
        let steps = stack::steps(arch, bytes, range.start);
        let states = unwinding::follow(&steps, stated, arch.facts().stack_pointer, prologue_end);
        let overwritten = if arch == Arch::Arm64 {
            let cfa = |address| covering(&states, address, |span| span.0)?.1.cfa;
            tail_calls::after_argument_stores(&steps, bytes, cfa)
        } else {
            Vec::new()
        };
        FromInstructions { states, overwritten }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::handmade::{Section, bytes};
    use crate::sources::dwarf::handmade::{Program, Value, with_length};

    /// The offset from `%rsp` of the frame base, from each address on, in this function:
    ///
    /// ```text
    /// 1000: push %rbx
    /// 1001: sub  $0x20,%rsp
    /// 1005: ...
    /// 1011: add  $0x20,%rsp
    /// 1015: pop  %rbx
    /// 1016: ret
    /// ```
    fn bases(frame_base: &'static str, prologue_end: Option<u64>) -> Vec<(u64, i64)> {
        // The CFA starts as %rsp+8. Each later pair is an advance and a new offset.
        let common = with_length(&bytes("ffffffff 01 00 01 78 10  0c0708"));
        let entry = with_length(&bytes(
            "00000000 0010000000000000 1700000000000000  41 0e10  44 0e30  50 0e10  41 0e08",
        ));
        let function =
            (1, gimli::DW_TAG_subprogram, &[(gimli::DW_AT_frame_base, Value::Operations(frame_base))][..]);
        let program = Program::new(&[function], &[Section::new(".debug_frame", [common, entry].concat())]);
        let frames = Frames::load(&program.elf, &program.elf, &program.space).unwrap();
        let code = [AddressRange::sized(Address(0x1000), 0x17)];
        let found =
            program.with_unit(|unit, _| frames.of_body(unit.entry(1), &code, prologue_end.map(Address)));
        let offset = |(range, frame): (AddressRange, Frame)| {
            let base = frame.base.unwrap();
            assert_eq!(base, Chain::new(Base::Register(Register(7)), base.offset));
            (range.start.0, base.offset)
        };
        found.into_iter().map(offset).collect()
    }

    #[test]
    fn a_base_that_is_the_cfa_follows_the_rows() {
        let call_frame_cfa = "9c";
        assert_eq!(
            bases(call_frame_cfa, None),
            [(0x1000, 8), (0x1001, 16), (0x1005, 48), (0x1015, 16), (0x1016, 8)]
        );
    }

    #[test]
    fn a_base_in_the_stack_pointer_means_its_value_after_the_prologue() {
        let reg7 = "57";
        let expected = [(0x1000, -40), (0x1001, -32), (0x1005, 0), (0x1015, -32), (0x1016, -40)];
        for prologue_end in [Some(0x1005), Some(0x1000), None] {
            assert_eq!(bases(reg7, prologue_end), expected, "{prologue_end:x?}");
        }
    }
}
