//! Where an inlined call begins in Go.
//!
//! Go's DWARF lists only the ranges of a copy. The lowest can be a rare branch, the body of a loop, or a move that
//! the register allocator has put on another path. For two copies in five the index has the compiler's own *mark*,
//! as an entry outside the ranges. For the rest, the jumps have to show which instruction each call comes to first.

use foldhash::HashSet;
use probedex_schema::{Address, AddressRange, Point, Refusal};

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
    let (target, instance) = (finder.target, &scope.instance);
    let Some(body) = instance.body.filter(|_| instance.refusal != Some(Refusal::Speculated)) else {
        return Ok(());
    };
    let ranges: Vec<AddressRange> = instance.ranges().filter(|range| range.size() > 0).collect();
    let graph = target.graph(body)?;
    let copy = CopyInBlocks { blocks: &graph.blocks(), ranges: &ranges };
    let start = if copy.holds(instance.address) {
        let body = target.instance(body)?;
        let statements = target.statements_in(&body)?;
        match copy.start(&statements, target.unit(body.unit())?.lacks_variables != Some(true)) {
            Some(Start::At(address)) => Some(address),
            Some(Start::Before(end)) => {
                target.code_at(end.minus(1))?.and_then(|code| code.instruction_before(end))
            }
            None => None,
        }
    } else {
        Some(copy.start_at_mark(instance.address))
    };
    match start {
        Some(start) if start == entry.point.address => {}
        Some(start) => {
            entry.point = Point::first(start);
            entry.obstacle = finder.rules.refusal_at(start)?.map(SiteReason::Refused);
        }
        None => entry.obstacle = Some(SiteReason::NoSingleStart),
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Start {
    At(Address),
    /// The instruction that ends here, and leads into the loop with which the copy begins.
    Before(Address),
}

/// An inlined copy in the blocks of its body.
struct CopyInBlocks<'a> {
    blocks: &'a Blocks,
    ranges: &'a [AddressRange],
}

impl CopyInBlocks<'_> {
    fn holds(&self, address: Address) -> bool {
        self.ranges.iter().any(|range| range.contains(address))
    }

    /// The copy's first instruction in `part` of the code.
    fn first_in(&self, part: AddressRange) -> Option<Address> {
        part.first_shared(self.ranges)
    }

    /// The copy's first instruction after `mark`, if no jump comes between. Its variables are in scope only there.
    fn start_at_mark(&self, mark: Address) -> Address {
        let block = self.blocks.at(mark).map(|id| self.blocks.list[id].range);
        block.and_then(|block| self.first_in(AddressRange { start: mark, ..block })).unwrap_or(mark)
    }

    /// The instruction that each call runs first, and runs once. `statements` are those of the whole body, in order.
    ///
    /// The register allocator's moves and spills take the line of some instruction nearby, and are never statements.
    /// So only the copy's statements count at first, if they `are_known`. A stripped program calls every line one.
    fn start(&self, statements: &[Address], are_known: bool) -> Option<Start> {
        let blocks = self.blocks;
        let statements_in = |range: AddressRange| {
            let below = |end| statements.partition_point(|&statement| statement < end);
            statements[below(range.start)..below(range.end)].iter().copied()
        };
        let own_statements = self.ranges.iter().flat_map(|&range| statements_in(range));
        let own: HashSet<BlockId> = own_statements.filter_map(|address| blocks.at(address)).collect();
        let is_callers =
            |id: BlockId| statements_in(blocks.list[id].range).any(|address| !self.holds(address));
        let by_statements = if are_known { self.met_first(&own) } else { None };
        let first = by_statements.or_else(|| self.met_first(&self.all_blocks()))?;

        // A round of the caller's loop passes one of its statements, and a round of the copy's own loop does not.
        let ends_in_copy = |id: BlockId| self.holds(blocks.list[id].range.end.minus(1));
        let in_round = blocks.flood([first], Direction::Forward, is_callers);
        let is_of_own_loop = |&id: &BlockId| {
            let is_in_round = in_round.contains(&id) && !is_callers(id);
            // The flood cannot follow a jump table, and only real statements show whose a block is.
            is_in_round || ends_in_copy(id) && (by_statements.is_none() || own.contains(&id))
        };
        let block = &blocks.list[first];
        let ways_in: Vec<BlockId> =
            block.predecessors.iter().copied().filter(|id| !is_of_own_loop(id)).collect();
        if ways_in.len() == block.predecessors.len() {
            return self.first_in(block.range).map(Start::At);
        }
        let [way_in] = ways_in[..] else { return None };
        let before = &blocks.list[way_in];
        (!before.branches()).then_some(Start::Before(before.range.end))
    }

    /// The blocks that have any of its instructions.
    fn all_blocks(&self) -> HashSet<BlockId> {
        let of_range = |range: &AddressRange| {
            let (first, end) = (self.blocks.at(range.start).unwrap_or(self.blocks.list.len()), range.end);
            (first..self.blocks.list.len()).take_while(move |&id| self.blocks.list[id].range.start < end)
        };
        self.ranges.iter().flat_map(of_range).collect()
    }

    /// The one of `goals` that every path to any of them meets first.
    fn met_first(&self, goals: &HashSet<BlockId>) -> Option<BlockId> {
        let (blocks, lowest) = (self.blocks, *goals.iter().min()?);
        if goals.len() == 1 {
            return Some(lowest);
        }
        // Only a jump table leads to a block without predecessors.
        let is_root = |&id: &BlockId| {
            blocks.list[id].predecessors.is_empty()
                && (id == lowest || !self.holds(blocks.list[id].range.start))
        };
        let roots = blocks.entry.into_iter().chain((0..blocks.list.len()).filter(is_root));
        let mut met = blocks.flood(roots, Direction::Forward, |id| goals.contains(&id));
        met.retain(|id| goals.contains(id));
        met.iter().next().copied().filter(|_| met.len() == 1)
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::FlowKind::{self, Branch, Jump, Leave};

    use super::*;
    use crate::target::fixtures::graph;

    fn with_copy<T>(
        flows: &[(u64, FlowKind)],
        ranges: &[(u64, u64)],
        ask: impl Fn(CopyInBlocks<'_>) -> T,
    ) -> T {
        let range = |&(start, end): &(u64, u64)| AddressRange { start: Address(start), end: Address(end) };
        let (graph, ranges) = (graph(40, flows), Vec::from_iter(ranges.iter().map(range)));
        ask(CopyInBlocks { blocks: &graph.blocks(), ranges: &ranges })
    }

    fn start(flows: &[(u64, FlowKind)], ranges: &[(u64, u64)], statements: &[u64]) -> Option<Start> {
        with_copy(flows, ranges, |copy| {
            copy.start(&Vec::from_iter(statements.iter().copied().map(Address)), true)
        })
    }

    const TWO_ARMS: [(u64, FlowKind); 3] = [(10, Branch(Address(20))), (20, Leave), (40, Leave)];
    const LOOPING: [(u64, FlowKind); 3] = [(10, Jump(Address(20))), (30, Branch(Address(10))), (40, Leave)];

    #[test]
    fn a_copy_starts_where_every_path_enters_it() {
        // The code at 10 runs only after that at 20.
        let later_first = [(10, Jump(Address(20))), (20, Leave), (30, Branch(Address(10))), (40, Leave)];
        assert_eq!(start(&later_first, &[(10, 15), (22, 30)], &[0, 10, 24]), Some(Start::At(Address(22))));
        assert_eq!(start(&TWO_ARMS, &[(10, 15), (20, 25)], &[0, 10, 20]), None);
    }

    #[test]
    fn a_move_on_another_path_is_no_start() {
        assert_eq!(start(&TWO_ARMS, &[(10, 15), (20, 25)], &[0, 20]), Some(Start::At(Address(20))));
    }

    #[test]
    fn a_copy_that_begins_with_a_loop_starts_on_the_way_into_it() {
        assert_eq!(start(&LOOPING, &[(10, 30)], &[0, 10, 20]), Some(Start::Before(Address(10))));
        // The caller's move at the end of the loop does not make it the caller's loop.
        assert_eq!(start(&LOOPING, &[(10, 15), (20, 30)], &[0, 10, 20]), Some(Start::Before(Address(10))));
        assert_eq!(start(&LOOPING, &[(10, 15)], &[0, 10, 20]), Some(Start::At(Address(10))));
    }

    #[test]
    fn a_mark_gives_way_to_an_instruction_of_the_copy_in_its_block() {
        let start = |mark| with_copy(&LOOPING, &[(12, 30)], |copy| copy.start_at_mark(Address(mark)).0);
        assert_eq!([start(5), start(10)], [5, 12]);
    }
}
