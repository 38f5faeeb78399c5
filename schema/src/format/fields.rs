//! Several fields in one number.

use crate::TooWide;

/// `high * radix + low`, if SQLite's signed integers hold it. `low` is below `radix`.
#[inline]
pub(super) fn combine(high: u64, radix: u64, low: u64) -> Result<u64, TooWide> {
    let number = u128::from(high) * u128::from(radix) + u128::from(low);
    i64::try_from(number.max(radix.into())).map(|_| number as u64).map_err(|_| TooWide)
}

/// Undoes [`combine`]. A damaged file can give a radix of 0, which must not cause a panic.
#[inline]
pub(super) fn split(number: u64, radix: u64) -> (u64, u64) {
    let radix = radix.max(1);
    (number / radix, number % radix)
}

/// The bits of `number` above the lowest `bits`, and those lowest bits.
pub(super) fn split_bits(number: u64, bits: u32) -> (u64, u64) {
    (number >> bits, number & ((1 << bits) - 1))
}

/// How many bits `number` needs.
pub(super) fn width(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

/// A field that has the same bits in every row. Rust and the views' SQL both take its place from here.
#[derive(Clone, Copy)]
pub(super) struct BitField {
    pub(super) shift: u32,
    bits: u32,
}

impl BitField {
    pub(super) const fn lowest(bits: u32) -> Self {
        Self { shift: 0, bits }
    }

    /// The field of `bits` that lies just above this one.
    pub(super) const fn then(self, bits: u32) -> Self {
        Self { shift: self.shift + self.bits, bits }
    }

    /// The field that takes all the bits above this one, up to the sign bit.
    pub(super) const fn rest(self) -> Self {
        self.then(63 - self.shift - self.bits)
    }

    /// The largest value that it holds.
    pub(super) const fn largest(self) -> u64 {
        (1 << self.bits) - 1
    }

    /// `value`, moved into the field's bits. The caller knows that it fits.
    #[inline]
    pub(super) fn put(self, value: u64) -> u64 {
        value << self.shift
    }

    #[inline]
    pub(super) fn try_put(self, value: u64) -> Result<u64, TooWide> {
        if value <= self.largest() { Ok(self.put(value)) } else { Err(TooWide) }
    }

    #[inline]
    pub(super) fn get(self, number: u64) -> u64 {
        number >> self.shift & self.largest()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_combined_number_stays_within_63_bits() {
        let cases = [
            ((12, 10, 3), Ok(123)),
            (((1 << 62) - 1, 2, 1), Ok(i64::MAX as u64)),
            ((1 << 62, 2, 0), Err(TooWide)),
            ((u64::MAX, u64::MAX, 0), Err(TooWide)),
            ((0, 1 << 63, 5), Err(TooWide)),
        ];
        for ((high, radix, low), expected) in cases {
            assert_eq!(combine(high, radix, low), expected);
        }
        assert_eq!([split(123, 10), split(123, 0)], [(12, 3), (123, 0)]);
    }

    #[test]
    fn bit_fields_lie_side_by_side() {
        let low = BitField::lowest(4);
        let (middle, high) = (low.then(8), low.then(8).rest());
        assert_eq!([low, middle, high].map(|field| field.get(0xabcde)), [0xe, 0xcd, 0xab]);
        assert_eq!([middle.try_put(0xff), middle.try_put(0x100)], [Ok(0xff0), Err(TooWide)]);
        assert_eq!(high.try_put(1 << 51), Err(TooWide));
    }
}
