//! Lists of numbers, packed so that both Rust and plain SQL can unpack them.
//!
//! Each half-byte is a decimal digit or a separator. SQLite's `hex()` therefore turns a list back
//! into its decimal text, and one `replace()` makes that JSON, which takes twice the room.

use rusqlite::types::ValueRef;

use crate::store::table::Column;

/// Ends a number. `hex()` shows it as `A`.
const END: u8 = 0xA;
/// Ends the first number of a pair. `hex()` shows it as `B`.
const PAIR: u8 = 0xB;

/// A packed list of numbers or of pairs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Packed(Vec<u8>);

impl Packed {
    pub(crate) fn from_numbers(numbers: impl IntoIterator<Item = u64>) -> Self {
        let mut packer = Packer::default();
        numbers.into_iter().for_each(|number| packer.push(number));
        packer.finish()
    }

    /// Any bytes decode to some numbers, so a hostile file cannot cause a panic.
    pub(crate) fn numbers(&self) -> Numbers<'_> {
        Numbers { bytes: &self.0, position: 0 }
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (u64, u64)> {
        let mut numbers = self.numbers();
        std::iter::from_fn(move || Some((numbers.next()?, numbers.next()?)))
    }

    /// SQL that turns the list in `column` into a JSON array.
    pub(crate) fn sql_array(column: &str) -> String {
        format!("'['||replace(rtrim(hex({column}),'A'),'A',',')||']'")
    }

    /// SQL that turns the pairs in `column` into a JSON object, or into NULL if there are none.
    pub(crate) fn sql_object(column: &str) -> String {
        format!(r#"'{{"'||replace(replace(nullif(rtrim(hex({column}),'A'),''),'A',',"'),'B','":')||'}}'"#)
    }
}

impl Column for Packed {
    const SQL_TYPE: &str = "BLOB";

    fn store(&self, rows: &mut crate::Rows) {
        rows.push_blob(&self.0);
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        value.as_blob().ok().map(|bytes| Self(bytes.to_vec()))
    }
}

/// Builds a [`Packed`].
#[derive(Default)]
pub(crate) struct Packer {
    bytes: Vec<u8>,
    /// The half-bytes that are not yet in `bytes`, the newest lowest.
    pending: u128,
    pending_bits: u32,
}

impl Packer {
    /// With room for about `numbers`.
    pub(crate) fn with_capacity(numbers: usize) -> Self {
        Self { bytes: Vec::with_capacity(if numbers == 0 { 0 } else { numbers * 4 + 8 }), ..Self::default() }
    }

    pub(crate) fn push(&mut self, number: u64) {
        self.push_ended(number, END);
    }

    pub(crate) fn push_pair(&mut self, first: u64, second: u64) {
        self.push_ended(first, PAIR);
        self.push_ended(second, END);
    }

    pub(crate) fn push_signed(&mut self, number: i64) {
        self.push(((number << 1) ^ (number >> 63)) as u64);
    }

    pub(crate) fn finish(mut self) -> Packed {
        // The last separator is kept only where it pads a byte.
        let bits = self.pending_bits;
        let left_aligned = self.pending.checked_shl(128 - bits).unwrap_or(0);
        if bits > 0 {
            let length = self.bytes.len() + bits as usize / 8;
            self.bytes.extend_from_slice(&((left_aligned >> 64) as u64).to_be_bytes());
            self.bytes.truncate(length);
        }
        Packed(self.bytes)
    }

    #[inline]
    fn push_ended(&mut self, number: u64, separator: u8) {
        let mut low = number;
        let mut width = 0;
        if number >= 100_000_000 {
            self.push_leading(number / 100_000_000);
            (low, width) = (number % 100_000_000, 32);
        }
        let digits = eight_digits(low as u32);
        self.append(digits << 4 | u64::from(separator), significant_bits(digits).max(width) + 4);
    }

    fn push_leading(&mut self, number: u64) {
        let digits =
            eight_digits((number / 100_000_000) as u32) << 32 | eight_digits((number % 100_000_000) as u32);
        self.append(digits, significant_bits(digits));
    }

    #[inline]
    fn append(&mut self, half_bytes: u64, bits: u32) {
        self.pending = self.pending << bits | u128::from(half_bytes);
        self.pending_bits += bits;
        if self.pending_bits >= 64 {
            self.pending_bits -= 64;
            self.bytes.extend_from_slice(&((self.pending >> self.pending_bits) as u64).to_be_bytes());
        }
    }
}

/// The decimal digits of a number below 10^8, one in each half-byte.
#[inline]
fn eight_digits(number: u32) -> u64 {
    static FOUR_DIGITS: [u16; 10_000] = {
        let (mut table, mut n) = ([0; 10_000], 0);
        while n < 10_000 {
            table[n as usize] = ((n / 1000) << 12) | ((n / 100 % 10) << 8) | ((n / 10 % 10) << 4) | (n % 10);
            n += 1;
        }
        table
    };
    let four_digits = |number: u32| u64::from(FOUR_DIGITS[number as usize % 10_000]);
    four_digits(number / 10_000) << 16 | four_digits(number)
}

#[inline]
fn significant_bits(digits: u64) -> u32 {
    ((digits | 1).ilog2() / 4 + 1) * 4
}

/// The numbers of a [`Packed`], in order.
pub(crate) struct Numbers<'a> {
    bytes: &'a [u8],
    /// Counted in half-bytes.
    position: usize,
}

impl Numbers<'_> {
    pub(crate) fn next_signed(&mut self) -> Option<i64> {
        self.next().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    /// Reads a count of items that follow. It cannot exceed what the list still holds.
    pub(crate) fn next_count(&mut self) -> Option<usize> {
        self.next().map(|count| count.min(self.bytes.len() as u64) as usize)
    }
}

impl Iterator for Numbers<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        let mut number = None;
        while let Some(byte) = self.bytes.get(self.position / 2) {
            let half = if self.position.is_multiple_of(2) { byte >> 4 } else { byte & 0xf };
            self.position += 1;
            if half >= END {
                break;
            }
            number = Some(number.unwrap_or(0u64).wrapping_mul(10).wrapping_add(half.into()));
        }
        number
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn number() -> impl Strategy<Value = u64> {
        (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
    }

    fn evaluate(sql: &str, packed: &Packed) -> Vec<(u64, u64)> {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        let mut statement =
            connection.prepare(&format!("SELECT key + 0, value FROM json_each({sql})")).unwrap();
        let pair = |row: &rusqlite::Row<'_>| Ok((row.get::<_, i64>(0)? as u64, row.get::<_, i64>(1)? as u64));
        statement.query_map([&packed.0[..]], pair).unwrap().map(Result::unwrap).collect()
    }

    #[test]
    fn bytes_read_as_decimal_text() {
        assert_eq!(
            Packed::from_numbers([0, 305, 100_000_007]).0[..],
            [0x0A, 0x30, 0x5A, 0x10, 0, 0, 0, 0x7A]
        );
        assert_eq!(Packed::from_numbers([12]).0[..], [0x12]);
        assert!(Packed::from_numbers([]).0.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn numbers_come_back(numbers in prop::collection::vec(number(), 0..40)) {
            let packed = Packed::from_numbers(numbers.iter().copied());
            prop_assert_eq!(packed.numbers().collect::<Vec<_>>(), numbers);
        }

        #[test]
        fn signed_numbers_come_back(number: i64) {
            let mut packer = Packer::default();
            packer.push_signed(number);
            prop_assert_eq!(packer.finish().numbers().next_signed(), Some(number));
        }

        #[test]
        fn sql_unpacks_what_rust_packed(pairs in prop::collection::vec((number(), number()), 0..20)) {
            let pairs: Vec<_> = pairs.into_iter().map(|(first, second)| (first >> 1, second >> 1)).collect();
            let mut packer = Packer::default();
            pairs.iter().for_each(|&(first, second)| packer.push_pair(first, second));
            prop_assert_eq!(&evaluate(&Packed::sql_object("?1"), &packer.finish()), &pairs);

            let list = Packed::from_numbers(pairs.iter().map(|pair| pair.1));
            let numbered: Vec<_> = (0..).zip(pairs.iter().map(|pair| pair.1)).collect();
            prop_assert_eq!(evaluate(&Packed::sql_array("?1"), &list), numbered);
        }
    }
}
