//! arm64: where instructions lead.

mod refusals;
pub(crate) mod stores;

use probedex_schema::{Address, AddressRange, FlowKind};

use self::refusals::Refusals;
use super::instruction::{Instruction, ProbeKind, Step, signed_field};

/// `bti c`, which may come before a function's ftrace site.
pub(crate) const BTI_C: &[u8] = &0xd503_245f_u32.to_le_bytes();
pub(crate) const NOP: &[u8] = &0xd503_201f_u32.to_le_bytes();

/// Each instruction with its offset.
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = (usize, u32)> {
    (0..).step_by(4).zip(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)))
}

pub(crate) fn flow(word: u32, address: Address) -> Option<FlowKind> {
    let is = |mask: u32, value: u32| word & mask == value;
    let target = |low, width| address.plus((signed_field(word, low, width) * 4) as u64);
    match () {
        // A branch to itself is one that a module's loader has yet to point elsewhere.
        () if word == 0x1400_0000 || is(0xffff_0000, 0xd65f_0000) => Some(FlowKind::Leave),
        () if is(0xfc00_0000, 0x1400_0000) => Some(FlowKind::Jump(target(0, 26))),
        () if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => {
            Some(FlowKind::Branch(target(5, 19)))
        }
        () if is(0x7e00_0000, 0x3600_0000) => Some(FlowKind::Branch(target(5, 14))),
        () if is(0xfeff_0000, 0xd61f_0000) => Some(FlowKind::Indirect),
        () => None,
    }
}

pub(crate) fn decode(kind: ProbeKind, bytes: &[u8], address: Address, mut visit: impl FnMut(Instruction)) {
    let mut refusals = Refusals::new(kind, bytes);
    for (offset, word) in words(bytes) {
        let flow = flow(word, address.plus(offset as u64));
        visit(Instruction { offset, length: 4, flow, refusal: refusals.next(offset, word) });
    }
}

/// Follows each `adrp` to the `add` or the `ldr` that completes it.
pub(crate) fn addresses_used(bytes: &[u8], address: Address) -> Vec<Address> {
    let (mut pages, mut taken) = ([None::<Address>; 32], Vec::new());
    for (offset, word) in words(bytes) {
        if word & 0x9f00_0000 == 0x9000_0000 {
            let distance = (signed_field(word, 5, 19) << 2 | i64::from(word >> 29 & 3)) << 12;
            pages[(word & 31) as usize] =
                Some(Address(address.plus(offset as u64).0 & !0xfff).plus(distance as u64));
        } else if let opcode @ (0x9100_0000 | 0xf940_0000) = word & 0xffc0_0000 {
            let distance = (word >> 10 & 0xfff) * if opcode == 0x9100_0000 { 1 } else { 8 };
            taken.extend(pages[(word >> 5 & 31) as usize].map(|page| page.plus(distance.into())));
        }
    }
    taken
}

pub(crate) fn steps(bytes: &[u8], address: Address) -> Vec<Step> {
    const FRAME_POINTER: u32 = 29;
    const STACK_POINTER: u32 = 31;
    let step = |(offset, word): (usize, u32)| {
        let is = |mask: u32, value: u32| word & mask == value;
        let (first, base, second) = (word & 31, word >> 5 & 31, word >> 10 & 31);
        let is_pair = is(0x3a00_0000, 0x2800_0000);
        let writes_base = is_pair && is(0x0080_0000, 0x0080_0000) || is(0x3b20_0400, 0x3800_0400);
        // Of a general register.
        let is_load = is(0x0e40_0000, 0x0840_0000);
        let is_arithmetic = is(0x1c00_0000, 0x1000_0000) || is(0x0e00_0000, 0x0a00_0000);
        // Elsewhere, register 31 is the zero register.
        let can_set_stack_pointer = is(0x3f00_0000, 0x1100_0000) // add and sub with a constant
            || is(0x3fe0_0000, 0x0b20_0000) // with an extended register
            || is(0x7f80_0000, 0x1200_0000) // and
            || is(0xffa0_f800, 0x0420_5000); // addvl, addpl
        let start = address.plus(offset as u64);
        Step {
            range: AddressRange::sized(start, 4),
            flow: flow(word, start),
            is_call: is(0xfc00_0000, 0x9400_0000) || is(0xfeff_0000, 0xd63f_0000),
            moves_stack_pointer: writes_base && base == STACK_POINTER
                || can_set_stack_pointer && first == STACK_POINTER,
            moves_frame_pointer: (is_load || is_arithmetic) && first == FRAME_POINTER
                || is_load && is_pair && second == FRAME_POINTER,
        }
    };
    words(bytes).map(step).collect()
}
