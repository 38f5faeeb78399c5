//! Where control can go in a function.
//!
//! A *flow* is an instruction that can send control elsewhere: a branch, a jump or a return. The index has
//! those, and nothing about the instructions between them. The questions here are about points; `blocks` has
//! the same function as basic blocks.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use probedex_schema::{Address, AddressRange, Flow, FlowKind, Point};

use super::blocks::Blocks;

/// The flows of one function body.
pub(crate) struct Graph {
    pub(crate) entry: Address,
    ranges: Vec<AddressRange>,
    /// In address order.
    flows: Vec<Flow>,
    /// Code that nothing falls into, which is where an indirect jump is taken to lead.
    orphans: Vec<Address>,
    /// For each flow, its place in an order in which only the jumps that close a loop go back.
    ranks: OnceLock<Vec<usize>>,
    blocks: OnceLock<Arc<Blocks>>,
}

/// What following every path found.
#[derive(Default)]
pub(crate) struct Reach {
    /// The stops that some path meets first, as positions in the list of stops.
    pub(crate) stops: HashSet<usize>,
    /// Whether some path leaves the function without meeting one.
    pub(crate) escapes: bool,
}

impl Graph {
    /// The function that is entered at `entry` and has the code `ranges`.
    pub(crate) fn new(entry: Address, ranges: Vec<AddressRange>, mut flows: Vec<Flow>) -> Self {
        flows.sort_by_key(|flow| flow.end);
        let mut orphans = Vec::new();
        if flows.iter().any(|flow| flow.kind == FlowKind::Indirect) {
            let ends =
                flows.iter().filter(|flow| !matches!(flow.kind, FlowKind::Branch(_))).map(|flow| flow.end);
            orphans.extend(ends.filter(|&end| ranges.iter().any(|range| range.contains(end))));
        }
        Self { entry, ranges, flows, orphans, ranks: OnceLock::new(), blocks: OnceLock::new() }
    }

    pub(crate) fn blocks(&self) -> Arc<Blocks> {
        self.blocks.get_or_init(|| Blocks::new(self.entry, &self.ranges, &self.flows).into()).clone()
    }

    /// Follows every path from `starts` up to the first of `stops`, which are sorted.
    pub(crate) fn reach(&self, starts: impl IntoIterator<Item = Point>, stops: &[Point]) -> Reach {
        self.follow(starts, stops, |_, _| true)
    }

    /// Like [`Self::reach`], but takes no jump whose target is a guess.
    pub(crate) fn reach_for_certain(
        &self,
        starts: impl IntoIterator<Item = Point>,
        stops: &[Point],
    ) -> Reach {
        self.follow(starts, stops, |flow, _| self.flows[flow].kind != FlowKind::Indirect)
    }

    /// Like [`Self::reach_for_certain`], but takes no jump that closes a loop either.
    pub(crate) fn reach_in_one_round(&self, start: Point, stops: &[Point]) -> Reach {
        let ranks = self.ranks.get_or_init(|| self.rank_flows());
        self.follow([start], stops, |flow, target| {
            self.flows[flow].kind != FlowKind::Indirect
                && self.next_flow(target).is_none_or(|next| ranks[next] > ranks[flow])
        })
    }

    /// `takes` is asked about each flow, by its position in `self.flows`, and each address that it leads to.
    fn follow(
        &self,
        starts: impl IntoIterator<Item = Point>,
        stops: &[Point],
        takes: impl Fn(usize, Address) -> bool,
    ) -> Reach {
        let (mut reach, mut seen) = (Reach::default(), HashSet::default());
        let mut pending: Vec<Point> = starts.into_iter().collect();
        while let Some(point) = pending.pop() {
            let Some(range) = self.range_of(point.address) else {
                reach.escapes = true;
                continue;
            };
            let flow = self.next_flow(point.address);
            let end = flow.map_or(range.end, |flow| self.flows[flow].end);
            let stop = stops.partition_point(|&stop| stop < point);
            if stops.get(stop).is_some_and(|stop| stop.address < end) {
                reach.stops.insert(stop);
            } else if let Some(flow) = flow.filter(|&flow| seen.insert(flow)) {
                let kind = self.flows[flow].kind;
                let guesses = if kind == FlowKind::Indirect { &self.orphans[..] } else { &[] };
                let targets = self.targets(flow).chain(guesses.iter().copied());
                pending.extend(targets.filter(|&target| takes(flow, target)).map(Point::first));
                reach.escapes |= matches!(kind, FlowKind::Leave | FlowKind::Indirect);
            }
        }
        reach
    }

    fn range_of(&self, address: Address) -> Option<&AddressRange> {
        self.ranges.iter().find(|range| range.contains(address))
    }

    /// The flow that control meets first from `address` on.
    fn next_flow(&self, address: Address) -> Option<usize> {
        let next = self.flows.partition_point(|flow| flow.end <= address);
        (self.flows.get(next)?.end <= self.range_of(address)?.end).then_some(next)
    }

    /// Where the flow at place `flow` is known to lead.
    fn targets(&self, flow: usize) -> impl Iterator<Item = Address> {
        let Flow { end, kind } = self.flows[flow];
        // Code that runs off the end of its range has called something that never returns.
        let goes_on = || self.ranges.iter().any(|range| range.start < end && end < range.end);
        let targets = match kind {
            FlowKind::Branch(target) => [goes_on().then_some(end), Some(target)],
            FlowKind::Jump(target) => [None, Some(target)],
            FlowKind::Indirect | FlowKind::Leave => [None, None],
        };
        targets.into_iter().flatten()
    }

    /// The reverse of the order in which a depth-first search is done with the flows.
    fn rank_flows(&self) -> Vec<usize> {
        let count = self.flows.len();
        let (mut ranks, mut seen, mut rank) = (vec![0; count], vec![false; count], count);
        let roots = (0..count).rev().chain(self.next_flow(self.entry));
        let mut pending: Vec<(usize, bool)> = roots.map(|flow| (flow, false)).collect();
        while let Some((flow, is_done)) = pending.pop() {
            if is_done {
                rank -= 1;
                ranks[flow] = rank;
            } else if !std::mem::replace(&mut seen[flow], true) {
                pending.push((flow, true));
                pending
                    .extend(self.targets(flow).filter_map(|target| Some((self.next_flow(target)?, false))));
            }
        }
        ranks
    }

    /// How many instructions jump to `address`.
    fn jumps_to(&self, address: Address) -> usize {
        let kinds = [FlowKind::Branch(address), FlowKind::Jump(address)];
        self.flows.iter().filter(|flow| kinds.contains(&flow.kind)).count()
    }

    /// Whether an instruction jumps to `address`.
    pub(crate) fn is_jump_target(&self, address: Address) -> bool {
        self.jumps_to(address) > 0
    }

    /// The next instruction and the target of the branch at `branch`.
    fn arms(&self, branch: Address) -> Option<[Address; 2]> {
        match *self.flows.get(self.flows.partition_point(|flow| flow.end <= branch))? {
            Flow { end, kind: FlowKind::Branch(target) } => Some([end, target]),
            _ => None,
        }
    }

    /// Whether control can come to one of `places` without passing `gate` since it was last at one.
    fn bypasses(&self, gate: Address, places: &[Address]) -> bool {
        let places = places.iter().copied().map(Point::first);
        let mut stops: Vec<Point> = places.clone().chain([Point::first(gate)]).collect();
        stops.sort_unstable();
        let reach = self.reach(places.map(after).chain([Point::first(self.entry)]), &stops);
        reach.stops.iter().any(|&stop| stops[stop].address != gate)
    }

    /// The instruction after `branch`, if it runs exactly when the branch does: the other arm always
    /// comes back to it, and nothing else leads there.
    pub(crate) fn rejoining_point(&self, branch: Address) -> Option<Address> {
        let [next, target] = self.arms(branch)?;
        let taken = self.reach([Point::first(target)], &[Point::first(branch), Point::first(next)]);
        let rejoins = !taken.escapes && taken.stops.contains(&1) && !taken.stops.contains(&0);
        (rejoins && !self.bypasses(branch, &[next])).then_some(next)
    }

    /// The start of each arm of `branch`, if nothing but the branch leads to either.
    pub(crate) fn separate_arms(&self, branch: Address) -> Option<[Address; 2]> {
        let arms @ [next, target] = self.arms(branch)?;
        let is_inside = |&arm: &Address| self.range_of(arm).is_some();
        let is_only_way = self.jumps_to(next) == 0 && self.jumps_to(target) == 1;
        (arms.iter().all(is_inside) && is_only_way && !self.bypasses(branch, &arms)).then_some(arms)
    }
}

/// The point just after `point`.
pub(crate) fn after(point: Point) -> Point {
    Point { view: point.view.saturating_add(1), ..point }
}

#[cfg(test)]
pub(crate) mod tests {
    use probedex_schema::FlowKind::{Indirect, Leave};

    use super::super::blocks::tests::{branch, jump};
    use super::*;

    /// The function from address 0 up to `size`, where each of `flows` gives the end of a jump.
    pub(crate) fn graph(size: u64, flows: &[(u64, FlowKind)]) -> Graph {
        let flows = flows.iter().map(|&(end, kind)| Flow { end: Address(end), kind }).collect();
        Graph::new(Address(0), vec![AddressRange::sized(Address(0), size)], flows)
    }

    pub(crate) fn points(addresses: &[u64]) -> Vec<Point> {
        addresses.iter().map(|&address| Point::first(Address(address))).collect()
    }

    /// The addresses of the `stops` that were met, and whether a path met none.
    fn met(reach: Reach, stops: &[u64]) -> (Vec<u64>, bool) {
        let is_met = |(position, _): &(usize, &u64)| reach.stops.contains(position);
        (stops.iter().enumerate().filter(is_met).map(|(_, &stop)| stop).collect(), reach.escapes)
    }

    #[test]
    fn a_path_ends_at_its_first_stop() {
        // if (…) { 10..20 } else { 20..30 }  30..40: return
        let code = graph(40, &[(10, branch(20)), (20, jump(30)), (40, Leave)]);
        let cases: [(u64, &[u64], &[u64], bool); 5] = [
            (0, &[12, 22, 32], &[12, 22], false),
            (0, &[12, 32], &[12, 32], false),
            (0, &[12], &[12], true),
            (14, &[12, 22, 32], &[32], false),
            (34, &[32], &[], true),
        ];
        for (start, stops, expected, escapes) in cases {
            let reach = code.reach(points(&[start]), &points(stops));
            assert_eq!(met(reach, stops), (expected.to_vec(), escapes), "from {start} to {stops:?}");
        }
    }

    #[test]
    fn a_jump_table_is_guessed_to_lead_to_the_code_that_nothing_falls_into() {
        // switch (…) { case 0: 10..20: return;  case 1: 20..30: return; }
        let (code, stops) = (graph(30, &[(10, Indirect), (20, Leave), (30, Leave)]), [12, 22]);
        assert_eq!(met(code.reach(points(&[0]), &points(&stops)), &stops), (vec![12, 22], true));
        assert_eq!(met(code.reach_for_certain(points(&[0]), &points(&stops)), &stops), (vec![], true));
    }

    #[test]
    fn one_round_does_not_go_back_to_the_head_of_a_loop() {
        // do { 10..30 } while (…);  30..40: return
        let (code, stops) = (graph(40, &[(30, branch(10)), (40, Leave)]), [12, 32]);
        let start = Point::first(Address(20));
        assert_eq!(met(code.reach([start], &points(&stops)), &stops).0, [12, 32]);
        assert_eq!(met(code.reach_in_one_round(start, &points(&stops)), &stops).0, [32]);
    }

    #[test]
    fn the_arms_of_a_branch_rejoin_or_stay_apart() {
        // The branch under test is the instruction from 15 to 20.
        let cases = [
            ("the other arm comes back", [(20, branch(30)), (30, Leave), (40, jump(20))], Some(20), None),
            ("the other arm returns", [(20, branch(30)), (30, Leave), (40, Leave)], None, Some([20, 30])),
            ("one arm falls into the other", [(20, branch(30)), (38, branch(38)), (40, Leave)], None, None),
            ("an earlier branch skips it", [(10, branch(20)), (20, branch(30)), (40, jump(20))], None, None),
        ];
        for (what, flows, rejoining, arms) in cases {
            let code = graph(40, &flows);
            assert_eq!(code.rejoining_point(Address(15)), rejoining.map(Address), "{what}");
            assert_eq!(code.separate_arms(Address(15)), arms.map(|arms| arms.map(Address)), "{what}");
        }
    }
}
