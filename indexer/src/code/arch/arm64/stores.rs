//! arm64's stores to memory.

use probedex_schema::Register;

use super::word::{STACK_POINTER, Word};

/// The register and the offset that `word` stores to, if it is a `str`, `stur` or `stp` that leaves the
/// register as it is.
pub(crate) fn store_place(word: Word) -> Option<(Register, i64)> {
    let (size, is_vector) = (word.field(30, 2), word.field(26, 1) == 1);
    // Bit 23 makes a vector 128 bits wide, and otherwise makes the instruction a load.
    let is_wide = word.field(23, 1) == 1;
    let offset = if word.is(0x3bc0_0000, 0x2900_0000) {
        // stp
        word.signed_field(15, 7) << if is_vector { 2 + size } else { 2 + size / 2 }
    } else if is_wide && !is_vector {
        return None;
    } else if word.is(0x3b40_0000, 0x3900_0000) {
        // str
        i64::from(word.field(10, 12)) << if is_wide { 4 } else { size }
    } else if word.is(0x3b60_0c00, 0x3800_0000) {
        // stur
        word.signed_field(12, 9)
    } else {
        return None;
    };
    Some((Register(word.first_source() as u16), offset))
}

/// Whether `word` stores to an address that is not given from the stack pointer.
pub(crate) fn stores_outside_stack(word: Word) -> bool {
    let stores_pair = word.is(0x3a40_0000, 0x2800_0000);
    // One general register, or one vector register of any size.
    let stores_one = word.is(0x3ec0_0000, 0x3800_0000) || word.is(0x3e40_0000, 0x3c00_0000);
    (stores_pair || stores_one) && word.first_source() != STACK_POINTER
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words are llvm-mc's.
    #[test]
    fn stores_give_their_place_and_nothing_else_does() {
        let cases = [
            ("stp x25, x28, [x29, #96]", 0xa906_73b9, Some((29, 96))),
            ("stp w1, w2, [sp, #-8]", 0x293f_0be1, Some((31, -8))),
            ("stp q0, q1, [sp, #64]", 0xad02_07e0, Some((31, 64))),
            ("str x8, [sp, #24]", 0xf900_0fe8, Some((31, 24))),
            ("strb w8, [x29, #17]", 0x3900_47a8, Some((29, 17))),
            ("str q0, [sp, #32]", 0x3d80_0be0, Some((31, 32))),
            ("stur x8, [x29, #-16]", 0xf81f_03a8, Some((29, -16))),
            ("stp x29, x30, [sp, #-96]!", 0xa9ba_7bfd, None),
            ("ldp x26, x27, [x29, #96]", 0xa946_6fba, None),
            ("ldr x8, [sp, #24]", 0xf940_0fe8, None),
            ("ldrsw x8, [sp, #24]", 0xb980_1be8, None),
        ];
        for (text, word, expected) in cases {
            assert_eq!(store_place(Word(word)).map(|(base, offset)| (base.0, offset)), expected, "{text}");
        }
    }
}
