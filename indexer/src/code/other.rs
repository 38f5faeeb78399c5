//! The architectures for which only the instruction boundaries are known.

use probedex_schema::Arch;

use super::instruction::Instruction;

pub(super) fn decode(arch: Arch, bytes: &[u8], mut visit: impl FnMut(Instruction)) {
    let mut offset = 0;
    while let Some(rest) = bytes.get(offset..).filter(|rest| !rest.is_empty()) {
        let length = match (arch, rest) {
            (Arch::Riscv64, [first, ..]) if first & 3 != 3 => 2,
            (Arch::S390x, [0x00..=0x3f, ..]) => 2,
            (Arch::S390x, [0xc0..=0xff, ..]) => 6,
            // A prefixed instruction has the primary opcode 1.
            (Arch::Ppc64le, [_, _, _, last, ..]) if last >> 2 == 1 => 8,
            _ => 4,
        };
        visit(Instruction { offset, length, flow: None, refusal: None });
        offset += length;
    }
}
