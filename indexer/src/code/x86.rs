//! x86: what kprobes and uprobes refuse.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use probedex_schema::{Address, AddressRange, Arch, FlowKind, Refusal};

use super::instruction::{Instruction, ProbeKind};
use super::stack::Step;

/// With IBT, the kernel moves a probe on a function's `endbr64` to the next instruction.
pub(super) const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
pub(super) const INT3: u8 = 0xcc;
pub(super) const LONGEST_INSTRUCTION: usize = 15;

#[inline]
pub(super) fn decode(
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
        let raw = &bytes[offset..offset + decoded.len()];
        let refused = match kind {
            ProbeKind::Kprobe => kprobes_refuse(&decoded, control, raw),
            ProbeKind::Uprobe => uprobes_refuse(&decoded, control, raw, arch),
        };
        let refusal = (refused || loads_stack_segment(&decoded)).then_some(Refusal::Instruction);
        visit(Instruction { offset, length: raw.len(), flow, refusal });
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

/// Such a load holds back the trap that would end the single step.
fn loads_stack_segment(decoded: &iced_x86::Instruction) -> bool {
    decoded.op0_register() == Register::SS && matches!(decoded.mnemonic(), Mnemonic::Mov | Mnemonic::Pop)
}

fn prefixes(raw: &[u8]) -> &[u8] {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    &raw[..raw.iter().take_while(is_prefix).count()]
}

#[inline]
fn kprobes_refuse(decoded: &iced_x86::Instruction, control: FlowControl, raw: &[u8]) -> bool {
    match control {
        FlowControl::Exception | FlowControl::Interrupt => true,
        FlowControl::IndirectBranch | FlowControl::IndirectCall => {
            decoded.op0_kind() != OpKind::Register || prefixes(raw).contains(&0x67)
        }
        _ if matches!(decoded.op0_kind(), OpKind::FarBranch16 | OpKind::FarBranch32) => true,
        FlowControl::Return => {
            matches!(decoded.mnemonic(), Mnemonic::Iret | Mnemonic::Iretd | Mnemonic::Iretq)
        }
        // `vmcall` and its neighbours.
        _ => decoded.op_count() == 0 && matches!(raw, [.., 0x0f, 0x01, 0xc0..=0xc7]),
    }
}

fn uprobes_refuse(decoded: &iced_x86::Instruction, control: FlowControl, raw: &[u8], arch: Arch) -> bool {
    let prefixes = prefixes(raw);
    let is_relative = matches!(
        control,
        FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch | FlowControl::Call
    );
    let is_vex = decoded.encoding() != iced_x86::EncodingKind::Legacy;
    // The kernel tests the first opcode byte, even where a VEX prefix gives it another meaning.
    let opcode = match raw[prefixes.len()..] {
        [0xc5, _, opcode, ..] | [0xc4, _, _, opcode, ..] | [0x62, _, _, _, opcode, ..] if is_vex => opcode,
        [0x40..=0x4f, opcode, ..] if arch == Arch::X86_64 => opcode,
        [opcode, ..] => opcode,
        [] => return true,
    };
    let everywhere = matches!(
        opcode,
        0x07 | 0x17 | 0x1f | 0x6c..=0x6f | 0xcc..=0xcf | 0xe4..=0xe7 | 0xec..=0xef | 0xf1 | 0xf4 | 0xfa | 0xfb
    );
    let in_64_bit = matches!(
        opcode,
        0x06 | 0x0e | 0x16 | 0x1e | 0x27 | 0x2f | 0x37 | 0x3f | 0x60..=0x62 | 0x82 | 0x9a | 0xd4..=0xd6 | 0xea
    );
    everywhere
        || (in_64_bit && arch == Arch::X86_64)
        || prefixes.iter().any(|prefix| matches!(prefix, 0x26 | 0x2e | 0x36 | 0x3e | 0xf0))
        || (is_relative && prefixes.contains(&0x66))
}

pub(super) fn addresses_used(bytes: &[u8], address: Address) -> Vec<Address> {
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
pub(super) fn may_realign_stack(bytes: &[u8]) -> bool {
    memchr::memchr_iter(0xe4, bytes).any(|at| matches!(bytes[..at].last(), Some(0x81 | 0x83)))
}

pub(super) fn steps(arch: Arch, bytes: &[u8], address: Address) -> Vec<Step> {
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
