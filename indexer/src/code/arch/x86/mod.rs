//! x86: where instructions start and where they lead.

pub(crate) mod changes;
mod refusals;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Mnemonic, Register};
use probedex_schema::{Address, AddressRange, Arch, FlowKind};

use super::instruction::{Instruction, ProbeKind, Step};

/// With IBT, the kernel moves a probe on a function's `endbr64` to the next instruction.
pub(crate) const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
pub(crate) const INT3: u8 = 0xcc;
pub(crate) const LONGEST_INSTRUCTION: usize = 15;

#[inline]
pub(crate) fn decode(
    arch: Arch,
    kind: ProbeKind,
    bytes: &[u8],
    address: Address,
    mut visit: impl FnMut(Instruction),
) {
    let bitness = u32::from(arch.facts().word_size) * 8;
    let mut decoder = Decoder::new(bitness, bytes, DecoderOptions::NO_INVALID_CHECK);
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
        visit(Instruction { offset, length: decoded.len(), flow, refusal });
    }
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
    Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE)
        .into_iter()
        .filter_map(taken)
        .map(Address)
        .collect()
}

/// Whether `bytes` can hold an `and` of the stack pointer. Only after one does a function that has a
/// frame pointer give slots from the stack pointer.
pub(crate) fn may_realign_stack(bytes: &[u8]) -> bool {
    memchr::memchr_iter(0xe4, bytes).any(|at| matches!(bytes[..at].last(), Some(0x81 | 0x83)))
}

pub(crate) fn steps(arch: Arch, bytes: &[u8], address: Address) -> Vec<Step> {
    let step = |decoded: iced_x86::Instruction| {
        let (control, mnemonic) = (decoded.flow_control(), decoded.mnemonic());
        let only_reads = matches!(mnemonic, Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test);
        let sets = |names: [Register; 2]| {
            mnemonic == Mnemonic::Leave || !only_reads && names.contains(&decoded.op0_register())
        };
        Step {
            range: AddressRange::sized(address.plus(decoded.ip()), decoded.len() as u64),
            flow: flow(&decoded, control, address),
            is_call: matches!(control, FlowControl::Call | FlowControl::IndirectCall),
            moves_stack_pointer: matches!(mnemonic, Mnemonic::Push | Mnemonic::Pop)
                || sets([Register::RSP, Register::ESP]),
            moves_frame_pointer: sets([Register::RBP, Register::EBP]),
        }
    };
    let bitness = u32::from(arch.facts().word_size) * 8;
    Decoder::new(bitness, bytes, DecoderOptions::NO_INVALID_CHECK).into_iter().map(step).collect()
}
