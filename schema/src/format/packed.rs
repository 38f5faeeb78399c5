//! Lists of numbers, packed so that both Rust and plain SQL can unpack them.
//!
//! Each half-byte is a decimal digit or a separator, so the list 7, 305 is the bytes `7A 30 5A`. SQLite's
//! `hex()` turns that back into decimal text, and one `replace()` makes it JSON for `json_each`. The views
//! thus need no extension, and the list takes half the room that JSON would.

use std::cell::RefCell;

/// Ends a number. `hex()` shows it as `A`.
const END: u8 = 0xA;
/// Ends the first number of a pair. `hex()` shows it as `B`.
const PAIR: u8 = 0xB;

/// A packed list of numbers or of pairs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Packed(Box<[u8]>);

impl Packed {
    pub(crate) fn from_numbers(numbers: impl IntoIterator<Item = u64>) -> Self {
        let numbers = numbers.into_iter();
        let mut packer = Packer::with_capacity(numbers.size_hint().0);
        numbers.for_each(|number| packer.push(number));
        packer.finish()
    }

    /// An ascending list of ids is stored as the gaps between them, which have fewer digits.
    pub(crate) fn from_ascending(ids: impl Iterator<Item = u32>) -> Self {
        Self::from_numbers(ids.scan(0, |last, id| Some(u64::from(id - std::mem::replace(last, id)))))
    }

    /// Undoes [`Self::from_ascending`].
    pub(crate) fn ascending(&self) -> impl Iterator<Item = u32> {
        self.numbers().scan(0u32, |last, gap| {
            *last = last.wrapping_add(gap as u32);
            Some(*last)
        })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn numbers(&self) -> Numbers<'_> {
        Numbers::new(&self.0)
    }

    /// SQL that turns the list that `blob` gives into a JSON array.
    pub(crate) fn sql_array(blob: &str) -> String {
        format!("'['||replace(rtrim(hex({blob}),'A'),'A',',')||']'")
    }

    /// SQL that turns the pairs that `blob` gives into a JSON object, or into NULL if there are none.
    pub(crate) fn sql_object(blob: &str) -> String {
        format!(r#"'{{"'||replace(replace(nullif(rtrim(hex({blob}),'A'),''),'A',',"'),'B','":')||'}}'"#)
    }
}

impl From<&[u8]> for Packed {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

/// Builds packed lists.
#[derive(Default)]
pub(crate) struct Packer {
    /// The lists so far, then spare room.
    bytes: Vec<u8>,
    /// Counted in half-bytes.
    length: usize,
    /// The half-bytes of the last number and its separator.
    last: u64,
}

impl Packer {
    /// A number below this is added in one step: its 12 digits and its separator fit in one 64-bit write.
    const STEP: u64 = 1_000_000_000_000;

    /// Lends this thread's packer, empty, to `pack`. A kernel has half a million instances and line blocks,
    /// and so their lists are built without a new buffer each.
    #[inline]
    pub(crate) fn with_reused<T>(pack: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static REUSED: RefCell<Packer> = const {
            RefCell::new(Packer { bytes: Vec::new(), length: 0, last: 0 })
        });
        REUSED.with_borrow_mut(|packer| {
            packer.length = 0;
            pack(packer)
        })
    }

    /// With room for about `numbers`.
    pub(crate) fn with_capacity(numbers: usize) -> Self {
        Self { bytes: vec![0; if numbers == 0 { 0 } else { numbers * 4 + 16 }], ..Self::default() }
    }

    #[inline]
    pub(crate) fn push(&mut self, number: u64) {
        self.push_ended(number, END);
    }

    #[inline]
    pub(crate) fn push_pair(&mut self, first: u64, second: u64) {
        self.push_ended(first, PAIR);
        self.push_ended(second, END);
    }

    /// Zigzag coding: 0, -1, 1, -2 become 0, 1, 2, 3.
    #[inline]
    pub(crate) fn push_signed(&mut self, number: i64) {
        self.push(((number << 1) ^ (number >> 63)) as u64);
    }

    /// Ends a list with a byte that no list holds. Another list follows.
    #[inline]
    pub(crate) fn end_list(&mut self, mark: u8) {
        self.length &= !1;
        self.append(mark.into(), 2);
    }

    /// What has been packed.
    pub(crate) fn bytes(&self) -> &[u8] {
        // The last separator is kept only where it pads a byte.
        &self.bytes[..self.length / 2]
    }

    /// A copy of the list, with no spare room.
    pub(crate) fn finish(&self) -> Packed {
        self.bytes().into()
    }

    #[inline(always)]
    fn push_ended(&mut self, number: u64, separator: u8) {
        if number >= Self::STEP {
            return self.push_long(number, separator);
        }
        let digits = digits(number);
        self.append(digits << 4 | u64::from(separator), digit_count(digits) + 1);
    }

    #[cold]
    fn push_long(&mut self, number: u64, separator: u8) {
        let leading = digits(number / Self::STEP);
        self.append(leading, digit_count(leading));
        self.append(digits(number % Self::STEP) << 4 | u64::from(separator), Self::STEP.ilog10() + 1);
    }

    /// Adds the lowest `count` half-bytes of `half_bytes`. It always writes eight bytes, since a loop over a
    /// length that the processor cannot predict is slower. If the first of them is already half full, that
    /// half is written again, from `last`.
    #[inline(always)]
    fn append(&mut self, half_bytes: u64, count: u32) {
        let (place, is_odd) = (self.length / 2, self.length as u32 % 2);
        let word = (self.last << (4 * count) | half_bytes) << (64 - 4 * (count + is_odd));
        if self.bytes.len() < place + 8 {
            self.bytes.resize(place * 2 + 32, 0);
        }
        self.bytes[place..place + 8].copy_from_slice(&word.to_be_bytes());
        (self.length, self.last) = (self.length + count as usize, half_bytes);
    }
}

/// The decimal digits of a number below [`Packer::STEP`], one in each half-byte.
#[inline(always)]
fn digits(number: u64) -> u64 {
    static FOUR_DIGITS: [u16; 10_000] = {
        let (mut table, mut n) = ([0; 10_000], 0);
        while n < 10_000 {
            table[n as usize] = ((n / 1000) << 12) | ((n / 100 % 10) << 8) | ((n / 10 % 10) << 4) | (n % 10);
            n += 1;
        }
        table
    };
    let (high, low) = ((number / 100_000_000) as u32, (number % 100_000_000) as u32);
    let four_digits = |number: u32| u64::from(FOUR_DIGITS[(number % 10_000) as usize]);
    four_digits(high) << 32 | four_digits(low / 10_000) << 16 | four_digits(low)
}

/// Undoes [`digits`]. Each step joins neighbouring groups of digits, by taking off what the upper one counts
/// too much in binary.
#[inline(always)]
fn number_of(digits: u64) -> u64 {
    let twos = digits - (16 - 10) * (digits >> 4 & 0x0f0f_0f0f_0f0f_0f0f);
    let fours = twos - ((1 << 8) - 100) * (twos >> 8 & 0x00ff_00ff_00ff_00ff);
    let eights = fours - ((1 << 16) - 10_000) * (fours >> 16 & 0x0000_ffff_0000_ffff);
    eights - ((1 << 32) - 100_000_000) * (eights >> 32)
}

#[inline(always)]
fn digit_count(digits: u64) -> u32 {
    (digits | 1).ilog2() / 4 + 1
}

/// The numbers of a packed list, in order. Any bytes give some, so a hostile file cannot cause a panic.
pub(crate) struct Numbers<'a> {
    bytes: &'a [u8],
    /// Counted in half-bytes.
    position: usize,
}

impl<'a> Numbers<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub(crate) fn pairs(mut self) -> impl Iterator<Item = (u64, u64)> {
        std::iter::from_fn(move || Some((self.next()?, self.next()?)))
    }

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

    /// Takes a whole number out of eight bytes at once, since a loop over digits ends where the processor
    /// cannot predict it.
    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        if let Some(&bytes) = self.bytes.get(self.position / 2..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_be_bytes(bytes) << (self.position % 2 * 4);
            // A half-byte is above 9 if its top bit is set, and one of the next two.
            let separators = word & (word << 1 | word << 2) & 0x8888_8888_8888_8888;
            if let count @ 1..16 = separators.leading_zeros() / 4 {
                self.position += count as usize + 1;
                return Some(number_of(word >> (64 - 4 * count)));
            }
        }
        self.next_by_digits()
    }
}

impl Numbers<'_> {
    fn next_by_digits(&mut self) -> Option<u64> {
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

    #[test]
    fn signed_numbers_are_zigzag_coded() {
        let mut packer = Packer::default();
        [0, -1, 1, -2].into_iter().for_each(|number| packer.push_signed(number));
        assert_eq!(packer.bytes(), [0x0A, 0x1A, 0x2A, 0x3A]);
    }

    #[test]
    fn the_reused_packer_keeps_nothing_of_its_last_list() {
        Packer::with_reused(|packer| packer.push(99));
        Packer::with_reused(|packer| {
            packer.push(1);
            assert_eq!(packer.bytes(), [0x1A]);
        });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn numbers_come_back(numbers in prop::collection::vec(number(), 0..40)) {
            let packed = Packed::from_numbers(numbers.iter().copied());
            prop_assert_eq!(packed.numbers().collect::<Vec<_>>(), numbers);
        }

        #[test]
        fn any_bytes_read_the_same_by_words_as_by_digits(bytes: Vec<u8>) {
            let (mut by_words, mut by_digits) = (Numbers::new(&bytes), Numbers::new(&bytes));
            for _ in 0..bytes.len() * 2 {
                prop_assert_eq!(by_words.next(), by_digits.next_by_digits());
            }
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
