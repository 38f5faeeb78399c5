//! The instructions that have an effect: calls, and stores to anything but the stack.
//!
//! An optimiser moves arithmetic and loads to wherever they cost least, but it makes a call or a store
//! only when the source does. So these show best how often a line runs.

use probedex_schema::{Address, Arch, Effect};

use super::arm64::stores;
use super::arm64::word::words;
use super::x86;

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
            for instruction in x86::decoder(arch, bytes, Address(0)) {
                add(instruction.ip(), x86::is_call(&instruction), x86::stores_outside_stack(&instruction));
            }
        }
        Arch::Arm64 => {
            for (offset, word) in words(bytes) {
                add(offset as u64, word.is_call(), stores::stores_outside_stack(word));
            }
        }
        _ => {}
    }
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
