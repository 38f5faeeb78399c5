//! Where control can go in a function.

use std::sync::Arc;

use foldhash::HashSet;
use probedex_schema::{Address, AddressRange, Flow, FlowKind, InstanceId, Point};

use crate::Target;
use crate::error::Result;

pub(crate) struct Graph {
    pub(crate) entry: Address,
    ranges: Vec<AddressRange>,
    /// In address order.
    flows: Vec<Flow>,
    /// Code that nothing falls into, which is where an indirect jump is taken to lead.
    orphans: Vec<Address>,
}

/// What following every path found.
#[derive(Default)]
pub(crate) struct Reach {
    /// The stops that some path meets first, as places in the list of stops.
    pub(crate) stops: HashSet<usize>,
    /// Whether some path leaves the function without meeting one.
    pub(crate) escapes: bool,
}

impl Graph {
    /// Follows every path from `starts` up to the first of `stops`, which are sorted.
    pub(crate) fn reach(&self, starts: impl IntoIterator<Item = Point>, stops: &[Point]) -> Reach {
        let (mut reach, mut seen) = (Reach::default(), HashSet::default());
        let mut pending: Vec<Point> = starts.into_iter().collect();
        while let Some(point) = pending.pop() {
            let Some(range) = self.ranges.iter().find(|range| range.contains(point.address)) else {
                reach.escapes = true;
                continue;
            };
            let flow = self
                .flows
                .get(self.flows.partition_point(|flow| flow.end <= point.address))
                .filter(|flow| flow.end <= range.end);
            let stop = stops.partition_point(|&stop| stop < point);
            if stops.get(stop).is_some_and(|stop| stop.address < flow.map_or(range.end, |flow| flow.end)) {
                reach.stops.insert(stop);
            } else if let Some(flow) = flow.filter(|flow| seen.insert(flow.end)) {
                // Code that runs off the end of its range has called something that never returns.
                let onward = Some(flow.end).filter(|&end| end < range.end);
                match flow.kind {
                    FlowKind::Branch(target) => {
                        pending.extend(onward.into_iter().chain([target]).map(Point::first))
                    }
                    FlowKind::Jump(target) => pending.push(Point::first(target)),
                    FlowKind::Indirect => pending.extend(self.orphans.iter().copied().map(Point::first)),
                    FlowKind::Leave => {}
                }
                reach.escapes |= matches!(flow.kind, FlowKind::Leave | FlowKind::Indirect);
            }
        }
        reach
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
    pub(super) fn rejoining_point(&self, branch: Address) -> Option<Address> {
        let [next, target] = self.arms(branch)?;
        let taken = self.reach([Point::first(target)], &[Point::first(branch), Point::first(next)]);
        let rejoins = !taken.escapes && taken.stops.contains(&1) && !taken.stops.contains(&0);
        (rejoins && !self.bypasses(branch, &[next])).then_some(next)
    }

    /// The start of each arm of `branch`, if nothing but the branch leads to either.
    pub(super) fn separate_arms(&self, branch: Address) -> Option<[Address; 2]> {
        let arms @ [next, target] = self.arms(branch)?;
        let is_inside = |&arm: &Address| self.ranges.iter().any(|range| range.contains(arm));
        let is_only_way = self.jumps_to(next) == 0 && self.jumps_to(target) == 1;
        (arms.iter().all(is_inside) && is_only_way && !self.bypasses(branch, &arms)).then_some(arms)
    }
}

/// The point just after `point`.
pub(crate) fn after(point: Point) -> Point {
    Point { view: point.view.saturating_add(1), ..point }
}

impl Target<'_> {
    pub(crate) fn graph(&self, body: InstanceId) -> Result<Arc<Graph>> {
        self.caches.graphs.get(body, || {
            let instance = self.instance(body)?;
            let (ranges, mut flows): (Vec<_>, Vec<Flow>) = (instance.ranges().collect(), Vec::new());
            for range in &ranges {
                let mut next = range.start;
                while let Some(code) = self.code_at(next)?.filter(|_| next < range.end) {
                    flows.extend(code.flows());
                    next = code.range().end;
                }
            }
            flows.sort_by_key(|flow| flow.end);
            let mut orphans = Vec::new();
            if flows.iter().any(|flow| flow.kind == FlowKind::Indirect) {
                let ends = flows
                    .iter()
                    .filter(|flow| !matches!(flow.kind, FlowKind::Branch(_)))
                    .map(|flow| flow.end);
                orphans.extend(ends.filter(|&end| ranges.iter().any(|range| range.contains(end))));
            }
            Result::Ok(Arc::new(Graph { entry: instance.address, ranges, flows, orphans }))
        })
    }
}
