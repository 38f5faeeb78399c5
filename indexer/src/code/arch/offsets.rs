//! The instructions that load a word from a register plus a constant, or that compute such an address.

use iced_x86::{Code, Register as X86Register};
use probedex_schema::{Address, Arch, Register};

use super::arm64::word::words;
use super::x86;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OffsetUse {
    /// Where its instruction ends.
    pub(crate) end: Address,
    pub(crate) base: Register,
    pub(crate) offset: i64,
    /// Whether it loads the word there. Otherwise its result is the address.
    pub(crate) is_load: bool,
}

/// Those in `bytes`, which lie at `address`, in order. Only x86-64 and arm64 are known.
pub(crate) fn uses(arch: Arch, bytes: &[u8], address: Address) -> Vec<OffsetUse> {
    let mut found = Vec::new();
    match arch {
        Arch::X86_64 => {
            for decoded in x86::decoder(arch, bytes, address) {
                let (base, offset) = match decoded.code() {
                    Code::Mov_r64_rm64 | Code::Lea_r64_m if decoded.memory_index() == X86Register::None => {
                        (decoded.memory_base(), decoded.memory_displacement64())
                    }
                    Code::Add_rm64_imm8 | Code::Add_rm64_imm32 => {
                        (decoded.op0_register(), decoded.immediate(1))
                    }
                    _ => continue,
                };
                let number = x86::dwarf_registers(arch).iter().position(|&register| register == base);
                found.extend(number.map(|number| OffsetUse {
                    end: Address(decoded.next_ip()),
                    base: Register(number as u16),
                    offset: offset as i64,
                    is_load: decoded.code() == Code::Mov_r64_rm64,
                }));
            }
        }
        Arch::Arm64 => {
            for (at, word) in words(bytes) {
                let (end, base) = (address.plus(at as u64 + 4), Register(word.first_source() as u16));
                let mut add = |offset, is_load| found.push(OffsetUse { end, base, offset, is_load });
                if let Some((_, offset)) = word.slot().filter(|_| word.is_plain_load()) {
                    add(offset.into(), true);
                } else if word.is(0xffc0_0000, 0xa940_0000) {
                    // `ldp`
                    (0..2).for_each(|second| add((word.signed_field(15, 7) + second) * 8, true));
                } else if word.is(0xffc0_0000, 0x9100_0000) {
                    add(word.field(10, 12).into(), false);
                }
            }
        }
        _ => {}
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::handmade::bytes;

    #[test]
    fn a_load_is_told_from_an_address() {
        let found = |arch, code| {
            let all = uses(arch, &bytes(code), Address(0));
            Vec::from_iter(all.iter().map(|one| (one.end.0, one.base.0, one.offset, one.is_load)))
        };
        // mov 8(%rdx),%rcx; lea 16(%rdx),%rax; add $24,%rdx; mov %rcx,%rax
        let expected = [(4, 1, 8, true), (8, 1, 16, false), (12, 1, 24, false)];
        assert_eq!(found(Arch::X86_64, "488b4a08 488d4210 4883c218 488bc1"), expected);
        // ldr x1, [x26, #8]; add x0, x26, #16; ldp x1, x2, [x26, #24]; str x1, [x26, #8]
        let expected = [(4, 26, 8, true), (8, 26, 16, false), (12, 26, 24, true), (12, 26, 32, true)];
        assert_eq!(found(Arch::Arm64, "410740f9 40430091 418b41a9 410700f9"), expected);
    }
}
