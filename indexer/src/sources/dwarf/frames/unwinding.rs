//! The frame at each instruction, where the call-frame information (CFI) is right only at calls.
//!
//! Without asynchronous unwind tables, which no kernel is built with, LLVM states an arm64 frame once,
//! after the prologue. That is wrong inside the prologue, in each epilogue, and on the paths that set
//! up no frame. So each rule is carried along the jumps, up to an instruction that moves its register.

use probedex_schema::{Address, AddressRange, FlowKind, Register};

use crate::code::arch::instruction::FrameStep;
use crate::input::call_frames::CfaRule;

/// What holds before an instruction, on every path to it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FrameState {
    pub(super) cfa: Option<CfaRule>,
    /// Whether the stack pointer is where the prologue left it.
    pub(super) is_settled: bool,
}

impl FrameState {
    /// What holds where two paths meet.
    fn and(self, other: Self) -> Self {
        let cfa = self.cfa.filter(|_| self.cfa == other.cfa);
        Self { cfa, is_settled: self.is_settled && other.is_settled }
    }
}

/// The instruction with which the prologue is done with the stack pointer.
fn last_of_prologue(steps: &[FrameStep], marked_end: Option<Address>) -> Option<usize> {
    let first = steps.iter().position(|step| step.moves_stack_pointer)?;
    // Where the prologue is put off to the paths that need it, its marked end comes before it.
    let end = marked_end.filter(|&end| end > steps[first].range.start);
    let is_inside = |step: &&FrameStep| match end {
        Some(end) => step.range.start < end,
        None => step.flow.is_none() && !step.is_call,
    };
    let length = steps[first..].iter().take_while(is_inside).count();
    steps[..first + length].iter().rposition(|step| step.moves_stack_pointer)
}

/// What holds through `steps`, which start at a function's entry. `stated` gives the CFI's rule.
pub(super) fn follow(
    steps: &[FrameStep],
    stated: impl Fn(Address) -> Option<CfaRule>,
    stack_pointer: Register,
    prologue_end: Option<Address>,
) -> Vec<(AddressRange, FrameState)> {
    let rules: Vec<_> = steps.iter().map(|step| stated(step.range.start)).collect();
    let settles = last_of_prologue(steps, prologue_end);
    let mut states: Vec<Option<FrameState>> = vec![None; steps.len()];
    // The states at indirect jumps. Code that no direct jump reaches is taken for a case of their `switch`.
    let mut at_tables: Vec<FrameState> = Vec::new();
    for root in 0..steps.len() {
        if states[root].is_some() {
            continue;
        }
        // Nothing has led here so far. This is the entry, or such a case.
        let from_table = at_tables.iter().find(|state| state.cfa == rules[root]).copied();
        let cfa = rules[root].filter(|_| at_tables.is_empty());
        let mut pending =
            vec![(root, from_table.unwrap_or(FrameState { cfa, is_settled: settles.is_none() }))];
        while let Some((place, mut state)) = pending.pop() {
            // A rule is right where the CFI changes to it.
            if place > 0 && rules[place] != rules[place - 1] {
                state.cfa = rules[place];
            }
            state = states[place].map_or(state, |known| known.and(state));
            if states[place].replace(state) == Some(state) {
                continue;
            }
            let step = &steps[place];
            state.cfa.take_if(|(register, _)| {
                if *register == stack_pointer { step.moves_stack_pointer } else { step.moves_frame_pointer }
            });
            if step.moves_stack_pointer {
                state.is_settled = settles == Some(place);
            }
            let (goes_on, target) = match step.flow {
                None => (true, None),
                Some(FlowKind::Branch(target)) => (true, Some(target)),
                Some(FlowKind::Jump(target)) => (false, Some(target)),
                Some(FlowKind::Indirect | FlowKind::Leave) => (false, None),
            };
            if step.flow == Some(FlowKind::Indirect) && state.cfa.is_some() && !at_tables.contains(&state) {
                at_tables.push(state);
            }
            let next = Some(place + 1).filter(|&next| goes_on && next < steps.len());
            let target =
                target.and_then(|target| steps.binary_search_by_key(&target, |step| step.range.start).ok());
            pending.extend(next.into_iter().chain(target).map(|place| (place, state)));
        }
    }
    let mut spans: Vec<(AddressRange, FrameState)> = Vec::new();
    for (step, state) in steps.iter().zip(states.into_iter().flatten()) {
        match spans.last_mut() {
            Some((range, last)) if *last == state => range.end = step.range.end,
            _ => spans.push((step.range, state)),
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::arch::arm64;

    const SP: Register = Register(31);
    const PUSH: u32 = 0xa9bf_7bfd; // stp x29, x30, [sp, #-16]!
    const CALL: u32 = 0x9400_0100;
    const POP: u32 = 0xa8c1_7bfd; // ldp x29, x30, [sp], #16
    const RET: u32 = 0xd65f_03c0;

    /// Each instruction comes with the CFA's true offset from `sp` before it, where that can be known, and with
    /// whether `sp` is as the prologue left it. The CFI says 0 up to the push, and 16 for all the rest.
    #[track_caller]
    fn check(code: &[(u32, Option<i64>, bool)]) {
        let bytes: Vec<u8> = code.iter().flat_map(|instruction| instruction.0.to_le_bytes()).collect();
        let push = 4 * code.iter().position(|instruction| instruction.0 == PUSH).unwrap() as u64;
        let stated = |address: Address| Some((SP, if address.0 <= push { 0 } else { 16 }));
        let spans = follow(&arm64::steps(&bytes, Address(0)), stated, SP, None);
        for (address, &(_, offset, is_settled)) in (0..).step_by(4).zip(code) {
            let (_, state) = spans.iter().find(|span| span.0.contains(Address(address))).unwrap();
            assert_eq!(
                (state.cfa, state.is_settled),
                (offset.map(|offset| (SP, offset)), is_settled),
                "at {address}"
            );
        }
    }

    #[test]
    fn a_path_that_skips_the_prologue_has_no_frame() {
        let cbz_to_the_last = 0xb400_00a0;
        check(&[
            (cbz_to_the_last, Some(0), false),
            (PUSH, Some(0), false),
            (CALL, Some(16), true),
            (POP, Some(16), true),
            (RET, None, false),
            (RET, Some(0), false),
        ]);
    }

    #[test]
    fn code_after_an_epilogue_has_the_frame_of_the_jump_to_it() {
        let cbz_past_the_return = 0xb400_0060;
        check(&[
            (PUSH, Some(0), false),
            (cbz_past_the_return, Some(16), true),
            (POP, Some(16), true),
            (RET, None, false),
            (CALL, Some(16), true),
        ]);
    }

    #[test]
    fn the_cases_of_a_switch_have_the_frame_of_its_jump() {
        let br_x3 = 0xd61f_0060;
        check(&[
            (PUSH, Some(0), false),
            (br_x3, Some(16), true),
            (POP, Some(16), true),
            (RET, None, false),
            (CALL, Some(16), true),
        ]);
    }
}
