//! The variables of one body or inlined copy, arranged for questions at many points.
//!
//! A generated function can have thousands of lines, variables, blocks and locations. No question here takes
//! time in proportion to those that it is not about.

use std::sync::{Arc, OnceLock};

use compact_str::CompactString;
use foldhash::HashSet;
use intervaltree::IntervalTree;
use probedex_schema::{Address, Instance, LocationRange, Point, Variable};
use smallvec::SmallVec;

/// Up to this many ranges of one variable are searched one by one.
const FEW_RANGES: usize = 32;

/// Where the variables of an instance are. A variable goes by its position.
#[derive(Default)]
pub(crate) struct Whereabouts {
    /// By variable, and then in the order of the DWARF.
    ranges: SmallVec<[LocationRange; 8]>,
    /// Positions in `ranges`.
    by_point: OnceLock<IntervalTree<(u32, Point), usize>>,
    /// Sorted.
    in_fixed_slots: Vec<u32>,
    repeated_names: OnceLock<HashSet<CompactString>>,
}

impl Whereabouts {
    pub(crate) fn new(
        ranges: impl IntoIterator<Item = LocationRange>,
        in_fixed_slots: impl IntoIterator<Item = u32>,
    ) -> Self {
        let mut new = Self {
            ranges: ranges.into_iter().collect(),
            in_fixed_slots: in_fixed_slots.into_iter().collect(),
            ..Self::default()
        };
        new.ranges.sort_by_key(|range| range.variable);
        new.in_fixed_slots.sort_unstable();
        new
    }

    /// The ranges of all the variables.
    pub(crate) fn all(&self) -> &[LocationRange] {
        &self.ranges
    }

    /// The ranges in which `variable` has a location.
    pub(crate) fn ranges_of(&self, variable: u32) -> &[LocationRange] {
        let rest = &self.ranges[self.ranges.partition_point(|range| range.variable < variable)..];
        &rest[..rest.partition_point(|range| range.variable == variable)]
    }

    /// The first range of `variable` that covers `point`.
    pub(crate) fn range_at(&self, variable: u32, point: Point) -> Option<&LocationRange> {
        let ranges = self.ranges_of(variable);
        if ranges.len() <= FEW_RANGES {
            return ranges.iter().find(|range| range.covers(point));
        }
        let by_point = self.by_point.get_or_init(|| {
            let span = |range: &LocationRange| (range.variable, range.start)..(range.variable, range.end);
            self.ranges.iter().map(span).zip(0..).collect()
        });
        by_point
            .query_point((variable, point))
            .map(|found| found.value)
            .min()
            .map(|first| &self.ranges[first])
    }

    /// Whether `variable` has one stack slot for its whole scope.
    pub(crate) fn is_in_fixed_slot(&self, variable: u32) -> bool {
        self.in_fixed_slots.binary_search(&variable).is_ok()
    }

    /// Whether several of `variables`, which are those of the instance, are called `name`.
    pub(crate) fn is_repeated(&self, variables: &[Variable], name: &str) -> bool {
        let repeated = self.repeated_names.get_or_init(|| {
            let mut seen = HashSet::default();
            variables
                .iter()
                .map(|variable| &variable.name)
                .filter(|&name| !seen.insert(name))
                .cloned()
                .collect()
        });
        repeated.contains(name)
    }
}

/// Where some variables of an instance are in scope: all of them, or those of one name.
#[derive(Default)]
pub(crate) struct Visibility {
    /// Those that no inner block declares.
    pub(crate) outermost: SmallVec<[u32; 4]>,
    /// The variables of each inner block that has any, each block before those inside it.
    blocks: Vec<SmallVec<[u32; 4]>>,
    /// Positions in `blocks`. Each range goes on for one address past the end of the block's code.
    by_address: Option<IntervalTree<Address, usize>>,
}

/// The variables of a block that holds an address, or that ends there.
pub(crate) struct BlockAt<'v> {
    pub(crate) variables: &'v [u32],
    pub(crate) has_ended: bool,
}

impl Visibility {
    pub(crate) fn new(instance: &Instance, variables: &[Variable], name: Option<&str>) -> Arc<Self> {
        let is_wanted = |variable: &&Variable| name.is_none_or(|name| variable.name == name);
        let wanted = || variables.iter().filter(is_wanted);
        let outermost = wanted().filter(|variable| !variable.nested).map(|variable| variable.position);
        let mut new = Self { outermost: outermost.collect(), ..Self::default() };
        if wanted().any(|variable| variable.nested) {
            let mut ranges = Vec::new();
            for mut block in instance.blocks() {
                block
                    .variables
                    .retain(|position| variables.get(*position as usize).filter(is_wanted).is_some());
                if !block.variables.is_empty() {
                    let number = new.blocks.len();
                    ranges.extend(block.ranges.iter().map(|range| (range.start..range.end.plus(1), number)));
                    new.blocks.push(block.variables);
                }
            }
            new.by_address = Some(ranges.into_iter().collect());
        }
        Arc::new(new)
    }

    /// The inner blocks at `address`, the outermost first.
    pub(crate) fn blocks_at(&self, address: Address) -> impl Iterator<Item = BlockAt<'_>> {
        let ranges = self.by_address.iter().flat_map(|tree| tree.query_point(address));
        let mut found: SmallVec<[(usize, bool); 8]> =
            ranges.map(|found| (found.value, found.range.end == address.plus(1))).collect();
        // A block can have one range that ends at the address, and another that starts there.
        found.sort_unstable();
        found.dedup_by_key(|&mut (block, _)| block);
        found.into_iter().map(|(block, has_ended)| BlockAt { variables: &self.blocks[block], has_ended })
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::LocationId;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn point() -> impl Strategy<Value = Point> {
        (0..60u64, 0..3u32).prop_map(|(address, view)| Point { address: Address(address), view })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_finds_the_range_that_a_plain_search_does(
            drawn in vec((0..3u32, point(), point()), 0..6 * FEW_RANGES),
            variable in 0..4u32,
            at in point(),
        ) {
            let range = |(id, (variable, start, end))| LocationRange { variable, start, end, location: LocationId(id) };
            let ranges: Vec<_> = (0..).zip(drawn).map(range).collect();
            let expected = ranges.iter().find(|range| range.variable == variable && range.covers(at));
            let whereabouts = Whereabouts::new(ranges.iter().copied(), []);
            prop_assert_eq!(whereabouts.range_at(variable, at), expected);
        }
    }
}
