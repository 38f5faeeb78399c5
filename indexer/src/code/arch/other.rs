//! The architectures for which only the instruction boundaries, the jumps and the calls are known.

use probedex_schema::{Address, Arch, FlowKind};

use super::instruction::{Instruction, Transfer, TransferTarget, signed_field};

pub(crate) fn decode(arch: Arch, bytes: &[u8], address: Address, mut visit: impl FnMut(Instruction)) {
    let (mut offset, mut previous) = (0, &[][..]);
    while let Some(rest) = bytes.get(offset..).filter(|rest| !rest.is_empty()) {
        let length = match (arch, rest) {
            (Arch::Riscv64, [first, ..]) if first & 3 != 3 => 2,
            (Arch::S390x, [0x00..=0x3f, ..]) => 2,
            (Arch::S390x, [0xc0..=0xff, ..]) => 6,
            // A prefixed instruction has the primary opcode 1.
            (Arch::Ppc64le, [_, _, _, last, ..]) if last >> 2 == 1 => 8,
            _ => 4,
        };
        let at = address.plus(offset as u64);
        let flow = match (arch, rest.get(..length).unwrap_or_default()) {
            (Arch::S390x, instruction) => s390x(instruction, at),
            (Arch::Riscv64, &[a, b]) => riscv_compressed(u16::from_le_bytes([a, b]).into(), at),
            (Arch::Riscv64, &[a, b, c, d]) => riscv(u32::from_le_bytes([a, b, c, d]), at),
            (Arch::Ppc64le, &[a, b, c, d]) => power(u32::from_le_bytes([a, b, c, d]), at),
            (Arch::Arm, &[a, b, c, d]) => arm(u32::from_le_bytes([a, b, c, d]), at),
            _ => None,
        };
        let instruction = rest.get(..length).unwrap_or_default();
        let transfer = linking(arch, instruction, previous, at).or_else(|| jumping(flow?, at));
        visit(Instruction {
            offset,
            length,
            flow,
            refusal: None,
            transfer,
            constant: None,
            stack_move: None,
        });
        (offset, previous) = (offset + length, instruction);
    }
}

/// The transfer of a jump at `at` that has `flow`.
fn jumping(flow: FlowKind, at: Address) -> Option<Transfer> {
    let target = match flow {
        FlowKind::Indirect => TransferTarget::Computed,
        // A return is given as a jump to itself, which is also how a module's jump looks until it is relocated.
        FlowKind::Leave => TransferTarget::Direct(at),
        FlowKind::Branch(target) if target == conditional_return(at) => TransferTarget::Direct(at),
        FlowKind::Jump(target) | FlowKind::Branch(target) => TransferTarget::Direct(target),
    };
    Some(Transfer { target, is_call: false, is_conditional: matches!(flow, FlowKind::Branch(_)) })
}

/// The transfer of `instruction` if it is a call, or the second half of one of RISC-V's far jumps.
fn linking(arch: Arch, instruction: &[u8], previous: &[u8], at: Address) -> Option<Transfer> {
    let little_endian = |bytes: &[u8]| Some(u32::from_le_bytes(bytes.try_into().ok()?));
    let direct = |distance: i64| TransferTarget::Direct(at.plus(distance as u64));
    let call = |target, is_conditional| Some(Transfer { target, is_call: true, is_conditional });
    match (arch, instruction) {
        // `brasl`, `bras` and `basr`. With register 0, `basr` only gets its own address.
        (Arch::S390x, &[0xc0, operands, a, b, c, d]) if operands & 15 == 5 => {
            call(direct(2 * i64::from(i32::from_be_bytes([a, b, c, d]))), false)
        }
        (Arch::S390x, &[0xa7, 0xe5, high, low]) => {
            call(direct(2 * i64::from(i16::from_be_bytes([high, low]))), false)
        }
        (Arch::S390x, &[0x0d, operands]) if operands & 15 != 0 => call(TransferTarget::Computed, false),
        // `c.jalr`. With register 0, it is `c.ebreak`.
        (Arch::Riscv64, &[low, high]) => {
            let word = u16::from_le_bytes([low, high]);
            call(TransferTarget::Computed, false).filter(|_| word & 0xf07f == 0x9002 && word != 0x9002)
        }
        (Arch::Riscv64, _) => {
            let word = little_endian(instruction)?;
            let (is_call, base) = (word >> 7 & 31 != 0, word >> 15 & 31);
            let auipc = little_endian(previous).filter(|auipc| auipc & 0xfff == base << 7 | 0x17);
            match (word & 0x7f, auipc) {
                (0x6f, _) if is_call => call(direct(scattered(word, RISCV_JAL)), false),
                (0x67, Some(auipc)) => {
                    let distance = (signed_field(auipc, 12, 20) << 12) - 4 + signed_field(word, 20, 12);
                    Some(Transfer { target: direct(distance), is_call, is_conditional: false })
                }
                (0x67, None) if is_call => call(TransferTarget::Computed, false),
                _ => None,
            }
        }
        (Arch::Ppc64le, _) => {
            let word = little_endian(instruction).filter(|word| word & 1 == 1)?;
            match (word >> 26, word >> 1 & 0x3ff) {
                (18, _) => call(direct(signed_field(word, 2, 24) * 4), false), // bl
                (19, 16 | 528) => call(TransferTarget::Computed, word >> 21 & 0x14 != 0x14), // bclrl, bcctrl
                _ => None,
            }
        }
        (Arch::Arm, _) => {
            let word = little_endian(instruction)?;
            let (distance, is_conditional) = (signed_field(word, 0, 24) * 4 + 8, word >> 28 < 0xe);
            if word >> 25 == 0x7d {
                // `blx`, to Thumb code, which can start halfway through a word.
                call(direct(distance + i64::from(word >> 23 & 2)), false)
            } else if word & 0x0f00_0000 == 0x0b00_0000 {
                call(direct(distance), is_conditional) // bl
            } else {
                call(TransferTarget::Computed, is_conditional).filter(|_| word & 0x0fff_fff0 == 0x012f_ff30) // blx
            }
        }
        _ => None,
    }
}

/// A branch to itself is one that a module's loader has yet to point elsewhere.
fn relative(at: Address, distance: i64, always: bool) -> FlowKind {
    match (distance, always) {
        (0, _) => leave(at, always),
        (_, true) => FlowKind::Jump(at.plus(distance as u64)),
        (_, false) => FlowKind::Branch(at.plus(distance as u64)),
    }
}

fn leave(at: Address, always: bool) -> FlowKind {
    if always { FlowKind::Leave } else { FlowKind::Branch(conditional_return(at)) }
}

/// A return that depends on a condition is a branch to this place, far outside the function.
pub(crate) fn conditional_return(at: Address) -> Address {
    at.plus(1 << 31)
}

fn arm(word: u32, at: Address) -> Option<FlowKind> {
    const ALWAYS: u32 = 0xe;
    /// Marks a separate set of instructions, which has no plain jump.
    const NO_CONDITION: u32 = 0xf;
    let is = |mask: u32, value: u32| word & mask == value;
    let condition = word >> 28;
    let always = condition == ALWAYS;
    // `bx lr`, `mov pc, lr`, and a load of the program counter from the stack, with others or alone.
    let returns = is(0x0fff_ffff, 0x012f_ff1e)
        || is(0x0fff_ffff, 0x01a0_f00e)
        || is(0x0e5f_8000, 0x081d_8000)
        || is(0x0fff_ffff, 0x049d_f004);
    // `bx`, or an `add` or `ldr` into the program counter.
    let is_indirect =
        is(0x0fff_fff0, 0x012f_ff10) || is(0x0ff0_f000, 0x0080_f000) || is(0x0c10_f000, 0x0410_f000);
    if condition == NO_CONDITION {
        None
    } else if is(0x0f00_0000, 0x0a00_0000) {
        // `b` counts from the instruction after the next.
        Some(relative(at, signed_field(word, 0, 24) * 4 + 8, always))
    } else if returns {
        Some(leave(at, always))
    } else {
        is_indirect.then_some(FlowKind::Indirect)
    }
}

fn power(word: u32, at: Address) -> Option<FlowKind> {
    let (links, always) = (word & 1 == 1, word >> 21 & 0x14 == 0x14);
    // The primary opcode, and the extended one.
    match (word >> 26, word >> 1 & 0x3ff) {
        _ if links => None,
        (18, _) => Some(relative(at, signed_field(word, 2, 24) * 4, true)), // b
        (16, _) => Some(relative(at, signed_field(word, 2, 14) * 4, always)), // bc
        (19, 16) => Some(leave(at, always)),                                // bclr
        (19, 528) => Some(FlowKind::Indirect),                              // bcctr
        _ => None,
    }
}

/// RISC-V scatters a distance over an instruction. `fields` are (lowest bit, width), from the sign on.
fn scattered(word: u32, fields: &[(u32, u32)]) -> i64 {
    let sign = signed_field(word, fields[0].0, 1);
    2 * fields[1..]
        .iter()
        .fold(sign, |high, &(low, width)| high << width | i64::from(word >> low & ((1 << width) - 1)))
}

/// The fields of the distance in a `jal`.
const RISCV_JAL: &[(u32, u32)] = &[(31, 1), (12, 8), (20, 1), (21, 10)];

fn riscv_through(register: u32) -> FlowKind {
    const RETURN_ADDRESS: u32 = 1;
    if register == RETURN_ADDRESS { FlowKind::Leave } else { FlowKind::Indirect }
}

fn riscv(word: u32, at: Address) -> Option<FlowKind> {
    // The opcode, and the register that gets the return address. A jump has register 0 there.
    match (word & 0x7f, word >> 7 & 31) {
        // `beq` and the other branches, `jal`, and `jalr`.
        (0x63, _) => Some(relative(at, scattered(word, &[(31, 1), (7, 1), (25, 6), (8, 4)]), false)),
        (0x6f, 0) => Some(relative(at, scattered(word, RISCV_JAL), true)),
        (0x67, 0) => Some(riscv_through(word >> 15 & 31)),
        _ => None,
    }
}

fn riscv_compressed(word: u32, at: Address) -> Option<FlowKind> {
    const JUMP: &[(u32, u32)] = &[(12, 1), (8, 1), (9, 2), (6, 1), (7, 1), (2, 1), (11, 1), (3, 3)];
    const BRANCH: &[(u32, u32)] = &[(12, 1), (5, 2), (2, 1), (10, 2), (3, 2)];
    match word & 0xe003 {
        // `c.j`, `c.beqz` and `c.bnez`, and `c.jr`.
        0xa001 => Some(relative(at, scattered(word, JUMP), true)),
        0xc001 | 0xe001 => Some(relative(at, scattered(word, BRANCH), false)),
        0x8002 if word & 0x107c == 0 => Some(riscv_through(word >> 7 & 31)),
        _ => None,
    }
}

fn s390x(instruction: &[u8], at: Address) -> Option<FlowKind> {
    let short = |high, low| 2 * i64::from(i16::from_be_bytes([high, low]));
    match *instruction {
        // `bcr`, `brc` and `brcl` with an empty mask do nothing, and so does `bcr` to register 0.
        [0x07, 0x00..=0x0f] | [0xa7 | 0xc0, 0x04, ..] => None,
        [0x07, operands] if operands & 15 == 14 => Some(leave(at, operands >> 4 == 15)),
        [0x07, operands] if operands & 15 != 0 => Some(FlowKind::Indirect),
        [0xa7, operands, high, low] if matches!(operands & 15, 4 | 6 | 7) => {
            Some(relative(at, short(high, low), operands == 0xf4))
        }
        [0xc0, operands, a, b, c, d] if operands & 15 == 4 => {
            Some(relative(at, 2 * i64::from(i32::from_be_bytes([a, b, c, d])), operands == 0xf4))
        }
        // Branches on an index, and those that compare first.
        [0x84 | 0x85, _, high, low]
        | [0xec, _, high, low, _, 0x44 | 0x45 | 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f] => {
            Some(relative(at, short(high, low), false))
        }
        _ => None,
    }
}
