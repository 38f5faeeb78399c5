//! The jump tables of the other architectures, and the jumps that only look like returns.

use probedex_schema::Arch;

use super::findings::{Encoded, JumpSource};

/// The decoders take a jump to itself for one that leaves, as it does in a module that is not loaded
/// yet. In a program it is `for (;;);`.
pub(super) fn is_endless_loop(arch: Arch, instruction: &[u8]) -> bool {
    matches!(
        (arch, instruction),
        (Arch::Arm64, [0, 0, 0, 0x14])
            | (Arch::Arm, [0xfe, 0xff, 0xff, 0xea])
            | (Arch::Ppc64le, [0, 0, 0, 0x48])
            | (Arch::Riscv64, [0x6f, 0, 0, 0] | [0x01, 0xa0])
            | (Arch::S390x, [0xa7, 0xf4, 0, 0] | [0xc0, 0xf4, 0, 0, 0, 0])
    )
}

/// The instruction as a number, on a little-endian machine.
fn number(encoded: &Encoded<'_>) -> u32 {
    encoded.bytes.iter().take(4).rfold(0, |high, &byte| high << 8 | u32::from(byte))
}

/// `run` is an indirect jump and the instructions before it, the nearest first.
pub(super) fn jump_source(arch: Arch, run: &[Encoded<'_>]) -> JumpSource {
    let is_table = run.split_first().is_some_and(|(jump, earlier)| match arch {
        Arch::Arm => arm_indexes_table(number(jump), earlier),
        Arch::Ppc64le => power_adds_target(earlier),
        Arch::Riscv64 => earlier.first().is_some_and(|last| riscv_adds_target(number(jump), number(last))),
        Arch::S390x => earlier.first().is_some_and(|last| s390x_adds_target(jump.bytes, last.bytes)),
        _ => false,
    });
    if is_table { JumpSource::Sum } else { JumpSource::Unknown }
}

/// `add pc, …`, or `ldr pc, [BASE, INDEX, lsl #2]` from a table that follows in the code.
fn arm_indexes_table(jump: u32, earlier: &[Encoded<'_>]) -> bool {
    const PROGRAM_COUNTER: u32 = 15;
    let base = jump >> 16 & 15;
    // `adr BASE, table`.
    let takes_address = |word: u32| word & 0x0fff_f000 == 0x028f_0000 | base << 12;
    let is_in_code = base == PROGRAM_COUNTER || earlier.iter().take(3).map(number).any(takes_address);
    jump & 0x0ff0_f000 == 0x0080_f000 || jump & 0x0ff0_fff0 == 0x0790_f100 && is_in_code
}

/// `add` into the register that a `mtctr` then hands to the `bctr`.
fn power_adds_target(earlier: &[Encoded<'_>]) -> bool {
    let moves_to_counter = |word: &u32| word & 0xfc1f_ffff == 0x7c09_03a6;
    let adds = |register: u32, word: u32| word & 0xffe0_07ff == 0x7c00_0214 | register << 21;
    let mut words = earlier.iter().map(number);
    words.find(moves_to_counter).is_some_and(|mtctr| words.take(2).any(|word| adds(mtctr >> 21 & 31, word)))
}

/// `add` or `c.add` into the register of the `jr` that follows.
fn riscv_adds_target(jump: u32, previous: u32) -> bool {
    let register = if jump & 3 == 3 { jump >> 15 & 31 } else { jump >> 7 & 31 };
    let adds = previous & 0xfe00_707f == 0x33 || previous & 0xffff_f003 == 0x9002 && previous & 0x7c != 0;
    adds && previous >> 7 & 31 == register
}

/// `agr`, `agfr`, `ag` or `agf` into the register of the `br` that follows.
fn s390x_adds_target(jump: &[u8], previous: &[u8]) -> bool {
    match (jump, previous) {
        ([_, target], [0xb9, 0x08 | 0x18, _, registers] | [0xe3, registers, _, _, _, 0x08 | 0x18]) => {
            registers >> 4 == target & 15
        }
        _ => false,
    }
}
