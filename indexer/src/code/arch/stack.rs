//! Which instructions move the stack pointer or the frame pointer.

use probedex_schema::{Address, Arch};

use super::instruction::FrameStep;
use super::{arm64, x86};

/// The instructions of `bytes`, which lie at `address`. There are none where the architecture has no
/// decoder, or where the call-frame information is known to tell the whole story.
pub(crate) fn steps(arch: Arch, bytes: &[u8], address: Address) -> Vec<FrameStep> {
    match arch {
        Arch::X86_64 | Arch::I386 if x86::may_realign_stack(bytes) => x86::steps(arch, bytes, address),
        Arch::Arm64 => arm64::steps(bytes, address),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::handmade::bytes;

    /// Whether each instruction moves the stack pointer, and whether it moves the frame pointer.
    #[track_caller]
    fn check(arch: Arch, cases: &[(&str, &str, bool, bool)]) {
        let code: Vec<u8> = cases.iter().flat_map(|case| bytes(case.1)).collect();
        let steps = steps(arch, &code, Address(0));
        assert_eq!(steps.len(), cases.len());
        for (step, &(text, _, stack, frame)) in steps.iter().zip(cases) {
            assert_eq!((step.moves_stack_pointer, step.moves_frame_pointer), (stack, frame), "{text}");
        }
    }

    #[test]
    fn x86_moves() {
        check(
            Arch::X86_64,
            &[
                ("push %rbp", "55", true, false),
                ("mov %rsp,%rbp", "4889e5", false, true),
                ("and $-64,%rsp", "4883e4c0", true, false),
                ("cmp %rax,%rsp", "4839c4", false, false),
                ("call", "e800000000", false, false),
                ("pop %rbp", "5d", true, true),
                ("leave", "c9", true, true),
            ],
        );
    }

    #[test]
    fn arm64_moves() {
        check(
            Arch::Arm64,
            &[
                ("stp x29, x30, [sp, #-16]!", "fd7bbfa9", true, false),
                ("mov x29, sp", "fd030091", false, true),
                ("sub sp, sp, #32", "ff8300d1", true, false),
                ("str x0, [sp, #8]", "e00700f9", false, false),
                ("cmp x0, #1, which writes the zero register", "1f0400f1", false, false),
                ("mov sp, x29", "bf030091", true, false),
                ("ldp x29, x30, [sp], #16", "fd7bc1a8", true, true),
            ],
        );
    }
}
