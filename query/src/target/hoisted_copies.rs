//! An inlined copy that LLVM starts outside the loop that calls it.
//!
//! LLVM does not mark where an inlined call begins, so the entry is the copy's lowest instruction. That can be a load
//! that was hoisted out of the caller's loop, or the padding before the loop. Either runs once, however many calls
//! there are. A lambda that is passed to `for_each` is often like this:
//!
//! ```text
//! 11a9  mov  (%rsi),%eax         the copy's entry, which loads a capture
//! 11ab  xor  %ecx,%ecx           the caller's
//! 11b0  mov  %rcx,0x2e69(%rip)   the copy's, where each call begins
//!       ...
//! 11c2  jne  11b0                the caller's
//! ```

use probedex_schema::{Address, AddressRange, Codegen, Instance, Point, Role};

use super::graph::Graph;
use super::points::after;
use super::reader::Target;
use crate::error::Result;

/// Where the calls of an inlined copy begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallsBegin {
    AtEntry,
    InLoop(Address),
    /// A loop that is unrolled or vectorised leaves its last rounds to a second one.
    InSeveralPlaces,
}

/// Where the calls of the inlined `copy` begin, if it is not written in Go.
pub(crate) fn where_calls_begin(target: &Target<'_>, copy: &Instance) -> Result<CallsBegin> {
    // Only GCC has views, and it does mark the entry.
    let Some(body) = copy.body.filter(|_| copy.view == 0 && copy.role == Role::Call) else {
        return Ok(CallsBegin::AtEntry);
    };
    if target.codegen(copy)? != Codegen::Optimized
        || copy.ranges().next().is_none_or(|first| first.start != copy.address)
    {
        return Ok(CallsBegin::AtEntry);
    }
    let ranges: Vec<AddressRange> = copy.ranges().filter(|range| range.size() > 0).collect();
    Ok(among(&*target.graph(body)?, copy.address, &ranges))
}

fn among(graph: &Graph, entry: Address, ranges: &[AddressRange]) -> CallsBegin {
    // A loop that the copy's own code closes is the copy's, and one call runs all its rounds.
    let is_own = |end: Address| ranges.iter().any(|range| range.contains(end.minus(1)));
    let is_head_of_own_loop =
        |head: Address| graph.jumps_into(head).any(|flow| flow.end > head && is_own(flow.end));
    let is_callers_loop = |code: &AddressRange| {
        let repeats = |start: Point| graph.leads_to(after(start), start, Point::first(entry));
        !code.contains(entry)
            && code.first_shared(ranges).map(Point::first).is_some_and(repeats)
            && !is_head_of_own_loop(code.start)
    };
    // What is hoisted out of a loop goes just before it, on every path there. A loop that can be reached in another
    // way has only a duplicate of the copy's code. Padding never runs at all if the loop is entered in its middle.
    let (top, own_entry) = (Point::first(graph.entry), Point::first(entry));
    let has_other_way_in = |code: &AddressRange| {
        let head = Point::first(code.start);
        graph.leads_to(top, head, own_entry) && graph.leads_to(top, own_entry, head)
    };
    // The first test rules out nearly every loop, and is the only one that takes no search.
    let follows_entry = |code: &AddressRange| {
        graph.runs_into(entry, *code) && is_callers_loop(code) && !has_other_way_in(code)
    };
    let Some(rounds) = graph.backward_jumps().filter(follows_entry).min_by_key(|code| code.size()) else {
        return CallsBegin::AtEntry;
    };
    // Each round has to be one call.
    let is_in_every_round = |start: &Address| {
        (*start == rounds.start || graph.runs_into(rounds.start, AddressRange { start: *start, ..rounds }))
            && !is_head_of_own_loop(*start)
    };
    let Some(start) = rounds.first_shared(ranges).filter(is_in_every_round) else {
        return CallsBegin::AtEntry;
    };
    if graph.backward_jumps().any(|other| !other.overlaps(rounds) && is_callers_loop(&other)) {
        CallsBegin::InSeveralPlaces
    } else {
        CallsBegin::InLoop(start)
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::FlowKind::{Branch, Jump, Leave};

    use super::*;
    use crate::target::fixtures::graph;

    #[test]
    fn calls_begin_in_the_loop_that_the_caller_closes() {
        let begin = |flows: &[_], ranges: &[(u64, u64)]| {
            let ranges: Vec<_> = ranges
                .iter()
                .map(|&(start, end)| AddressRange { start: Address(start), end: Address(end) })
                .collect();
            among(&graph(60, flows), ranges[0].start, &ranges)
        };
        let one_loop = [(30, Branch(Address(16))), (60, Leave)];
        assert_eq!(begin(&one_loop, &[(4, 8), (18, 24)]), CallsBegin::InLoop(Address(18)));
        assert_eq!(begin(&one_loop, &[(10, 24)]), CallsBegin::InLoop(Address(16)));
        assert_eq!(begin(&one_loop, &[(18, 24)]), CallsBegin::AtEntry);
        let after_a_choice = [(10, Branch(Address(40))), (30, Branch(Address(16))), (60, Leave)];
        assert_eq!(begin(&after_a_choice, &[(4, 8), (18, 24)]), CallsBegin::AtEntry);
        let entered_in_middle = [(10, Jump(Address(24))), (30, Branch(Address(16))), (60, Leave)];
        assert_eq!(begin(&entered_in_middle, &[(10, 20)]), CallsBegin::InLoop(Address(16)));
        // That loop is the copy's own.
        assert_eq!(begin(&one_loop, &[(4, 8), (18, 30)]), CallsBegin::AtEntry);
        let two_loops = [(30, Branch(Address(16))), (50, Branch(Address(40))), (60, Leave)];
        assert_eq!(begin(&two_loops, &[(4, 8), (18, 24), (40, 44)]), CallsBegin::InSeveralPlaces);
    }
}
