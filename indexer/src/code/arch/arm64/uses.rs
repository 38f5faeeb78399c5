//! arm64: the functions that an instruction calls or names, and what it does to the stack pointer.

use probedex_schema::{Address, FlowKind};

use super::word::{FRAME_POINTER, STACK_POINTER, Word};
use crate::code::arch::instruction::{StackMove, Transfer, TransferTarget};

/// `word` lies at `address`, and has `flow`.
#[inline]
pub(super) fn transfer(word: Word, address: Address, flow: Option<FlowKind>) -> Option<Transfer> {
    let is_call = word.is_call();
    let target = match (word.direct_target(address), flow) {
        (Some(target), _) | (_, Some(FlowKind::Branch(target))) => TransferTarget::Direct(target),
        _ if is_call || flow == Some(FlowKind::Indirect) => TransferTarget::Computed,
        _ => return None,
    };
    Some(Transfer { target, is_call, is_conditional: matches!(flow, Some(FlowKind::Branch(_))) })
}

/// The address that an `adr` at `address` computes.
#[inline]
pub(super) fn constant(word: Word, address: Address) -> Option<Address> {
    let distance = word.signed_field(5, 19) << 2 | i64::from(word.field(29, 2));
    word.is(0x9f00_0000, 0x1000_0000).then(|| address.plus(distance as u64))
}

#[inline]
pub(super) fn stack_move(word: Word) -> Option<StackMove> {
    let is_from_stack_pointer = word.first_source() == STACK_POINTER;
    // As in `stp x29, x30, [sp, #-16]!`. The offset counts in registers, of a size that the top bits give.
    if word.is(0x3a80_0000, 0x2880_0000) {
        let size = match (word.field(26, 1), word.field(30, 2)) {
            (1, scale) => 4 << scale,
            (_, scale) => 4 << (scale >> 1),
        };
        return is_from_stack_pointer.then(|| StackMove::Grows(-word.signed_field(15, 7) * size));
    }
    // As in `ldr x30, [sp], #16`.
    if word.is(0x3b20_0400, 0x3800_0400) {
        return is_from_stack_pointer.then(|| StackMove::Grows(-word.signed_field(12, 9)));
    }
    let adds_constant = word.is(0x3f00_0000, 0x1100_0000); // add and sub
    let can_set_stack_pointer = adds_constant
        || word.is(0x3fe0_0000, 0x0b20_0000) // with an extended register
        || word.is(0x7f80_0000, 0x1200_0000) // and
        || word.is(0xffa0_f800, 0x0420_5000); // addvl, addpl
    if !can_set_stack_pointer || word.target() != STACK_POINTER {
        return None;
    }
    Some(match word.first_source() {
        STACK_POINTER if adds_constant => {
            let (amount, subtracts) =
                (word.field(10, 12) << (12 * word.field(22, 1)), word.field(30, 1) == 1);
            StackMove::Grows(if subtracts { amount.into() } else { -i64::from(amount) })
        }
        FRAME_POINTER if adds_constant => StackMove::Released,
        _ => StackMove::Unknown,
    })
}
