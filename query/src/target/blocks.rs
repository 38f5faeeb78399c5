//! The basic blocks of a function: runs of instructions that control enters only at the top.

use std::sync::OnceLock;

use foldhash::HashSet;
use probedex_schema::{Address, AddressRange, Flow, FlowKind};
use smallvec::SmallVec;

use super::order::Order;

/// A block's place in its [`Blocks`].
pub(crate) type BlockId = usize;

pub(crate) struct Block {
    pub(crate) range: AddressRange,
    /// Its last instruction, unless it simply runs into the next block.
    pub(crate) flow: Option<FlowKind>,
    /// Jumps through a table are not among these, since their targets are unknown.
    pub(crate) successors: SmallVec<[BlockId; 2]>,
    pub(crate) predecessors: SmallVec<[BlockId; 2]>,
    /// Whether it can return, or jump to another function.
    pub(crate) exits: bool,
}

impl Block {
    /// Whether it ends by choosing among several ways on.
    pub(crate) fn branches(&self) -> bool {
        matches!(self.flow, Some(FlowKind::Branch(_) | FlowKind::Indirect))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

/// In address order.
pub(crate) struct Blocks {
    pub(crate) list: Vec<Block>,
    pub(crate) entry: Option<BlockId>,
    pub(crate) has_indirect_jump: bool,
    order: OnceLock<Order>,
}

impl Blocks {
    /// The blocks of the function that has the code `ranges`. `flows` are in address order.
    pub(crate) fn new(entry: Address, ranges: &[AddressRange], flows: &[Flow]) -> Self {
        let after_flows = flows.iter().flat_map(|flow| [Some(flow.end), flow.kind.target()]).flatten();
        let mut starts: Vec<Address> =
            ranges.iter().map(|range| range.start).chain(after_flows).chain([entry]).collect();
        starts.sort_unstable();
        starts.dedup();
        let mut blocks = Self {
            list: Vec::with_capacity(starts.len()),
            entry: None,
            has_indirect_jump: flows.iter().any(|flow| flow.kind == FlowKind::Indirect),
            order: OnceLock::new(),
        };
        for (place, &start) in starts.iter().enumerate() {
            let Some(part) = ranges.iter().find(|range| range.contains(start)) else { continue };
            let end = starts.get(place + 1).map_or(part.end, |&next| next.min(part.end));
            let flow = flows.binary_search_by_key(&end, |flow| flow.end).ok().map(|found| flows[found].kind);
            let (successors, predecessors) = Default::default();
            let range = AddressRange { start, end };
            blocks.list.push(Block { range, flow, successors, predecessors, exits: false });
        }
        blocks.entry = blocks.at(entry);
        for id in 0..blocks.list.len() {
            let Block { range, flow, .. } = blocks.list[id];
            // Code that runs off the end of its range has called something that never returns.
            let goes_on = matches!(flow, None | Some(FlowKind::Branch(_)))
                && !ranges.iter().any(|part| part.end == range.end);
            let target = flow.and_then(FlowKind::target).map(|target| blocks.at(target));
            blocks.list[id].exits = flow == Some(FlowKind::Leave) || target == Some(None);
            for next in blocks.at(range.end).filter(|_| goes_on).into_iter().chain(target.flatten()) {
                if !blocks.list[id].successors.contains(&next) {
                    blocks.list[id].successors.push(next);
                    blocks.list[next].predecessors.push(id);
                }
            }
        }
        blocks
    }

    /// The block that holds `address`.
    pub(crate) fn at(&self, address: Address) -> Option<BlockId> {
        let id = self.list.partition_point(|block| block.range.start <= address).checked_sub(1)?;
        self.list[id].range.contains(address).then_some(id)
    }

    /// Whether control goes from `from` to the block after it without a jump.
    pub(crate) fn falls_into(&self, from: BlockId, to: BlockId) -> bool {
        to == from + 1 && !matches!(self.list[from].flow, Some(FlowKind::Jump(_)))
    }

    /// The blocks that paths from `starts` come to. A path ends at the first block that `stops` it.
    pub(crate) fn flood(
        &self,
        starts: impl IntoIterator<Item = BlockId>,
        direction: Direction,
        stops: impl Fn(BlockId) -> bool,
    ) -> HashSet<BlockId> {
        let (mut seen, mut pending) = (HashSet::default(), Vec::from_iter(starts));
        while let Some(id) = pending.pop() {
            if seen.insert(id) && !stops(id) {
                pending.extend(match direction {
                    Direction::Forward => &self.list[id].successors,
                    Direction::Backward => &self.list[id].predecessors,
                });
            }
        }
        seen
    }

    /// Whether control can go from `id` back to it, past no block that `stops` it.
    pub(crate) fn loops(&self, id: BlockId, stops: impl Fn(BlockId) -> bool) -> bool {
        let next = self.list[id].successors.iter().copied();
        let ends_path = |other| other == id || !self.order().may_lead(other, id) || stops(other);
        self.flood(next, Direction::Forward, ends_path).contains(&id)
    }

    /// Whether any path leads from `id` back to it.
    pub(crate) fn is_in_loop(&self, id: BlockId) -> bool {
        self.list[id].successors.iter().any(|&next| self.order().may_lead(next, id))
    }

    /// A test of whether control can get to the top of a block without passing one of `gates`. It comes from
    /// the entry, or from any block that `is_start`.
    pub(crate) fn open_paths<'b>(
        &'b self,
        gates: &'b [BlockId],
        is_start: impl Fn(BlockId) -> bool + 'b,
    ) -> impl Fn(BlockId) -> bool + 'b {
        let is_ahead = self.order().ahead_of(gates.iter().copied());
        let closed: HashSet<BlockId> = gates.iter().copied().collect();
        move |goal| {
            let (mut seen, mut pending) = (HashSet::default(), vec![goal]);
            while let Some(id) = pending.pop() {
                if self.entry == Some(id) || is_ahead(id) || is_start(id) {
                    return true;
                }
                let earlier = self.list[id].predecessors.iter().copied();
                pending.extend(earlier.filter(|other| !closed.contains(other) && seen.insert(*other)));
            }
            false
        }
    }

    fn order(&self) -> &Order {
        self.order.get_or_init(|| {
            let successors: Vec<_> = self.list.iter().map(|block| block.successors.clone()).collect();
            Order::new(&successors, self.entry)
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// The function from address 0 up to `size`, where each of `flows` gives the end of a jump.
    pub(crate) fn function(size: u64, flows: &[(u64, FlowKind)]) -> Blocks {
        let flows: Vec<Flow> = flows.iter().map(|&(end, kind)| Flow { end: Address(end), kind }).collect();
        Blocks::new(Address(0), &[AddressRange::sized(Address(0), size)], &flows)
    }

    pub(crate) fn branch(target: u64) -> FlowKind {
        FlowKind::Branch(Address(target))
    }

    pub(crate) fn jump(target: u64) -> FlowKind {
        FlowKind::Jump(Address(target))
    }

    #[test]
    fn jumps_and_their_targets_start_blocks() {
        // if (…) { 10..20 } else { 20..30 }  30..40: return
        let blocks = function(40, &[(10, branch(20)), (20, jump(30)), (40, FlowKind::Leave)]);
        let successors: Vec<_> = blocks.list.iter().map(|block| block.successors.to_vec()).collect();
        assert_eq!(successors, [vec![1, 2], vec![3], vec![3], vec![]]);
        assert_eq!(
            blocks.list.iter().map(|block| block.exits).collect::<Vec<_>>(),
            [false, false, false, true]
        );
        assert_eq!(
            [(0, 1), (1, 2), (2, 3)].map(|(from, to)| blocks.falls_into(from, to)),
            [true, false, true]
        );
    }

    #[test]
    fn a_loop_is_found_unless_it_passes_a_stop() {
        let blocks = function(40, &[(20, branch(30)), (30, jump(10)), (40, FlowKind::Leave)]);
        assert_eq!([0, 1, 2, 3].map(|id| blocks.loops(id, |_| false)), [false, true, true, false]);
        assert_eq!([0, 1, 2, 3].map(|id| blocks.is_in_loop(id)), [false, true, true, false]);
        assert!(!blocks.loops(1, |id| id == 2));
        assert_eq!([0, 1, 2, 3].map(blocks.open_paths(&[1], |_| false)), [true, true, false, false]);
    }
}
