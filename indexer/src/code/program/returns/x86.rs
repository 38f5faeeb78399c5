//! x86: the instructions that tell how a function ends, and what it does with the stack.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use probedex_schema::{Address, Arch};

use super::call_frames::row_at;
use super::findings::{Encoded, JumpSource, StackUses};
use crate::code::arch::x86::{decoder, dwarf_registers};
use crate::input::call_frames::Row;

fn decode(arch: Arch, encoded: Encoded<'_>) -> Instruction {
    decoder(arch, encoded.bytes, encoded.address).decode()
}

fn writes(instruction: &Instruction, register: Register) -> bool {
    instruction.op0_register().full_register() == register.full_register()
        && !matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push)
}

/// The base register and the offset of a memory operand that has no index.
fn slot(instruction: &Instruction) -> Option<(Register, i64)> {
    let base = instruction.memory_base();
    (base != Register::None && instruction.memory_index() == Register::None)
        .then(|| (base.full_register(), (instruction.memory_displacement32() as i32).into()))
}

/// `run` is an indirect jump and the instructions before it, the nearest first. A `switch` is one of:
///
/// ```text
/// movslq (%rdx,%rax,4),%rax       jmp *table(,%rax,8)       lea table(%rip),%rcx
/// add    %rdx,%rax                                          jmp *(%rcx,%rax,8)
/// jmp    *%rax
/// ```
pub(super) fn jump_source(arch: Arch, run: &[Encoded<'_>]) -> JumpSource {
    let mut decoded = run.iter().map(|&encoded| decode(arch, encoded));
    let Some(jump) = decoded.next() else { return JumpSource::Unknown };
    // Control does not come from an earlier return or jump, and a call overwrites the registers.
    let mut earlier = decoded.take_while(|instruction| {
        matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
    });
    let mut load = jump;
    if jump.op0_kind() == OpKind::Register {
        let Some(writer) = earlier.find(|earlier| writes(earlier, jump.op0_register())) else {
            return JumpSource::Unknown;
        };
        match (writer.mnemonic(), writer.op1_kind()) {
            (Mnemonic::Add, OpKind::Register | OpKind::Memory) => return JumpSource::Sum,
            (Mnemonic::Lea, _) if writer.memory_index() != Register::None => return JumpSource::Sum,
            (Mnemonic::Mov, OpKind::Memory) => load = writer,
            _ => return JumpSource::Unknown,
        }
    }
    let table = match (load.memory_base(), load.memory_index()) {
        (_, Register::None) => None,
        (Register::None, _) => Some(load.memory_displacement64()),
        (base, _) => earlier
            .find(|earlier| writes(earlier, base))
            .filter(|writer| writer.mnemonic() == Mnemonic::Lea && writer.is_ip_rel_memory_operand())
            .map(|writer| writer.ip_rel_memory_address().wrapping_add(load.memory_displacement64())),
    };
    table.map_or(JumpSource::Unknown, |table| JumpSource::Table(Address(table)))
}

/// A `ret` after such an instruction is a jump in disguise, as in a retpoline.
pub(super) fn replaces_top_of_stack(arch: Arch, encoded: Encoded<'_>) -> bool {
    let instruction = decode(arch, encoded);
    match instruction.mnemonic() {
        Mnemonic::Push => true,
        Mnemonic::Mov => {
            instruction.op0_kind() == OpKind::Memory && slot(&instruction) == Some((Register::RSP, 0))
        }
        _ => false,
    }
}

/// The target of a direct call.
pub(super) fn callee(arch: Arch, encoded: Encoded<'_>) -> Option<Address> {
    let instruction = decode(arch, encoded);
    instruction.is_call_near().then(|| Address(instruction.near_branch_target()))
}

/// Whether control goes on after `run`, which has its last instruction first. A call or a system call
/// that ends a function is one that does not come back.
pub(super) fn goes_on_after(arch: Arch, run: &[Encoded<'_>]) -> bool {
    let mut decoded = run.iter().map(|&encoded| decode(arch, encoded));
    decoded.find(|instruction| instruction.mnemonic() != Mnemonic::Nop).is_some_and(|last| {
        matches!(last.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
            && last.mnemonic() != Mnemonic::Hlt
    })
}

pub(super) fn stack_uses(arch: Arch, code: Encoded<'_>, rows: &[Row], watched: &[Address]) -> StackUses {
    let (word, mut uses) = (i64::from(arch.facts().word_size), StackUses::default());
    for instruction in decoder(arch, code.bytes, code.address) {
        let mnemonic = instruction.mnemonic();
        let cfa = row_at(rows, Address(instruction.ip())).and_then(|row| row.cfa);
        let cfa = cfa.and_then(|(register, offset)| {
            Some((*dwarf_registers(arch).get(usize::from(register.0))?, offset))
        });
        // Alignment after the last instruction has no rows.
        uses.is_undescribed |= cfa.is_none() && !matches!(mnemonic, Mnemonic::Nop | Mnemonic::Int3);

        let return_slot = cfa.map(|(register, offset)| (register, offset.wrapping_sub(word)));
        // `lock orq $0,(%rsp)` is a memory fence, which leaves the word as it is.
        let accessed =
            slot(&instruction).filter(|_| mnemonic != Mnemonic::Nop && !instruction.has_lock_prefix());
        let accessed = if mnemonic == Mnemonic::Pop { Some((Register::RSP, 0)) } else { accessed };
        uses.reads_return_address |= accessed.is_some() && accessed == return_slot;

        // `__builtin_frame_address`, and `__builtin_return_address` for a caller's frame.
        if cfa == Some((Register::RBP, 2 * word)) {
            let copies_frame_pointer = mnemonic == Mnemonic::Mov
                && instruction.op1_register().full_register() == Register::RBP
                && !writes(&instruction, Register::RSP);
            uses.walks_frames |= copies_frame_pointer || accessed == Some((Register::RBP, 0));
        }
        uses.switches_stacks |= switches_stacks(&instruction, cfa.map(|(register, _)| register));
        uses.calls_watched |= watched.contains(&Address(instruction.near_branch_target()));
    }
    uses
}

/// A compiler loads the stack pointer only to undo an `alloca` or an alignment. The frame is then found
/// from another register, `frame_base`, and the old value is in a register or in the frame.
fn switches_stacks(instruction: &Instruction, frame_base: Option<Register>) -> bool {
    let is_load = matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Xchg | Mnemonic::Pop);
    let is_swap = instruction.mnemonic() == Mnemonic::Xchg
        && instruction.op1_register().full_register() == Register::RSP;
    if !(is_swap || is_load && writes(instruction, Register::RSP)) {
        return false;
    }
    match (instruction.op1_register().full_register(), instruction.memory_base().full_register()) {
        _ if is_swap => true,
        (Register::RBP, _) | (_, Register::RBP) => frame_base == Some(Register::RSP),
        (_, Register::None | Register::RSP) => frame_base.is_none_or(|base| base == Register::RSP),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `instructions` are in the order in which they run, from address 0x1000 on.
    fn source_of(instructions: &[&[u8]]) -> JumpSource {
        let (mut run, mut address) = (Vec::new(), Address(0x1000));
        for bytes in instructions {
            run.insert(0, Encoded { address, bytes });
            address = address.plus(bytes.len() as u64);
        }
        jump_source(Arch::X86_64, &run)
    }

    const JUMP_TO_RAX: &[u8] = &[0xff, 0xe0];
    const ADD_RDX_TO_RAX: &[u8] = &[0x48, 0x01, 0xd0];

    #[test]
    fn a_sum_is_a_jump_table_only_if_it_is_what_the_jump_takes() {
        let (load_rax_through_itself, ret) = (&[0x48, 0x8b, 0x00], &[0xc3]);
        assert_eq!(source_of(&[ADD_RDX_TO_RAX, JUMP_TO_RAX]), JumpSource::Sum);
        assert_eq!(source_of(&[ADD_RDX_TO_RAX, load_rax_through_itself, JUMP_TO_RAX]), JumpSource::Unknown);
        assert_eq!(source_of(&[ADD_RDX_TO_RAX, ret, JUMP_TO_RAX]), JumpSource::Unknown);
    }

    #[test]
    fn a_table_of_pointers_is_found_by_its_address() {
        let absolute = &[0xff, 0x24, 0xc5, 0x00, 0x20, 0x40, 0x00]; // jmp *0x402000(,%rax,8)
        let address = &[0x48, 0x8d, 0x0d, 0x09, 0x01, 0x00, 0x00]; // lea 0x109(%rip),%rcx
        let indexed = &[0xff, 0x24, 0xc1]; // jmp *(%rcx,%rax,8)
        assert_eq!(source_of(&[absolute]), JumpSource::Table(Address(0x40_2000)));
        assert_eq!(source_of(&[address, indexed]), JumpSource::Table(Address(0x1110)));
        assert_eq!(source_of(&[indexed]), JumpSource::Unknown);
    }
}
