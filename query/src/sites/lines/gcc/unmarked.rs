//! The sites of a line that has instructions but has lost its marker, as `return -EINVAL;` often has.
//!
//! GCC drops a block that only jumps on, with its markers, and later makes a new one to load the result.
//! That load has the line, but starts no statement. It is just as often done ahead of the test, though,
//! in case it is needed, and then it says nothing of whether the line runs.

use probedex_schema::Address;

use super::marked::{Arrival, Marked};
use crate::sites::lines::verdict::Verdict;

/// The sites of `line`: each block with its code that only the outcome of the statement before it leads to.
/// That statement is taken to be its test, as in `if (!p) return -EINVAL;` on two lines.
///
/// `code` has the start of each run of the line's instructions, and `line_at` gives an instruction's line.
pub(crate) fn verdict_from_code(
    marked: &Marked,
    line: u32,
    code: &[Address],
    line_at: impl Fn(Address) -> Option<u32>,
) -> Verdict {
    let (mut verdict, test) = (Verdict::default(), marked.nesting.before(line));
    let last_line_of = |id: usize| line_at(marked.blocks.list[id].range.end.minus(1));
    for in_block in code.chunk_by(|&a, &b| marked.blocks.at(a) == marked.blocks.at(b)) {
        let Some(id) = marked.blocks.at(in_block[0]) else { continue };
        let (block, arrivals) = (&marked.blocks.list[id], marked.arrivals(in_block[0]));
        let is_outcome = |path: &Arrival| marked.source(path) == Some(test) && path.branches > 0;
        let follows_test = !arrivals.is_empty() && arrivals.iter().all(is_outcome);
        let is_part_of_test = |other: u32| (test..line).contains(&other);
        let test_goes_on = block.branches() && last_line_of(id).is_none_or(is_part_of_test);
        // A conditional move has the rest of the test after the line's code.
        let mut rest = (in_block[0].0..block.range.end.0).filter_map(|address| line_at(Address(address)));
        let test_goes_on = test_goes_on || rest.any(is_part_of_test);
        let is_simple_test = matches!(arrivals[..], [only] if only.branches == 1);
        let is_decided_by_test = is_simple_test
            || block.predecessors.iter().all(|&other| last_line_of(other).is_some_and(is_part_of_test));
        let has_earlier_marker = marked.in_block(id).any(|other| marked.markers[other].line < line);
        if follows_test && is_decided_by_test && !test_goes_on && !has_earlier_marker {
            verdict.sites.push(in_block.into());
        }
        // Another part of a test such as `a || b`, or another copy of it, may skip the load.
        let is_whole = verdict.sites.last().is_some_and(|site| site[0] == in_block[0]) && is_simple_test;
        if !is_whole || marked.on_line(test).len() > 1 {
            verdict.unseen = Some(in_block[0]);
        }
    }
    verdict
}
