//! arm64: where instructions lead, and what they do to the frame.

mod refusals;
pub(crate) mod stores;
mod uses;
pub(crate) mod word;

use probedex_schema::{Address, AddressRange};

use self::refusals::Refusals;
pub(crate) use self::refusals::has_exclusive_class;
use self::word::{FRAME_POINTER, Word, words};
use super::instruction::{FrameStep, Instruction, ProbeKind};

/// `bti c`, which may come before a function's ftrace site.
pub(crate) const BTI_C: &[u8] = &0xd503_245f_u32.to_le_bytes();
pub(crate) const NOP: &[u8] = &Word::NOP.0.to_le_bytes();

pub(super) fn decode(kind: ProbeKind, bytes: &[u8], address: Address, mut visit: impl FnMut(Instruction)) {
    let mut refusals = Refusals::new(kind, bytes);
    for (offset, word) in words(bytes) {
        let at = address.plus(offset as u64);
        let flow = word.flow(at);
        visit(Instruction {
            offset,
            length: Word::SIZE,
            flow,
            refusal: refusals.next(offset, word),
            transfer: uses::transfer(word, at, flow),
            constant: uses::constant(word, at),
            stack_move: uses::stack_move(word),
        });
    }
}

/// An address takes two instructions. `adrp` puts its 4 KiB page in a register, and an `add` or an `ldr`
/// supplies the rest.
pub(super) fn addresses_used(bytes: &[u8], address: Address) -> Vec<Address> {
    const PAGE_BITS: u32 = 12;
    const ADD: u32 = 0x9100_0000;
    const LDR: u32 = 0xf940_0000;
    let (mut page_in_register, mut used) = ([None::<Address>; 32], Vec::new());
    for (offset, word) in words(bytes) {
        let is_adrp = word.is(0x9f00_0000, 0x9000_0000);
        if is_adrp {
            let own_page = Address(address.plus(offset as u64).0 >> PAGE_BITS << PAGE_BITS);
            let pages = word.signed_field(5, 19) << 2 | i64::from(word.field(29, 2));
            page_in_register[word.target() as usize] = Some(own_page.plus((pages << PAGE_BITS) as u64));
        } else if let opcode @ (ADD | LDR) = word.0 & 0xffc0_0000 {
            let distance = word.field(10, 12) * if opcode == ADD { 1 } else { 8 };
            used.extend(
                page_in_register[word.first_source() as usize].map(|page| page.plus(distance.into())),
            );
        }
    }
    used
}

/// The targets of the direct calls and jumps.
pub(crate) fn direct_targets(bytes: &[u8], address: Address) -> impl Iterator<Item = Address> {
    words(bytes).filter_map(move |(offset, word)| word.direct_target(address.plus(offset as u64)))
}

pub(crate) fn steps(bytes: &[u8], address: Address) -> Vec<FrameStep> {
    let step = |(offset, word): (usize, Word)| {
        let is_pair = word.is(0x3a00_0000, 0x2800_0000);
        let (is_load, second_of_pair) = (word.is_plain_load(), word.field(10, 5));
        let start = address.plus(offset as u64);
        FrameStep {
            range: AddressRange::sized(start, Word::SIZE as u64),
            flow: word.flow(start),
            is_call: word.is_call(),
            moves_stack_pointer: uses::stack_move(word).is_some(),
            moves_frame_pointer: (is_load || word.is_arithmetic()) && word.target() == FRAME_POINTER
                || is_load && is_pair && second_of_pair == FRAME_POINTER,
        }
    };
    words(bytes).map(step).collect()
}
