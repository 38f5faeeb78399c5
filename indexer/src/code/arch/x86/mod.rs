//! x86: where instructions start and where they lead.

pub(crate) mod changes;
mod refusals;
mod uses;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use probedex_schema::{Address, AddressRange, Arch, FlowKind};

use super::instruction::{FrameStep, Instruction, ProbeKind};

/// With IBT, the kernel moves a probe on a function's `endbr64` to the next instruction.
pub(crate) const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
pub(crate) const INT3: u8 = 0xcc;
pub(crate) const LONGEST_INSTRUCTION: usize = 15;

/// The opcode of a `call` with a 32-bit distance.
pub(crate) const CALL: u8 = 0xe8;

/// A decoder of `bytes`, which lie at `address`. It lets through an instruction whose prefixes or registers
/// the processor would reject.
#[inline]
pub(crate) fn decoder(arch: Arch, bytes: &[u8], address: Address) -> Decoder<'_> {
    Decoder::with_ip(bitness(arch), bytes, address.0, DecoderOptions::NO_INVALID_CHECK)
}

/// One that takes such an instruction for invalid.
fn strict_decoder(arch: Arch, bytes: &[u8], address: Address) -> Decoder<'_> {
    Decoder::with_ip(bitness(arch), bytes, address.0, DecoderOptions::NONE)
}

#[inline]
fn bitness(arch: Arch) -> u32 {
    u32::from(arch.facts().word_size) * 8
}

/// The general registers, each at its DWARF number and by its 64-bit name.
pub(crate) fn dwarf_registers(arch: Arch) -> &'static [Register] {
    use Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
    if arch == Arch::X86_64 {
        &[RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15]
    } else {
        &[RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI]
    }
}

#[inline]
pub(super) fn is_call(decoded: &iced_x86::Instruction) -> bool {
    matches!(decoded.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

/// Whether it writes its first operand to memory, other than to a slot on the stack.
#[inline]
pub(super) fn stores_outside_stack(decoded: &iced_x86::Instruction) -> bool {
    use Mnemonic::{Bt, Cmp, Div, Idiv, Imul, Jmp, Mul, Nop, Push, Test};
    let only_reads =
        matches!(decoded.mnemonic(), Cmp | Test | Bt | Push | Nop | Mul | Imul | Div | Idiv | Jmp);
    let is_spill = matches!(decoded.memory_base(), Register::RSP | Register::ESP)
        && decoded.memory_index() == Register::None;
    decoded.op0_kind() == OpKind::Memory && !only_reads && !is_spill
}

#[inline]
pub(crate) fn decode(
    arch: Arch,
    kind: ProbeKind,
    bytes: &[u8],
    address: Address,
    mut visit: impl FnMut(Instruction),
) {
    let mut decoder = decoder(arch, bytes, Address(0));
    let mut decoded = iced_x86::Instruction::default();
    while decoder.can_decode() {
        let offset = decoder.position();
        decoder.decode_out(&mut decoded);
        if decoded.is_invalid() {
            break;
        }
        let control = decoded.flow_control();
        let flow = flow(&decoded, control, address);
        let refusal = refusals::refusal(arch, kind, &decoded, bytes, offset);
        visit(Instruction {
            offset,
            length: decoded.len(),
            flow,
            refusal,
            transfer: uses::transfer(&decoded, control, address),
            constant: uses::constant(&decoded, address),
            stack_move: uses::stack_move(&decoded),
        });
    }
}

/// The length of the far jump that `bytes`, which lie at `address`, start with, if it leads to the next instruction.
///
/// That is how 32-bit code goes on in 64-bit mode, where the jump itself is invalid. The code then runs at its
/// physical address, which has the same place in a page. `pvh_start_xen` has this in Linux 5.10 and 6.1:
///
/// ```text
/// ffffffff81000640:  ea 47 06 00 01 08 00    ljmp $8, $0x1000647
/// ffffffff81000647:  b9 01 01 00 c0          mov  $0xc0000101,%ecx
/// ```
pub(crate) fn switch_to_64_bits(bytes: &[u8], address: Address) -> Option<usize> {
    const FAR_JUMP: u8 = 0xea;
    const IN_PAGE: u64 = 0xfff;
    let jump @ &[FAR_JUMP, low, high, ..] = bytes.first_chunk::<7>()? else { return None };
    let next = address.plus(jump.len() as u64);
    (u64::from(u16::from_le_bytes([low, high])) & IN_PAGE == next.0 & IN_PAGE).then_some(jump.len())
}

/// `address` is that of the first byte that the decoder was given.
#[inline]
fn flow(decoded: &iced_x86::Instruction, control: FlowControl, address: Address) -> Option<FlowKind> {
    let target = || address.plus(decoded.near_branch_target() as i32 as u64);
    match control {
        FlowControl::ConditionalBranch => Some(FlowKind::Branch(target())),
        FlowControl::UnconditionalBranch => Some(FlowKind::Jump(target())),
        FlowControl::IndirectBranch => Some(FlowKind::Indirect),
        FlowControl::Return => Some(FlowKind::Leave),
        _ => None,
    }
}

pub(crate) fn addresses_used(bytes: &[u8], address: Address) -> Vec<Address> {
    let taken = |decoded: iced_x86::Instruction| match decoded.code() {
        _ if decoded.is_ip_rel_memory_operand() && decoded.op0_register().is_gpr64() => {
            Some(decoded.ip_rel_memory_address())
        }
        Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 => Some(decoded.immediate(1)),
        _ => None,
    };
    strict_decoder(Arch::X86_64, bytes, address).into_iter().filter_map(taken).map(Address).collect()
}

/// The targets of the direct calls and jumps in x86-64 code, and the slots that indirect ones read.
pub(crate) fn targets_and_slots(bytes: &[u8], address: Address) -> Vec<Address> {
    let target = |decoded: iced_x86::Instruction| match decoded.flow_control() {
        _ if decoded.op0_kind() == OpKind::NearBranch64 => Some(decoded.near_branch_target()),
        FlowControl::IndirectCall | FlowControl::IndirectBranch if decoded.is_ip_rel_memory_operand() => {
            Some(decoded.ip_rel_memory_address())
        }
        _ => None,
    };
    strict_decoder(Arch::X86_64, bytes, address).into_iter().filter_map(target).map(Address).collect()
}

/// Whether `bytes` can hold an `and` of the stack pointer. Only after one does a function that has a
/// frame pointer give slots from the stack pointer.
pub(crate) fn may_realign_stack(bytes: &[u8]) -> bool {
    // `and $N, %rsp` is the opcode 0x81 or 0x83, and then the ModRM byte 0xe4.
    memchr::memchr_iter(0xe4, bytes).any(|at| matches!(bytes[..at].last(), Some(0x81 | 0x83)))
}

pub(crate) fn steps(arch: Arch, bytes: &[u8], address: Address) -> Vec<FrameStep> {
    let step = |decoded: iced_x86::Instruction| {
        let (control, mnemonic) = (decoded.flow_control(), decoded.mnemonic());
        let only_reads = matches!(mnemonic, Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test);
        let sets = |names: [Register; 2]| {
            mnemonic == Mnemonic::Leave || !only_reads && names.contains(&decoded.op0_register())
        };
        FrameStep {
            range: AddressRange::sized(address.plus(decoded.ip()), decoded.len() as u64),
            flow: flow(&decoded, control, address),
            is_call: is_call(&decoded),
            moves_stack_pointer: matches!(mnemonic, Mnemonic::Push | Mnemonic::Pop)
                || sets([Register::RSP, Register::ESP]),
            moves_frame_pointer: sets([Register::RBP, Register::EBP]),
        }
    };
    decoder(arch, bytes, Address(0)).into_iter().map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::handmade::bytes;

    #[test]
    fn only_a_far_jump_to_the_next_instruction_switches_modes() {
        let length = |code| switch_to_64_bits(&bytes(code), Address(0xffff_ffff_8100_0640));
        assert_eq!(length("ea 47060001 0800 b9"), Some(7));
        assert_eq!(length("ea 00070001 0800 b9"), None);
        assert_eq!(length("06 47060001 0800 b9"), None);
        assert_eq!(length("ea 4706"), None);
    }
}
