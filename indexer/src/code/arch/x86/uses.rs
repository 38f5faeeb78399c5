//! x86: the functions that an instruction calls or names, and what it does to the stack pointer.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use probedex_schema::Address;

use crate::code::arch::instruction::{StackMove, Transfer, TransferTarget};

/// `origin` is the address of the first byte that the decoder was given.
#[inline]
pub(super) fn transfer(decoded: &Instruction, control: FlowControl, origin: Address) -> Option<Transfer> {
    use FlowControl::{Call, ConditionalBranch, IndirectBranch, IndirectCall, UnconditionalBranch};
    let target = match control {
        // `syscall` and `vmcall` count as calls too, and have no operand.
        Call | ConditionalBranch | UnconditionalBranch
            if matches!(decoded.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64) =>
        {
            TransferTarget::Direct(origin.plus(decoded.near_branch_target() as i32 as u64))
        }
        IndirectCall | IndirectBranch if decoded.is_ip_rel_memory_operand() => {
            TransferTarget::Slot(origin.plus(decoded.ip_rel_memory_address()))
        }
        IndirectCall | IndirectBranch => TransferTarget::Computed,
        _ => return None,
    };
    let is_call = matches!(control, Call | IndirectCall);
    Some(Transfer { target, is_call, is_conditional: control == ConditionalBranch })
}

/// The number that it puts in a register or in memory, if that is wide enough to be an address.
#[inline]
pub(super) fn constant(decoded: &Instruction, origin: Address) -> Option<Address> {
    let operand = match decoded.mnemonic() {
        Mnemonic::Lea if decoded.is_ip_rel_memory_operand() => {
            return Some(origin.plus(decoded.ip_rel_memory_address()));
        }
        Mnemonic::Mov => 1,
        Mnemonic::Push => 0,
        _ => return None,
    };
    matches!(decoded.op_kind(operand), OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64)
        .then(|| Address(decoded.immediate(operand)))
}

#[inline]
pub(super) fn stack_move(decoded: &Instruction) -> Option<StackMove> {
    use Mnemonic::{
        Add, And, Cmp, Enter, Lea, Leave, Mov, Pop, Popfd, Popfq, Push, Pushfd, Pushfq, Sub, Test,
    };
    let is_stack_pointer = |register| matches!(register, Register::RSP | Register::ESP);
    let is_frame_pointer = |register| matches!(register, Register::RBP | Register::EBP);
    let amount = || decoded.try_immediate(1).ok().map(|amount| i64::from(amount as i32));
    Some(match decoded.mnemonic() {
        Push | Pushfd | Pushfq | Pop | Popfd | Popfq => {
            StackMove::Grows((-decoded.stack_pointer_increment()).into())
        }
        Leave => StackMove::Released,
        Enter => StackMove::Unknown,
        _ if !is_stack_pointer(decoded.op0_register()) => return None,
        Cmp | Test => return None,
        Sub => amount().map_or(StackMove::Unknown, StackMove::Grows),
        Add => amount().map_or(StackMove::Unknown, |amount| StackMove::Grows(-amount)),
        // The stack pointer is always a multiple of its own size, so aligning it skips at most the rest.
        And => match amount() {
            Some(mask @ ..0) => StackMove::Grows((-mask - decoded.op0_register().size() as i64).max(0)),
            _ => StackMove::Unknown,
        },
        Mov if is_frame_pointer(decoded.op1_register()) => StackMove::Released,
        Lea if decoded.memory_index() != Register::None => StackMove::Unknown,
        Lea if is_frame_pointer(decoded.memory_base()) => StackMove::Released,
        Lea if is_stack_pointer(decoded.memory_base()) => {
            StackMove::Grows(-i64::from(decoded.memory_displacement32() as i32))
        }
        _ => StackMove::Unknown,
    })
}
