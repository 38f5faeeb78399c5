//! arm64: the instructions that tell how a function ends, and what it does with the stack.

use probedex_schema::{Address, Arch, FlowKind};

use super::call_frames::{Row, row_at};
use super::exits::{Encoded, JumpSource};
use super::stack_uses::StackUses;
use crate::code::arch::arm64::{flow, steps, words};
use crate::code::arch::instruction::signed_field;

const FRAME_POINTER: u32 = 29;
const LINK_REGISTER: u32 = 30;
const STACK_POINTER: u32 = 31;
const NOP: u32 = 0xd503_201f;
/// Strips the signature from the link register. `__builtin_return_address` starts with it.
const XPACLRI: u32 = 0xd503_20ff;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn of(encoded: &Encoded<'_>) -> Self {
        Self(words(encoded.bytes).next().map_or(0, |(_, word)| word))
    }

    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    /// The register that it writes, or that it stores.
    fn target(self) -> u32 {
        self.0 & 31
    }

    fn first_source(self) -> u32 {
        self.0 >> 5 & 31
    }

    fn is_call(self) -> bool {
        self.is(0xfc00_0000, 0x9400_0000) || self.is(0xfeff_0000, 0xd63f_0000)
    }

    fn is_load(self) -> bool {
        // The second kind extends the sign.
        self.is(0x0e40_0000, 0x0840_0000) || self.is(0x3ec0_0000, 0x3880_0000)
    }

    fn is_arithmetic(self) -> bool {
        self.is(0x1c00_0000, 0x1000_0000) || self.is(0x0e00_0000, 0x0a00_0000)
    }

    /// The register that a `mov` copies. It is an `orr`, or an `add` of 0 where the stack pointer takes part.
    fn copied(self) -> Option<u32> {
        if self.is(0xffe0_ffe0, 0xaa00_03e0) {
            Some(self.0 >> 16 & 31)
        } else {
            self.is(0xffff_fc00, 0x9100_0000).then_some(self.first_source())
        }
    }

    /// The base and the offset of a 64-bit `ldr` or `str` that leaves its base as it is.
    fn slot(self) -> Option<(u32, u32)> {
        self.is(0xff80_0000, 0xf900_0000).then_some((self.first_source(), (self.0 >> 10 & 0xfff) * 8))
    }
}

/// The instructions that run straight into the first of `run`, the nearest first.
fn leading_to<'r>(run: &'r [Encoded<'_>]) -> impl Iterator<Item = &'r Encoded<'r>> {
    run.iter().skip(1).take_while(|encoded| !Word::of(encoded).is_call() && goes_on(encoded))
}

fn goes_on(encoded: &Encoded<'_>) -> bool {
    matches!(flow(Word::of(encoded).0, encoded.address), None | Some(FlowKind::Branch(_)))
}

/// `run` is a `br` and the instructions before it, the nearest first. A `switch` ends like this:
///
/// ```text
/// add x0, x1, w0, sxtb #2
/// br  x0
/// ```
pub(super) fn jump_source(run: &[Encoded<'_>]) -> JumpSource {
    let register = run.first().map(|jump| Word::of(jump).first_source());
    let writes = |word: &Word| (word.is_load() || word.is_arithmetic()) && Some(word.target()) == register;
    match leading_to(run).map(Word::of).find(writes) {
        Some(writer) if writer.is(0xff00_0000, 0x8b00_0000) => JumpSource::Sum,
        _ => JumpSource::Unknown,
    }
}

/// Whether the instructions that lead to the first of `run` give the frame back.
pub(super) fn releases_frame(run: &[Encoded<'_>]) -> bool {
    let moves_stack = |encoded: &&Encoded<'_>| {
        steps(encoded.bytes, encoded.address).iter().any(|step| step.moves_stack_pointer)
    };
    let last_move = leading_to(run).find(moves_stack).map(Word::of);
    last_move.is_some_and(|word| word.is_load() || word.is(0xff00_0000, 0x9100_0000))
}

/// Whether control goes on after `run`, which has its last instruction first. A call or a system call
/// that ends a function is one that does not come back.
pub(super) fn goes_on_after(run: &[Encoded<'_>]) -> bool {
    run.iter().find(|encoded| Word::of(encoded).0 != NOP).is_some_and(|last| {
        let word = Word::of(last);
        let traps = word.is(0xff00_0000, 0xd400_0000) || word.is(0xffff_0000, 0);
        goes_on(last) && !word.is_call() && !traps
    })
}

pub(super) fn stack_uses(code: Encoded<'_>, rows: &[Row], watched: &[Address]) -> StackUses {
    let (mut uses, mut has_frame_pointer, mut reuses_link_register) = (StackUses::default(), false, false);
    for (offset, word) in words(code.bytes) {
        let (word, address) = (Word(word), code.address.plus(offset as u64));
        let cfa = row_at(rows, address).and_then(|row| row.cfa);
        uses.is_undescribed |= cfa.is_none() && word.0 != NOP;

        // Elsewhere x29 is an ordinary register.
        let adds_constant = word.is(0xff00_0000, 0x9100_0000);
        has_frame_pointer |=
            adds_constant && (word.target(), word.first_source()) == (FRAME_POINTER, STACK_POINTER);
        let frame_slot = word.slot().filter(|&(base, _)| has_frame_pointer && base == FRAME_POINTER);
        let frame_offset = frame_slot.map(|(_, offset)| offset);
        // The prologue saves the link register on the stack. Any other copy of it is a use.
        let stores_link_register = word.slot().is_some_and(|(base, _)| base != STACK_POINTER)
            && !word.is_load()
            && word.target() == LINK_REGISTER;
        let copies_link_register = word.copied() == Some(LINK_REGISTER) || stores_link_register;
        uses.reads_return_address |=
            word.0 == XPACLRI || copies_link_register && !reuses_link_register || frame_offset == Some(8);
        // Once it is saved, a compiler that is short of registers keeps other values in it.
        let is_reload = word.is_load() && word.first_source() == STACK_POINTER;
        reuses_link_register |=
            word.target() == LINK_REGISTER && (word.is_arithmetic() || word.is_load() && !is_reload);
        let copies_frame_pointer =
            has_frame_pointer && word.copied() == Some(FRAME_POINTER) && word.target() != STACK_POINTER;
        uses.walks_frames |= copies_frame_pointer || frame_offset == Some(0);

        // A compiler sets the stack pointer from another register only where the frame is found from x29.
        uses.switches_stacks |= adds_constant
            && word.target() == STACK_POINTER
            && !matches!(word.first_source(), STACK_POINTER | FRAME_POINTER)
            && cfa.is_none_or(|(base, _)| base == Arch::Arm64.facts().stack_pointer);
        // `b` and `bl`.
        uses.calls_watched |= word.is(0x7c00_0000, 0x1400_0000)
            && watched.contains(&address.plus((signed_field(word.0, 0, 26) * 4) as u64));
    }
    uses
}
