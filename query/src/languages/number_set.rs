//! The values of a tag or a length for which some part of a value exists.

use std::ops::RangeInclusive;

use probedex_schema::{BinaryOp, Expr, Numeric};

/// A set of integers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NumberSet {
    Only(i128),
    /// All that are in none of these ranges.
    Outside(Vec<RangeInclusive<i128>>),
}

impl NumberSet {
    pub(crate) fn all_but(mut numbers: Vec<i128>) -> Self {
        numbers.sort_unstable();
        let runs = numbers.chunk_by(|low, high| high - low <= 1);
        Self::Outside(runs.map(|run| run[0]..=run[run.len() - 1]).collect())
    }

    pub(crate) fn contains(&self, number: i128) -> bool {
        match self {
            Self::Only(only) => number == *only,
            Self::Outside(ranges) => !ranges.iter().any(|range| range.contains(&number)),
        }
    }

    /// The comparisons that say whether a number of `kind` is in the set. One of each list has to hold.
    pub(crate) fn comparisons(&self, kind: Numeric) -> Vec<Vec<(BinaryOp, i128)>> {
        let outside = |range: &RangeInclusive<i128>| match (*range.start(), *range.end(), kind) {
            (low, high, _) if low == high => vec![(BinaryOp::NotEqual, low)],
            (0, high, Numeric::Unsigned(_)) => vec![(BinaryOp::Greater, high)],
            (low, high, _) => vec![(BinaryOp::Less, low), (BinaryOp::Greater, high)],
        };
        match self {
            Self::Only(only) => vec![vec![(BinaryOp::Equal, *only)]],
            Self::Outside(ranges) => ranges.iter().map(outside).collect(),
        }
    }

    /// 1 if `number`, which is of `kind`, is in the set, and otherwise 0.
    pub(crate) fn test(&self, number: &Expr, kind: Numeric) -> Expr {
        let bound_kind = Numeric::integer(64, matches!(kind, Numeric::Signed(_)));
        let compare = |(operation, bound): (BinaryOp, i128)| {
            Expr::binary(
                operation,
                kind,
                number.clone(),
                Expr::Constant(bound as u64).convert(bound_kind, kind),
            )
        };
        let joined = |operation| move |left, right| Expr::binary(operation, Numeric::Signed(32), left, right);
        let any = |list: Vec<_>| list.into_iter().map(compare).reduce(joined(BinaryOp::LogicalOr));
        let all = self.comparisons(kind).into_iter().filter_map(any).reduce(joined(BinaryOp::LogicalAnd));
        all.unwrap_or(Expr::Constant(1))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_test_holds_for_just_the_numbers_that_are_not_listed(
            listed in prop::collection::vec(-6i8..6, 0..8),
            byte in -8i8..8,
            is_signed: bool,
        ) {
            let read = |byte: i8| if is_signed { i128::from(byte) } else { i128::from(byte as u8) };
            let set = NumberSet::all_but(listed.iter().copied().map(read).collect());
            let test = set.test(&Expr::Constant((byte as u8).into()), Numeric::integer(8, is_signed));
            prop_assert_eq!(set.contains(read(byte)), !listed.contains(&byte));
            prop_assert_eq!(test, Expr::Constant((!listed.contains(&byte)).into()));
        }
    }
}
