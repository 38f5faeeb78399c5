//! Following the stack pointer along every path through a function.
//!
//! Call-frame information cannot replace this: once a function has set up a frame pointer, that says no more
//! of the stack pointer.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use probedex_schema::{Address, AddressRange, Flow, FlowKind};

use crate::code::arch::instruction::StackMove;

/// What the walk finds. A *depth* is a number of bytes below the stack pointer of the function's entry.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Frame {
    /// The greatest depth, unless that depends on what happens at run time.
    pub(crate) depth: Option<u64>,
    /// The ends of the indirect jumps that leave the function.
    pub(crate) tail_jumps: Vec<Address>,
}

#[derive(Clone, Copy)]
enum Step {
    Move(StackMove),
    Flow(FlowKind),
}

/// The frame of a function that starts at `entry` and lies in `ranges`. Its `moves` are in address order.
/// `flows` is called only if the jumps matter, which they do if it `has_computed_jumps`.
pub(crate) fn follow<F: Iterator<Item = Flow>>(
    entry: Address,
    ranges: &[AddressRange],
    moves: &[(Address, StackMove)],
    flows: impl Fn() -> F,
    has_computed_jumps: bool,
) -> Frame {
    if !has_computed_jumps && let Some(depth) = depth_of_sole_prologue(entry, moves, flows()) {
        return Frame { depth: Some(depth), tail_jumps: Vec::new() };
    }
    // A flow is known by its last byte, which lies after any move of the same instruction.
    let mut steps: Vec<_> = moves.iter().map(|&(address, change)| (address, Step::Move(change))).collect();
    steps.extend(flows().map(|flow| (flow.end.minus(1), Step::Flow(flow.kind))));
    steps.sort_by_key(|step| step.0);
    let mut walk = Walk { ranges, is_reached: vec![false; steps.len()], steps: &steps, ..Walk::default() };
    walk.reach(entry, 0);
    walk.run();

    // Only a jump table can lead to the code that is left, and the deepest indirect jump is one that uses it.
    let has_table = walk.is_reached.contains(&false);
    let table_depth = walk.computed_jumps.iter().map(|jump| jump.1).max().filter(|_| has_table);
    if let Some(depth) = table_depth {
        for (position, &(address, _)) in steps.iter().enumerate() {
            if !walk.is_reached[position] {
                walk.reach(address, depth);
                walk.run();
            }
        }
    }
    let leaving = walk.computed_jumps.iter().filter(|jump| jump.1 == 0 && table_depth != Some(0));
    Frame { depth: (!walk.varies).then_some(walk.deepest), tail_jumps: leaving.map(|jump| jump.0).collect() }
}

/// Most functions make all their room before their first jump, and later only give it back.
fn depth_of_sole_prologue(
    entry: Address,
    moves: &[(Address, StackMove)],
    mut flows: impl Iterator<Item = Flow>,
) -> Option<u64> {
    let grows = |change: StackMove| matches!(change, StackMove::Grows(1..) | StackMove::Unknown);
    let (prologue, rest) = moves.split_at(moves.iter().take_while(|step| grows(step.1)).count());
    let Some(&(last, _)) = prologue.last() else {
        return rest.iter().all(|step| !grows(step.1)).then_some(0);
    };
    let is_straight = prologue[0].0 >= entry && flows.all(|flow| flow.end <= entry || flow.end > last);
    if !is_straight || rest.iter().any(|step| grows(step.1)) || prologue.iter().any(is_probing_step) {
        return None;
    }
    prologue
        .iter()
        .map(|step| if let StackMove::Grows(bytes) = step.1 { Some(bytes as u64) } else { None })
        .sum()
}

/// With `-fstack-clash-protection`, a large frame is made a page at a time, in a loop.
fn is_probing_step(step: &(Address, StackMove)) -> bool {
    matches!(step.1, StackMove::Grows(4096..))
}

#[derive(Default)]
struct Walk<'a> {
    ranges: &'a [AddressRange],
    steps: &'a [(Address, Step)],
    is_reached: Vec<bool>,
    /// The depth at each place that a jump leads to, and those of them that have yet to be walked from.
    depths: BTreeMap<Address, u64>,
    pending: BTreeSet<Address>,
    deepest: u64,
    varies: bool,
    /// The end of each, with the depth there.
    computed_jumps: Vec<(Address, u64)>,
}

impl Walk<'_> {
    fn reach(&mut self, target: Address, depth: u64) {
        if let Entry::Vacant(unknown) = self.depths.entry(target) {
            unknown.insert(depth);
            self.pending.insert(target);
        }
    }

    fn run(&mut self) {
        while let Some(start) = self.pending.pop_first() {
            if let Some(range) = self.ranges.iter().find(|range| range.contains(start)) {
                self.walk_from(start, range.end);
            }
        }
    }

    /// Goes on up to a place that a jump is known to lead to. That jump has the better claim to the depth
    /// there, since the instruction before may be a call that never returns.
    fn walk_from(&mut self, start: Address, end: Address) {
        let next_target =
            |walk: &Self| walk.depths.range(start.plus(1)..).next().map_or(end, |next| end.min(*next.0));
        let (mut depth, mut limit) = (self.depths[&start], next_target(self));
        for position in self.steps.partition_point(|step| step.0 < start)..self.steps.len() {
            let (address, step) = self.steps[position];
            if address >= limit {
                break;
            }
            self.is_reached[position] = true;
            match step {
                Step::Move(StackMove::Grows(bytes)) => {
                    depth = depth.saturating_add_signed(bytes);
                    self.deepest = self.deepest.max(depth);
                }
                Step::Move(StackMove::Released) => depth = 0,
                Step::Move(StackMove::Unknown) => self.varies = true,
                Step::Flow(kind @ (FlowKind::Branch(target) | FlowKind::Jump(target))) => {
                    // A loop that ends deeper than it began makes room on each round.
                    self.varies |= target == start && depth > self.depths[&start];
                    self.reach(target, depth);
                    if matches!(kind, FlowKind::Jump(_)) {
                        break;
                    } else if target > address {
                        limit = limit.min(target);
                    }
                }
                Step::Flow(FlowKind::Indirect) => return self.computed_jumps.push((address.plus(1), depth)),
                Step::Flow(FlowKind::Leave) => break,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use FlowKind::{Branch, Indirect, Jump, Leave};
    use StackMove::{Grows, Released, Unknown};

    use super::Step::{Flow as Goes, Move};
    use super::*;

    /// Each step is an instruction of one byte, and the first is at 0.
    fn frame(steps: &[Step]) -> (Option<u64>, Vec<u64>) {
        let (mut moves, mut flows) = (Vec::new(), Vec::new());
        for (address, step) in (0..).map(Address).zip(steps) {
            match *step {
                Move(change) => moves.push((address, change)),
                Goes(kind) => flows.push(Flow { end: address.plus(1), kind }),
            }
        }
        let ranges = [AddressRange::sized(Address(0), steps.len() as u64)];
        let has_computed_jumps = flows.iter().any(|flow| flow.kind == Indirect);
        let found = follow(Address(0), &ranges, &moves, || flows.iter().copied(), has_computed_jumps);
        (found.depth, found.tail_jumps.iter().map(|end| end.0 - 1).collect())
    }

    #[test]
    fn the_deepest_path_gives_the_size() {
        let (push, pop, ret) = (Move(Grows(8)), Move(Grows(-8)), Goes(Leave));
        let branch = |to| Goes(Branch(Address(to)));
        let cases: [(&str, &[Step], Option<u64>); 8] = [
            ("a leaf", &[ret], Some(0)),
            ("a plain prologue", &[push, Move(Grows(32)), Move(Released), ret], Some(40)),
            ("a prologue on each path", &[branch(4), push, pop, ret, push, push, pop, pop, ret], Some(16)),
            ("arguments after an early return", &[push, branch(4), pop, ret, push, pop, pop, ret], Some(16)),
            ("a call that never returns", &[push, branch(3), push, push, pop, pop, ret], Some(16)),
            (
                "a case of a switch",
                &[push, Goes(Indirect), pop, ret, push, pop, Goes(Jump(Address(2)))],
                Some(16),
            ),
            ("alloca", &[push, Move(Unknown), Move(Released), ret], None),
            ("a loop that makes room", &[push, Move(Grows(4096)), branch(1), Move(Released), ret], None),
        ];
        for (name, steps, depth) in cases {
            assert_eq!(frame(steps).0, depth, "{name}");
        }
    }

    #[test]
    fn an_indirect_jump_is_a_tail_call_unless_it_leads_to_code_of_the_function() {
        let (push, pop, ret, jump) = (Move(Grows(8)), Move(Grows(-8)), Goes(Leave), Goes(Indirect));
        assert_eq!(frame(&[push, pop, jump]).1, [2]);
        assert_eq!(frame(&[jump, ret, ret]).1, [0; 0]);
        assert_eq!(frame(&[push, jump, pop, ret, pop, jump]).1, [5]);
    }
}
