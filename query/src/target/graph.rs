//! Where control can go in a function.
//!
//! A *flow* is an instruction that can send control elsewhere: a branch, a jump or a return. The index has
//! those, and nothing about the instructions between them. The questions here are about points; `blocks` has
//! the same function as basic blocks.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use probedex_schema::{Address, AddressRange, Flow, FlowKind, Point};

use super::blocks::Blocks;
use super::order::{Order, Successors};
use super::points::{Points, after};

/// The flows of one function body.
pub(crate) struct Graph {
    pub(crate) entry: Address,
    ranges: Vec<AddressRange>,
    /// In address order.
    flows: Vec<Flow>,
    /// The positions in `flows` of the indirect jumps.
    jump_tables: Vec<usize>,
    /// Code that nothing falls into, which is where an indirect jump is taken to lead.
    orphans: Vec<Address>,
    /// The order of the flows by the jumps whose targets are known, and by all jumps.
    certain_order: OnceLock<Order>,
    order: OnceLock<Order>,
    /// Each address that a flow is known to lead to, with the flow's position in `flows`, in order.
    arrivals: OnceLock<Vec<(Address, usize)>>,
    blocks: OnceLock<Arc<Blocks>>,
}

/// What following every path found.
#[derive(Default)]
pub(crate) struct Reach {
    /// The stops that some path meets first.
    pub(crate) stops: HashSet<Point>,
    /// Whether some path leaves the function without meeting one.
    pub(crate) escapes: bool,
}

impl Graph {
    /// The function that is entered at `entry` and has the code `ranges`.
    pub(crate) fn new(entry: Address, ranges: Vec<AddressRange>, mut flows: Vec<Flow>) -> Self {
        flows.sort_by_key(|flow| flow.end);
        let mut orphans = Vec::new();
        let jump_tables: Vec<usize> =
            (0..flows.len()).filter(|&flow| flows[flow].kind == FlowKind::Indirect).collect();
        if !jump_tables.is_empty() {
            let ends =
                flows.iter().filter(|flow| !matches!(flow.kind, FlowKind::Branch(_))).map(|flow| flow.end);
            orphans.extend(ends.filter(|&end| ranges.iter().any(|range| range.contains(end))));
        }
        let (certain_order, order, arrivals, blocks) = Default::default();
        Self { entry, ranges, flows, jump_tables, orphans, certain_order, order, arrivals, blocks }
    }

    pub(crate) fn blocks(&self) -> Arc<Blocks> {
        self.blocks.get_or_init(|| Blocks::new(self.entry, &self.ranges, &self.flows).into()).clone()
    }

    /// Follows every path from `starts` up to the first of `stops`.
    pub(crate) fn reach(&self, starts: impl IntoIterator<Item = Point>, stops: impl Points) -> Reach {
        self.follow(starts, stops, |_, _| true)
    }

    /// Like [`Self::reach`], but takes no jump whose target is a guess.
    pub(crate) fn reach_for_certain(
        &self,
        starts: impl IntoIterator<Item = Point>,
        stops: impl Points,
    ) -> Reach {
        self.follow(starts, stops, |flow, _| self.flows[flow].kind != FlowKind::Indirect)
    }

    /// Whether control can go from `start` to `goal` without passing one of `gates`.
    pub(crate) fn leads_to(&self, start: Point, goal: Point, gates: impl Points) -> bool {
        let (order, last) = (self.order(), self.next_flow(goal.address));
        let is_on_the_way = |_, target| {
            self.next_flow(target).zip(last).is_none_or(|(next, last)| order.may_lead(next, last))
        };
        self.follow([start], (gates, goal), is_on_the_way).stops.contains(&goal)
    }

    /// Like [`Self::leads_to`], but takes no jump that closes a loop, or whose target is a guess.
    pub(crate) fn leads_to_in_one_round(&self, start: Point, goal: Point, gates: impl Points) -> bool {
        let order =
            self.certain_order.get_or_init(|| Order::new(&self.successors(), self.next_flow(self.entry)));
        let last = self.next_flow(goal.address).map_or(usize::MAX, |flow| order.rank(flow));
        let is_on_the_way = |flow: usize, target| {
            let ahead = order.rank(flow) + 1..=last;
            self.flows[flow].kind != FlowKind::Indirect
                && self.next_flow(target).is_none_or(|next| ahead.contains(&order.rank(next)))
        };
        self.follow([start], (gates, goal), is_on_the_way).stops.contains(&goal)
    }

    /// Those of the sorted `goals` that control meets first on some path, from the entry or from just after
    /// one of `starts`. It searches backward from each, since the answer is nearly always close by.
    pub(crate) fn met_first(&self, goals: &[Point], starts: impl Points) -> Vec<Point> {
        let is_ahead = self.order().ahead_of(goals.iter().filter_map(|goal| self.next_flow(goal.address)));
        let is_met_first = |&goal: &Point| {
            let (mut seen, mut pending) = (HashSet::default(), vec![goal]);
            while let Some(end) = pending.pop() {
                let Some(top) = self.top_of_run(end.address) else { continue };
                let other_goal = goals[..goals.partition_point(|&other| other < end)].last();
                let other_goal = other_goal.copied().filter(|other| other.address >= top);
                // Control can join the straight run of code that leads to `end` at these addresses.
                let open = AddressRange {
                    start: other_goal.map_or(top, |other| other.address.plus(1)),
                    end: end.address.plus(1),
                };
                let start = starts.first_from(other_goal.unwrap_or(Point::first(top)), open.end);
                if open.contains(self.entry) || start.is_some_and(|start| start < end) {
                    return true;
                }
                for flow in self.flows_into(open).filter(|&flow| seen.insert(flow)) {
                    if is_ahead(flow) {
                        return true;
                    }
                    pending.push(Point::last(self.flows[flow].end.minus(1)));
                }
            }
            false
        };
        goals.iter().copied().filter(is_met_first).collect()
    }

    /// `takes` is asked about each flow, by its position in `self.flows`, and each address that it leads to.
    fn follow(
        &self,
        starts: impl IntoIterator<Item = Point>,
        stops: impl Points,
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
            if let Some(stop) = stops.first_from(point, end) {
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

    /// The start of the code that runs straight on to `address`, with no flow between.
    fn top_of_run(&self, address: Address) -> Option<Address> {
        let before = self.flows[..self.flows.partition_point(|flow| flow.end <= address)].last();
        before.map(|flow| flow.end).into_iter().chain([self.range_of(address)?.start]).max()
    }

    /// The flows that lead into `range`, or are guessed to.
    fn flows_into(&self, range: AddressRange) -> impl Iterator<Item = usize> {
        let arrivals = self.arrivals.get_or_init(|| {
            let of_flow = |flow| self.targets(flow).map(move |target| (target, flow));
            let mut arrivals: Vec<_> = (0..self.flows.len()).flat_map(of_flow).collect();
            arrivals.sort_unstable();
            arrivals
        });
        let rest = &arrivals[arrivals.partition_point(|arrival| arrival.0 < range.start)..];
        let known = rest.iter().take_while(move |arrival| arrival.0 < range.end).map(|arrival| arrival.1);
        let orphan = self.orphans.get(self.orphans.partition_point(|&orphan| orphan < range.start));
        let is_guessed = orphan.is_some_and(|&orphan| range.contains(orphan));
        known.chain(self.jump_tables.iter().copied().filter(move |_| is_guessed))
    }

    /// For each flow, the flows that are known to come next.
    fn successors(&self) -> Vec<Successors> {
        let of_flow = |flow| self.targets(flow).filter_map(|target| self.next_flow(target)).collect();
        (0..self.flows.len()).map(of_flow).collect()
    }

    fn order(&self) -> &Order {
        self.order.get_or_init(|| {
            // One more node stands between all the indirect jumps and all their guessed targets.
            let (mut successors, between) = (self.successors(), self.flows.len());
            self.jump_tables.iter().for_each(|&flow| successors[flow].push(between));
            successors.push(self.orphans.iter().filter_map(|&orphan| self.next_flow(orphan)).collect());
            Order::new(&successors, self.next_flow(self.entry))
        })
    }

    /// The instructions that jump to `address`.
    pub(crate) fn jumps_into(&self, address: Address) -> impl Iterator<Item = &Flow> {
        self.flows.iter().filter(move |flow| flow.kind.target() == Some(address))
    }

    /// For each jump to a lower address, the code from there up to and including the jump.
    pub(crate) fn backward_jumps(&self) -> impl Iterator<Item = AddressRange> {
        let spans = self
            .flows
            .iter()
            .filter_map(|flow| Some(AddressRange { start: flow.kind.target()?, end: flow.end }));
        spans.filter(|span| span.start < span.end)
    }

    /// Whether control goes from `address` into `code` without a choice.
    pub(crate) fn runs_into(&self, address: Address, code: AddressRange) -> bool {
        self.next_flow(address).map(|flow| self.flows[flow]).is_some_and(|next| {
            address < code.start && code.start < next.end
                || matches!(next.kind, FlowKind::Jump(to) if code.contains(to))
        })
    }

    /// How many instructions jump to `address`.
    fn jumps_to(&self, address: Address) -> usize {
        self.jumps_into(address).count()
    }

    /// Whether an instruction jumps to `address`.
    pub(crate) fn is_jump_target(&self, address: Address) -> bool {
        self.jumps_to(address) > 0
    }

    /// Whether an instruction jumps to `address` from anywhere but the code between the entry and that address.
    pub(crate) fn is_jumped_back_to(&self, address: Address) -> bool {
        self.jumps_into(address).any(|flow| flow.end <= self.entry || address < flow.end)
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
        let reach = self.reach(places.map(after).chain([Point::first(self.entry)]), &stops[..]);
        reach.stops.iter().any(|stop| stop.address != gate)
    }

    /// The instruction after `branch`, if it runs exactly when the branch does: the other arm always
    /// comes back to it, and nothing else leads there.
    pub(crate) fn rejoining_point(&self, branch: Address) -> Option<Address> {
        let [next, target] = self.arms(branch)?;
        let (at_branch, at_next) = (Point::first(branch), Point::first(next));
        let taken = self.reach([Point::first(target)], (at_branch, at_next));
        let rejoins = !taken.escapes && taken.stops.contains(&at_next) && !taken.stops.contains(&at_branch);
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

#[cfg(test)]
pub(crate) mod tests {
    use probedex_schema::FlowKind::{Indirect, Leave};
    use proptest::collection::{btree_map, btree_set};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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
        let is_met = |&stop: &u64| reach.stops.contains(&Point::first(Address(stop)));
        (stops.iter().copied().filter(is_met).collect(), reach.escapes)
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
            let reach = code.reach(points(&[start]), &points(stops)[..]);
            assert_eq!(met(reach, stops), (expected.to_vec(), escapes), "from {start} to {stops:?}");
        }
    }

    #[test]
    fn a_jump_table_is_guessed_to_lead_to_the_code_that_nothing_falls_into() {
        // switch (…) { case 0: 10..20: return;  case 1: 20..30: return; }
        let (code, stops) = (graph(30, &[(10, Indirect), (20, Leave), (30, Leave)]), [12, 22]);
        assert_eq!(met(code.reach(points(&[0]), &points(&stops)[..]), &stops), (vec![12, 22], true));
        assert_eq!(met(code.reach_for_certain(points(&[0]), &points(&stops)[..]), &stops), (vec![], true));
    }

    #[test]
    fn one_round_does_not_go_back_to_the_head_of_a_loop() {
        // do { 10..30 } while (…);  30..40: return
        let code = graph(40, &[(30, branch(10)), (40, Leave)]);
        let (start, goals, none) = (Point::first(Address(20)), points(&[12, 32]), &[][..]);
        let met = |leads: &dyn Fn(Point) -> bool| [leads(goals[0]), leads(goals[1])];
        assert_eq!(met(&|goal| code.leads_to(start, goal, none)), [true, true]);
        assert_eq!(met(&|goal| code.leads_to_in_one_round(start, goal, none)), [false, true]);
    }

    fn flow_kind() -> impl Strategy<Value = FlowKind> {
        prop_oneof![6 => (0..64u64).prop_map(branch), 2 => (0..64u64).prop_map(jump), 1 => Just(Leave), 1 => Just(Indirect)]
    }

    fn some_points() -> impl Strategy<Value = Vec<Point>> {
        let point = (0..64u64, 0..3u32).prop_map(|(address, view)| Point { address: Address(address), view });
        btree_set(point, 0..6).prop_map(Vec::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn the_searches_that_stay_near_agree_with_following_every_path(
            flows in btree_map(1..=60u64, flow_kind(), 0..12),
            goals in some_points(),
            starts in some_points(),
        ) {
            let code = graph(60, &Vec::from_iter(flows));
            let from = starts.iter().copied().map(after).chain([Point::first(code.entry)]);
            let mut met = Vec::from_iter(code.reach(from, &goals[..]).stops);
            met.sort_unstable();
            prop_assert_eq!(code.met_first(&goals, &starts[..]), met);
            for (&start, &goal) in starts.iter().zip(&goals) {
                let is_met = code.reach([start], &goals[..]).stops.contains(&goal);
                prop_assert_eq!(code.leads_to(start, goal, &goals[..]), is_met);
            }
        }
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
