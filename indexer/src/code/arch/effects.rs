//! The instructions that have an effect: calls, and stores to anything but the stack.
//!
//! An optimiser moves arithmetic and loads to wherever they cost least, but it makes a call or a store
//! only when the source does. So these show best how often a line runs.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use probedex_schema::{Address, Arch, Effect};

/// Appends the effects in `bytes`, which lie at `address`. Nothing is known of architectures other than x86
/// and arm64.
pub(crate) fn find(arch: Arch, bytes: &[u8], address: Address, found: &mut Vec<Effect>) {
    let mut add = |offset: u64, is_call: bool, is_store: bool| {
        if is_call || is_store {
            found.push(Effect { address: address.plus(offset), is_call });
        }
    };
    match arch {
        Arch::X86_64 | Arch::I386 => {
            let bitness = u32::from(arch.facts().word_size) * 8;
            for instruction in Decoder::new(bitness, bytes, DecoderOptions::NO_INVALID_CHECK) {
                let is_call =
                    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
                add(instruction.ip(), is_call, is_x86_store(&instruction));
            }
        }
        Arch::Arm64 => {
            for (offset, &word) in (0..).step_by(4).zip(bytes.as_chunks().0) {
                let word = u32::from_le_bytes(word);
                let is_call = word & 0xfc00_0000 == 0x9400_0000 || word & 0xfeff_0000 == 0xd63f_0000;
                add(offset, is_call, is_arm64_store(word));
            }
        }
        _ => {}
    }
}

fn is_x86_store(instruction: &iced_x86::Instruction) -> bool {
    use Mnemonic::{Bt, Cmp, Div, Idiv, Imul, Jmp, Mul, Nop, Push, Test};
    let only_reads =
        matches!(instruction.mnemonic(), Cmp | Test | Bt | Push | Nop | Mul | Imul | Div | Idiv | Jmp);
    let is_spill = matches!(instruction.memory_base(), Register::RSP | Register::ESP)
        && instruction.memory_index() == Register::None;
    instruction.op0_kind() == OpKind::Memory && !only_reads && !is_spill
}

fn is_arm64_store(word: u32) -> bool {
    const STACK_POINTER: u32 = 31;
    let is = |mask: u32, value: u32| word & mask == value;
    let stores_pair = is(0x3a40_0000, 0x2800_0000);
    // One general register, or one vector register of any size.
    let stores_one = is(0x3ec0_0000, 0x3800_0000) || is(0x3e40_0000, 0x3c00_0000);
    (stores_pair || stores_one) && word >> 5 & 31 != STACK_POINTER
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_effect(arch: Arch, bytes: &[u8]) -> bool {
        let mut found = Vec::new();
        find(arch, bytes, Address(0x1000), &mut found);
        found.len() == 1
    }

    #[test]
    fn x86_calls_and_stores_count() {
        let cases: [(&str, &[u8], bool); 7] = [
            ("call .", &[0xe8, 0xfb, 0xff, 0xff, 0xff], true),
            ("call *%rax", &[0xff, 0xd0], true),
            ("mov %eax,(%rdi)", &[0x89, 0x07], true),
            ("mov %eax,8(%rsp)", &[0x89, 0x44, 0x24, 0x08], false),
            ("mov (%rdi),%eax", &[0x8b, 0x07], false),
            ("cmp %eax,(%rdi)", &[0x39, 0x07], false),
            ("nopl (%rax)", &[0x0f, 0x1f, 0x00], false),
        ];
        for (text, bytes, expected) in cases {
            assert_eq!(has_effect(Arch::X86_64, bytes), expected, "{text}");
        }
    }

    #[test]
    fn arm64_calls_and_stores_count() {
        let cases = [
            ("bl .", 0x9400_0000_u32, true),
            ("blr x8", 0xd63f_0100, true),
            ("str w1, [x0]", 0xb900_0001, true),
            ("str q0, [x0]", 0x3d80_0000, true),
            ("stp x1, x2, [x0]", 0xa900_0801, true),
            ("stp x29, x30, [sp, #-16]!", 0xa9bf_7bfd, false),
            ("ldr w1, [x0]", 0xb940_0001, false),
            ("ldrsw x1, [x0]", 0xb980_0001, false),
        ];
        for (text, word, expected) in cases {
            assert_eq!(has_effect(Arch::Arm64, &word.to_le_bytes()), expected, "{text}");
        }
    }
}
