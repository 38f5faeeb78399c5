//! Counts of numbers, by powers of two.

use std::collections::BTreeMap;

/// How many numbers fell between each power of two and the next. 0 has a bucket of its own, and negative
/// numbers have buckets like those of the positive ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// By the count of a number's significant bits, with its sign.
    hits: BTreeMap<i8, u64>,
    extremes: Option<(i128, i128)>,
    sum: i128,
}

/// A range of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    /// The lowest.
    pub from: i128,
    /// The highest, which is in the bucket too.
    pub to: i128,
    /// How many were in it.
    pub hits: u64,
}

impl Histogram {
    /// Counts one number.
    pub fn add(&mut self, number: i128) {
        let bits = (u128::BITS - number.unsigned_abs().leading_zeros()).min(i8::MAX as u32) as i8;
        *self.hits.entry(bits * number.signum() as i8).or_default() += 1;
        let (least, most) = self.extremes.unwrap_or((number, number));
        self.extremes = Some((least.min(number), most.max(number)));
        self.sum = self.sum.saturating_add(number);
    }

    /// The least and the greatest number, if there is any.
    pub fn extremes(&self) -> Option<(i128, i128)> {
        self.extremes
    }

    /// All the numbers added up.
    pub fn sum(&self) -> i128 {
        self.sum
    }

    /// Every bucket from the first that has a number to the last, the empty ones included.
    pub fn buckets(&self) -> Vec<Bucket> {
        let (Some(&first), Some(&last)) = (self.hits.keys().next(), self.hits.keys().next_back()) else {
            return Vec::new();
        };
        let bucket = |bits: i8| {
            let far = ((1u128 << bits.unsigned_abs()) - 1) as i128;
            let near = far - far / 2;
            let (from, to) = if bits < 0 { (-far, -near) } else { (near, far) };
            Bucket { from, to, hits: self.hits.get(&bits).copied().unwrap_or(0) }
        };
        (first..=last).map(bucket).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buckets_of(numbers: &[i128]) -> Vec<(i128, i128, u64)> {
        let mut histogram = Histogram::default();
        numbers.iter().for_each(|&number| histogram.add(number));
        histogram.buckets().iter().map(|bucket| (bucket.from, bucket.to, bucket.hits)).collect()
    }

    #[test]
    fn each_number_is_in_the_bucket_that_names_it() {
        let expected = [(-3, -2, 1), (-1, -1, 0), (0, 0, 1), (1, 1, 1), (2, 3, 0), (4, 7, 2), (8, 15, 1)];
        assert_eq!(buckets_of(&[-2, 0, 1, 4, 7, 8]), expected);
        assert_eq!(buckets_of(&[u64::MAX.into()]), [(1 << 63, u64::MAX.into(), 1)]);
        assert_eq!(buckets_of(&[i128::MAX]), [(1 << 126, i128::MAX, 1)]);
        assert_eq!(buckets_of(&[]), []);
    }
}
