//! arm64: the instructions that tell how a function ends, and what it does with the stack.

use probedex_schema::{Address, Arch, FlowKind};

use super::call_frames::row_at;
use super::findings::{Encoded, JumpSource, StackUses};
use crate::code::arch::arm64::steps;
use crate::code::arch::arm64::word::{FRAME_POINTER, LINK_REGISTER, STACK_POINTER, Word, words};
use crate::input::call_frames::Row;

/// Strips the signature from the link register. `__builtin_return_address` starts with it.
const XPACLRI: Word = Word(0xd503_20ff);

fn word_of(encoded: &Encoded<'_>) -> Word {
    Word::at(encoded.bytes, 0).unwrap_or_default()
}

/// The instructions that run straight into the first of `run`, the nearest first.
fn leading_to<'r>(run: &'r [Encoded<'_>]) -> impl Iterator<Item = &'r Encoded<'r>> {
    run.iter().skip(1).take_while(|encoded| !word_of(encoded).is_call() && goes_on(encoded))
}

fn goes_on(encoded: &Encoded<'_>) -> bool {
    matches!(word_of(encoded).flow(encoded.address), None | Some(FlowKind::Branch(_)))
}

/// `run` is a `br` and the instructions before it, the nearest first. A `switch` ends like this:
///
/// ```text
/// add x0, x1, w0, sxtb #2
/// br  x0
/// ```
///
/// Go loads the target from its table into `x27`. No tail call goes through that register: Go's assembler keeps
/// it for itself, and C has to restore it first.
pub(super) fn jump_source(run: &[Encoded<'_>]) -> JumpSource {
    let register = run.first().map(|jump| word_of(jump).first_source());
    let writes = |word: &Word| (word.is_load() || word.is_arithmetic()) && Some(word.target()) == register;
    match leading_to(run).map(word_of).find(writes) {
        // An `add` of two registers.
        Some(writer) if writer.is(0xff00_0000, 0x8b00_0000) => JumpSource::Sum,
        Some(writer) if writer.is_load() && writer.target() == 27 => JumpSource::Sum,
        _ => JumpSource::Unknown,
    }
}

/// Whether the instructions that lead to the first of `run` give the frame back.
pub(super) fn releases_frame(run: &[Encoded<'_>]) -> bool {
    let moves_stack = |encoded: &&Encoded<'_>| {
        steps(encoded.bytes, encoded.address).iter().any(|step| step.moves_stack_pointer)
    };
    let last_move = leading_to(run).find(moves_stack).map(word_of);
    last_move.is_some_and(|word| word.is_load() || word.adds_constant())
}

/// Whether control goes on after `run`, which has its last instruction first. A call or a system call
/// that ends a function is one that does not come back.
pub(super) fn goes_on_after(run: &[Encoded<'_>]) -> bool {
    run.iter().find(|encoded| word_of(encoded) != Word::NOP).is_some_and(|last| {
        let word = word_of(last);
        goes_on(last) && !word.is_call() && !word.is_trap()
    })
}

pub(super) fn stack_uses(code: Encoded<'_>, rows: &[Row], watched: &[Address]) -> StackUses {
    let (mut uses, mut has_frame_pointer, mut reuses_link_register) = (StackUses::default(), false, false);
    for (offset, word) in words(code.bytes) {
        let address = code.address.plus(offset as u64);
        let cfa = row_at(rows, address).and_then(|row| row.cfa);
        uses.is_undescribed |= cfa.is_none() && word != Word::NOP;

        // Elsewhere x29 is an ordinary register.
        let adds_constant = word.adds_constant();
        has_frame_pointer |=
            adds_constant && (word.target(), word.first_source()) == (FRAME_POINTER, STACK_POINTER);
        let frame_slot = word.slot().filter(|&(base, _)| has_frame_pointer && base == FRAME_POINTER);
        // x29 points to the caller's x29, and the return address is in the next word.
        let frame_offset = frame_slot.map(|(_, offset)| offset);
        // The prologue saves the link register on the stack. Any other copy of it is a use.
        let stores_link_register = word.slot().is_some_and(|(base, _)| base != STACK_POINTER)
            && !word.is_load()
            && word.target() == LINK_REGISTER;
        let copies_link_register = word.copied() == Some(LINK_REGISTER) || stores_link_register;
        uses.reads_return_address |=
            word == XPACLRI || copies_link_register && !reuses_link_register || frame_offset == Some(8);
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
        uses.calls_watched |= word.direct_target(address).is_some_and(|target| watched.contains(&target));
    }
    uses
}
