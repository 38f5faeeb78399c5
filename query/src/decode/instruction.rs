//! Which register the faulting instruction took its address from, going by the `Code:` line of an oops.
//!
//! The index has no bytes of code, and this is no whole decoder. It reads only the operand, and trusts its reading
//! only if that gives the very address that faulted.

use probedex_schema::{Arch, Register};

use super::registers::Registers;

/// The DWARF number of each register, by its number in an x86-64 instruction.
const X86_64: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// The bytes around the faulting instruction, in memory order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct CodeBytes {
    before: Vec<u8>,
    /// From the faulting instruction on.
    here: Vec<u8>,
}

impl CodeBytes {
    /// Reads x86's `89 fb <48> 8b 47 18` or arm64's `aa0003f3 (f9400c00)`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut code = Self::default();
        for word in text.split_ascii_whitespace() {
            let digits = word.trim_matches(['<', '>', '(', ')']);
            let Some(number) = u32::from_str_radix(digits, 16).ok().filter(|_| matches!(digits.len(), 2 | 8))
            else {
                break;
            };
            let is_here = digits.len() < word.len() || !code.here.is_empty();
            let side = if is_here { &mut code.here } else { &mut code.before };
            side.extend(&number.to_le_bytes()[..digits.len() / 2]);
        }
        (!code.here.is_empty()).then_some(code)
    }

    /// The register that the instruction added an offset to, if that gives the address `fault`.
    pub(super) fn base_register(&self, arch: Arch, registers: &Registers, fault: u64) -> Option<Register> {
        match arch {
            Arch::X86_64 => x86_base(&self.here, registers, fault),
            Arch::Arm64 => arm64_base(u32::from_le_bytes(*self.here.first_chunk()?), registers, fault),
            _ => None,
        }
    }

    /// Whether the code just before has a move between the two registers. The DWARF names only one of the
    /// registers that hold a variable, and the instruction may use the other.
    pub(super) fn copies(&self, arch: Arch, a: Register, b: Register) -> bool {
        let is_pair = |x: u16, y: u16| [(x, y), (y, x)].contains(&(a.0, b.0));
        match arch {
            Arch::X86_64 => self.before.windows(3).any(|bytes| {
                let (rex, opcode, modrm) = (bytes[0], bytes[1], bytes[2]);
                let (one, other) = (rex << 1 & 8 | modrm >> 3 & 7, rex << 3 & 8 | modrm & 7);
                let is_move = rex & 0xfa == 0x48 && matches!(opcode, 0x89 | 0x8b) && modrm >= 0xc0;
                is_move && is_pair(X86_64[usize::from(one)], X86_64[usize::from(other)])
            }),
            // `mov xD, xM` is `orr xD, xzr, xM`.
            Arch::Arm64 => {
                self.before.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).any(|word| {
                    word & 0xffe0_ffe0 == 0xaa00_03e0 && is_pair(word as u16 & 31, (word >> 16) as u16 & 31)
                })
            }
            _ => false,
        }
    }
}

fn x86_base(code: &[u8], registers: &Registers, fault: u64) -> Option<Register> {
    // `lock`, the `ds` that takes its place on one CPU, and the prefixes that pick a size.
    let prefixes = code.iter().take_while(|byte| [0xf0, 0x3e, 0x66, 0xf2, 0xf3].contains(byte)).count();
    let (rex, code) = match &code[prefixes..] {
        [rex @ 0x40..=0x4f, rest @ ..] => (*rex, rest),
        rest => (0, rest),
    };
    let (modrm, mut rest) = match code {
        // A segment or an address size, a string instruction, or a vector prefix: the next byte is no operand.
        [0x64 | 0x65 | 0x67 | 0xa4..=0xaf | 0x62 | 0xc4 | 0xc5, ..] => return None,
        [0x0f, 0x38 | 0x3a, _, modrm, rest @ ..] | [0x0f, _, modrm, rest @ ..] | [_, modrm, rest @ ..] => {
            (*modrm, rest)
        }
        _ => return None,
    };
    let register = |number: u8| Register(X86_64[usize::from(number)]);
    let (mut base, mut scaled_index) = (modrm & 7, 0);
    if base == 4 {
        let sib = *rest.split_off_first()?;
        let index = rex << 2 & 8 | sib >> 3 & 7;
        if index != 4 {
            scaled_index = registers.get(register(index))? << (sib >> 6);
        }
        base = sib & 7;
    }
    let displacement = match modrm >> 6 {
        0 if base != 5 => 0,
        1 => i64::from(*rest.first()? as i8),
        2 => i64::from(i32::from_le_bytes(*rest.first_chunk()?)),
        _ => return None,
    };
    let base = register(rex << 3 & 8 | base);
    let address = registers.get(base)?.wrapping_add(scaled_index).wrapping_add_signed(displacement);
    (address == fault).then_some(base)
}

/// Every load and store but that of a literal has its base in bits 5 to 9.
fn arm64_base(word: u32, registers: &Registers, fault: u64) -> Option<Register> {
    /// The furthest that an immediate reaches up, and down.
    const REACH: std::ops::Range<i64> = -1024..65536;
    let is_access = word & 0x0a00_0000 == 0x0800_0000 && word & 0x3b00_0000 != 0x1800_0000;
    let base = Register((word >> 5) as u16 & 31);
    let distance = fault.wrapping_sub(registers.get(base)?) as i64;
    (is_access && REACH.contains(&distance)).then_some(base)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes are those that GNU as gives.
    #[test]
    fn the_base_is_found_only_if_it_gives_the_faulting_address() {
        let mut registers = Registers::default();
        registers
            .read_line("RDI: 0000000000000000 RCX: 0000000000000002 R12: 0000000000001000", Arch::X86_64);
        registers.read_line("x19: 0000000000000000", Arch::Arm64);
        let cases = [
            ("mov 0x18(%rdi),%rax", Arch::X86_64, "90 <48> 8b 47 18", 0x18, Some(5)),
            ("the same, with another address", Arch::X86_64, "<48> 8b 47 18", 0x20, None),
            (
                "movzwl 0x100(%r12,%rcx,4),%eax",
                Arch::X86_64,
                "<41> 0f b7 84 8c 00 01 00 00",
                0x1108,
                Some(12),
            ),
            ("lock incl (%rdi)", Arch::X86_64, "<f0> ff 07", 0, Some(5)),
            ("mov %gs:(%rdi),%eax", Arch::X86_64, "<65> 8b 07", 0, None),
            ("rep movsb", Arch::X86_64, "<f3> a4 07", 0, None),
            ("ldr x0, [x19, #24]", Arch::Arm64, "aa0003f3 (f9400e60)", 0x18, Some(19)),
            ("add x0, x19, #24", Arch::Arm64, "(91006260)", 0x18, None),
        ];
        for (name, arch, code, fault, base) in cases {
            let found = CodeBytes::parse(code).unwrap().base_register(arch, &registers, fault);
            assert_eq!(found, base.map(Register), "{name}");
        }
    }

    #[test]
    fn a_move_before_the_fault_joins_two_registers() {
        // mov %rdi,%r12, and mov x19, x0.
        for (arch, code, from, to) in
            [(Arch::X86_64, "49 89 fc <90>", 5, 12), (Arch::Arm64, "aa0003f3 (d503201f)", 0, 19)]
        {
            let copies = |a, b| CodeBytes::parse(code).unwrap().copies(arch, Register(a), Register(b));
            assert!(copies(from, to) && copies(to, from) && !copies(from, 3));
        }
    }
}
