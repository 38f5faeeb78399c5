//! The signs of code that runs whether or not the source's condition holds. A compiler can compute both arms of
//! an `if` and then pick one result, provided that they have no effect and cannot fail.

use iced_x86::{ConditionCode, FlowControl, Mnemonic, OpKind, Register};
use probedex_schema::{Address, Arch};

use super::arm64::word::{STACK_POINTER, Word, words};
use super::x86;

/// Whether `bytes` only compute, in registers and on the stack. Only x86-64 and arm64 are known.
pub(crate) fn only_computes(arch: Arch, bytes: &[u8]) -> bool {
    match arch {
        Arch::X86_64 => x86::decoder(arch, bytes, Address(0)).into_iter().all(|decoded| {
            let uses_memory = decoded.op_kinds().any(|kind| kind == OpKind::Memory)
                && !matches!(decoded.mnemonic(), Mnemonic::Lea | Mnemonic::Nop)
                && decoded.memory_base() != Register::RSP;
            decoded.flow_control() == FlowControl::Next && !uses_memory
        }),
        Arch::Arm64 => words(bytes).all(|(_, word)| {
            let is_floating_point = word.is(0x0e00_0000, 0x0e00_0000);
            let uses_stack = word.is(0x0a00_0000, 0x0800_0000) && word.first_source() == STACK_POINTER;
            word == Word::NOP || word.is_arithmetic() || is_floating_point || uses_stack
        }),
        _ => false,
    }
}

/// Whether an instruction of `bytes` picks one of two values by a condition, before any jumps or returns.
pub(crate) fn picks_before_jump(arch: Arch, bytes: &[u8]) -> bool {
    match arch {
        Arch::X86_64 => x86::decoder(arch, bytes, Address(0))
            .into_iter()
            .take_while(|decoded| decoded.flow_control() == FlowControl::Next || x86::is_call(decoded))
            // That is `cmov`, since `set` has one operand.
            .any(|decoded| decoded.condition_code() != ConditionCode::None && decoded.op_count() == 2),
        Arch::Arm64 => {
            words(bytes).take_while(|(_, word)| word.flow(Address(0)).is_none()).any(|(_, word)| {
                // `cset` is a `csinc` of the zero register with itself.
                let picks_constant = word.first_source() == 31 && word.field(16, 5) == 31;
                word.is(0x1fe0_0000, 0x1a80_0000) && !picks_constant || word.is(0x5f20_0c00, 0x1e20_0c00) // fcsel
            })
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use Arch::{Arm64, X86_64};

    use super::*;
    use crate::input::handmade::bytes;

    #[test]
    fn loads_and_jumps_do_more_than_compute() {
        let cases = [
            (X86_64, "lea (%rcx,%rcx,2),%rcx", "488d0c49", true),
            (X86_64, "mov %rax,8(%rsp)", "4889442408", true),
            (X86_64, "mov (%rax),%rax", "488b00", false),
            (X86_64, "jne", "7500", false),
            (Arm64, "add x1, x1, x1, lsl #1", "2104018b", true),
            (Arm64, "str x0, [sp, #8]", "e00700f9", true),
            (Arm64, "ldr x0, [x0]", "000040f9", false),
            (Arm64, "b.ne", "41000054", false),
        ];
        for (arch, text, code, expected) in cases {
            assert_eq!(only_computes(arch, &bytes(code)), expected, "{text}");
        }
    }

    #[test]
    fn a_conditional_move_counts_up_to_the_first_jump() {
        let cases = [
            (X86_64, "test %al,%al; cmovne %rcx,%rbx", "84c0 480f45d9", true),
            (X86_64, "ret; cmovne %rcx,%rbx", "c3 480f45d9", false),
            (X86_64, "setne %al", "0f95c0", false),
            (Arm64, "csel x0, x2, x1, ne", "4010819a", true),
            (Arm64, "ret; csel x0, x2, x1, ne", "c0035fd6 4010819a", false),
            (Arm64, "cset x0, ne", "e0079f9a", false),
        ];
        for (arch, text, code, expected) in cases {
            assert_eq!(picks_before_jump(arch, &bytes(code)), expected, "{text}");
        }
    }
}
