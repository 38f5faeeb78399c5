//! x86: what kprobes and uprobes refuse.

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};
use probedex_schema::{Arch, Refusal};

use crate::code::instruction::ProbeKind;

/// Why `decoded`, whose bytes are `raw`, takes no probe.
#[inline]
pub(super) fn refusal(
    arch: Arch,
    kind: ProbeKind,
    decoded: &iced_x86::Instruction,
    raw: &[u8],
) -> Option<Refusal> {
    let refused = match kind {
        ProbeKind::Kprobe => kprobes_refuse(decoded, decoded.flow_control(), raw),
        ProbeKind::Uprobe => uprobes_refuse(decoded, decoded.flow_control(), raw, arch),
    };
    (refused || loads_stack_segment(decoded)).then_some(Refusal::Instruction)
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
