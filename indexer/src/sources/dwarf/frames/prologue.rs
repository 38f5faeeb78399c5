//! A frame base that LLVM gives as a register.
//!
//! LLVM names one register as the frame base of a whole function, though the register has that value only
//! between the prologue and the epilogue. This is from clang 19:
//!
//! ```text
//! DW_AT_frame_base DW_OP_reg7 RSP      push %rbx           %rsp is 40 above the base
//! buf: DW_OP_fbreg +0                  sub  $0x20,%rsp     %rsp is 32 above the base
//!                                      mov  %rsp,%rdi      %rsp is the base
//! ```
//!
//! The canonical frame address (CFA) is known at every instruction and never moves. So the base is found
//! as a fixed distance below the CFA.

use probedex_schema::{Address, AddressRange, Arch, Base, Chain, Register};

use crate::code::arch;
use crate::input::call_frames::CfaRule;
use crate::sources::dwarf::expression::Frame;

/// The most bytes in one instruction of an x86 prologue or epilogue, which is a `sub $N,%rsp`.
const LONGEST_X86_PROLOGUE_INSTRUCTION: u64 = 7;

/// In `range`, the CFA is `register` plus `offset`.
#[derive(Clone, Copy)]
pub(super) struct CfaRow {
    pub(super) range: AddressRange,
    pub(super) register: Register,
    pub(super) offset: i64,
}

impl CfaRow {
    pub(super) fn rule(&self) -> CfaRule {
        (self.register, self.offset)
    }
}

pub(super) struct Prologue<'p> {
    /// The rows of the whole function, with that of its entry first.
    pub(super) rows: &'p [CfaRow],
    pub(super) start: Option<Address>,
    /// Where the line table marks its end.
    pub(super) end: Option<Address>,
}

impl Prologue<'_> {
    fn is_rule_at_entry(&self, rule: CfaRule) -> bool {
        self.rows.first().is_some_and(|first| first.rule() == rule)
    }

    /// The rows in which the function has a frame, or some of one.
    fn rows_with_frame(&self) -> impl Iterator<Item = &CfaRow> {
        self.rows.iter().filter(|row| !self.is_rule_at_entry(row.rule()))
    }

    /// How far the CFA is above the value that the prologue gives `register`.
    pub(super) fn distance_to_cfa(&self, register: Register, arch: Arch) -> Option<i64> {
        if register != arch.facts().stack_pointer {
            return self.rows.iter().find(|row| row.register == register).map(|row| row.offset);
        }
        // Once the CFA is given from a frame pointer, the rows no longer follow the stack pointer.
        if self.rows.iter().any(|row| row.register != register) {
            return None;
        }
        // Where the prologue is put off to the paths that need it, there is no frame at its marked end.
        let at_marked_end =
            self.rows_with_frame().find(|row| self.end.is_some_and(|end| row.range.contains(end)));
        let deepest = self.rows_with_frame().max_by_key(|row| row.offset);
        let settled = at_marked_end.or(self.settled_x86_row(arch)).or(deepest);
        settled.or(self.rows.first()).map(|row| row.offset)
    }

    /// x86 pushes a call's arguments on top of the frame, so its deepest row can be too deep. Each `push` of
    /// the prologue has a row too, but one that lasts for a single instruction. The frame is therefore that
    /// of the shallowest row that lasts longer.
    fn settled_x86_row(&self, arch: Arch) -> Option<&CfaRow> {
        let lasts = |row: &&CfaRow| arch::is_x86(arch) && row.range.size() > LONGEST_X86_PROLOGUE_INSTRUCTION;
        self.rows_with_frame().filter(lasts).min_by_key(|row| row.offset)
    }

    /// The frame base at the address `at`, where `distance` is what [`Self::distance_to_cfa`] gave. Without
    /// one, the base is known only where `register` itself holds it.
    pub(super) fn base_in_register(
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
        let is_as_at_entry = match frame.cfa {
            Some(Chain { base: Base::Register(base), offset, .. }) => self.is_rule_at_entry((base, offset)),
            _ => false,
        };
        let lacks_its_frame = is_as_at_entry && self.rows_with_frame().next().is_some();
        (!in_prologue && !lacks_its_frame && !frame.stack_has_moved)
            .then(|| Chain::new(Base::Register(register), 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RBP: Register = Register(6);
    const RSP: Register = Register(7);

    #[test]
    fn the_distance_to_the_cfa_is_that_of_the_settled_frame() {
        // Each row is its size in bytes, its register and its offset.
        type Rows = &'static [(u64, Register, i64)];
        let with_frame_pointer: Rows = &[(1, RSP, 8), (3, RSP, 16), (40, RBP, 16)];
        let cases: [(&str, Rows, Register, Option<i64>); 5] = [
            ("a leaf", &[(20, RSP, 8)], RSP, Some(8)),
            ("arguments are pushed for a call", &[(1, RSP, 8), (30, RSP, 16), (9, RSP, 24)], RSP, Some(16)),
            ("no row lasts", &[(1, RSP, 8), (1, RSP, 16), (6, RSP, 24), (1, RSP, 16)], RSP, Some(24)),
            ("the base is the frame pointer", with_frame_pointer, RBP, Some(16)),
            ("the rows stop following the stack pointer", with_frame_pointer, RSP, None),
        ];
        for (name, sized, base, expected) in cases {
            let mut next = Address(0x1000);
            let row = |&(size, register, offset): &(u64, Register, i64)| {
                let range = AddressRange::sized(next, size);
                next = range.end;
                CfaRow { range, register, offset }
            };
            let rows: Vec<CfaRow> = sized.iter().map(row).collect();
            let prologue = Prologue { rows: &rows, start: None, end: None };
            assert_eq!(prologue.distance_to_cfa(base, Arch::X86_64), expected, "{name}");
        }
    }
}
