//! Where an inlined call begins in Go.
//!
//! Go's DWARF lists only the ranges of a copy. The lowest can be a rare branch or the body of a loop, so the
//! jumps have to show which instruction each call comes to first.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Point};

use super::rules::Finder;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::target::{BlockId, Blocks, Direction};

/// Moves `entry`, if it is that of an inlined copy in Go, to where the copy begins, or gives it an obstacle.
pub(super) fn find_start_of_copy(finder: Finder<'_>, entry: &mut Site) -> Result<()> {
    let Some(scope) = entry.scope.as_ref().filter(|_| entry.is_in_go() && entry.is_inlined()) else {
        return Ok(());
    };
    let Some(body) = scope.instance.body else { return Ok(()) };
    let ranges: Vec<AddressRange> = scope.instance.ranges().filter(|range| range.size() > 0).collect();
    match start_of(&finder.target.graph(body)?.blocks(), &ranges) {
        Some(start) if start == entry.point.address => {}
        Some(start) => {
            entry.point = Point::first(start);
            entry.obstacle = finder.rules.refusal_at(start)?.map(SiteReason::Refused);
        }
        None => entry.obstacle = Some(SiteReason::NoSingleStart),
    }
    Ok(())
}

/// The instruction of `ranges` that every path into them meets first, unless their own code loops back to it.
fn start_of(blocks: &Blocks, ranges: &[AddressRange]) -> Option<Address> {
    let mut firsts = HashMap::<BlockId, Address>::default();
    for range in ranges {
        let overlapping = (blocks.at(range.start)?..).zip(&blocks.list[blocks.at(range.start)?..]);
        for (id, block) in overlapping.take_while(|(_, block)| block.range.start < range.end) {
            let own = range.start.max(block.range.start);
            firsts.entry(id).and_modify(|first| *first = own.min(*first)).or_insert(own);
        }
    }
    let lowest = *firsts.keys().min()?;
    let mut start = lowest;
    if firsts.len() > 1 {
        // Only a jump table leads to a block without predecessors.
        let is_root = |id: &BlockId| {
            blocks.list[*id].predecessors.is_empty() && (*id == lowest || !firsts.contains_key(id))
        };
        let roots = blocks.entry.into_iter().chain((0..blocks.list.len()).filter(is_root));
        let mut met = blocks.flood(roots, Direction::Forward, |id| firsts.contains_key(&id));
        met.retain(|id| firsts.contains_key(id));
        start = met.iter().next().copied().filter(|_| met.len() == 1)?;
    }
    let ends_in_copy =
        |&id: &BlockId| ranges.iter().any(|range| range.contains(blocks.list[id].range.end.minus(1)));
    let address = firsts[&start];
    (!blocks.list[start].predecessors.iter().any(ends_in_copy)).then_some(address)
}

#[cfg(test)]
mod tests {
    use probedex_schema::FlowKind::{Branch, Jump, Leave};

    use super::*;
    use crate::target::fixtures::graph;

    #[test]
    fn a_copy_starts_where_every_path_enters_it() {
        let start = |flows: &[_], ranges: &[(u64, u64)]| {
            let ranges: Vec<_> = ranges
                .iter()
                .map(|&(start, end)| AddressRange { start: Address(start), end: Address(end) })
                .collect();
            start_of(&graph(40, flows).blocks(), &ranges).map(|address| address.0)
        };
        // The code at 10 runs only after that at 20.
        let later_first = [(10, Jump(Address(20))), (20, Leave), (30, Branch(Address(10))), (40, Leave)];
        assert_eq!(start(&later_first, &[(10, 15), (22, 30)]), Some(22));
        let two_arms = [(10, Branch(Address(20))), (20, Leave), (40, Leave)];
        assert_eq!(start(&two_arms, &[(10, 15), (20, 25)]), None);
        let looping = [(10, Jump(Address(20))), (30, Branch(Address(10))), (40, Leave)];
        assert_eq!(start(&looping, &[(10, 30)]), None);
        // That loop is the caller's.
        assert_eq!(start(&looping, &[(10, 15)]), Some(10));
    }
}
