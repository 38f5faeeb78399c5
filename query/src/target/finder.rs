//! Finding which of many sorted addresses lie in a range.

use probedex_schema::{Address, AddressRange};

/// The positions of those of the sorted `addresses` that are in `range`.
pub(crate) fn positions_in(addresses: &[Address], range: AddressRange) -> impl Iterator<Item = usize> {
    from(addresses, addresses.partition_point(|&address| address < range.start), range)
}

fn from(addresses: &[Address], first: usize, range: AddressRange) -> impl Iterator<Item = usize> {
    (first..addresses.len()).take_while(move |&position| addresses[position] < range.end)
}

/// Does the same for millions of ranges. It cuts the span of the addresses into equal buckets, so that a search
/// is left with only the few addresses of one bucket.
pub(crate) struct AddressFinder<'a> {
    addresses: &'a [Address],
    lowest: Address,
    bucket_bits: u32,
    /// For each bucket, and for one past the last, how many addresses come before it.
    before: Vec<usize>,
}

impl<'a> AddressFinder<'a> {
    pub(crate) fn new(addresses: &'a [Address]) -> Self {
        let lowest = addresses.first().copied().unwrap_or_default();
        let span = addresses.last().map_or(0, |highest| highest.0 - lowest.0);
        let bucket_bits =
            (span / (4 * addresses.len() as u64 + 1)).checked_ilog2().map_or(0, |bits| bits + 1);
        let mut before = Vec::new();
        for (position, address) in addresses.iter().enumerate() {
            before.resize(((address.0 - lowest.0) >> bucket_bits) as usize + 1, position);
        }
        before.push(addresses.len());
        Self { addresses, lowest, bucket_bits, before }
    }

    #[inline]
    pub(crate) fn positions_in(&self, range: AddressRange) -> impl Iterator<Item = usize> {
        let bucket = range.start.0.saturating_sub(self.lowest.0) >> self.bucket_bits;
        let first = match self.before.get(bucket as usize..) {
            Some(&[first, end, ..]) => {
                first + self.addresses[first..end].partition_point(|&address| address < range.start)
            }
            _ => self.addresses.len(),
        };
        from(self.addresses, first, range)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn address() -> impl Strategy<Value = u64> {
        prop_oneof![4 => 0..200u64, 1 => any::<u64>(), 1 => Just(u64::MAX)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_finds_what_a_plain_filter_does(set in btree_set(address(), 0..12), start in address(), size in address()) {
            let addresses: Vec<Address> = set.into_iter().map(Address).collect();
            let range = AddressRange::sized(Address(start), size);
            let expected: Vec<usize> = (0..addresses.len()).filter(|&at| range.contains(addresses[at])).collect();
            prop_assert_eq!(AddressFinder::new(&addresses).positions_in(range).collect::<Vec<_>>(), expected);
        }
    }
}
