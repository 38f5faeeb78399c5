//! The signs that a line also runs on a path where GCC left no marker of it.
//!
//! When a statement leaves no instruction, GCC can send jumps straight past its marker. And when it merges
//! or copies instructions, their markers do not always go with them. None of the signs is proof.

use foldhash::HashSet;
use probedex_schema::Address;

use super::marked::{Arrival, Marked, MarkerId, SIBLINGS_SEARCHED, Way};
use super::nesting::ENTRY;
use crate::target::{BlockId, Direction};

/// The most bytes of a jump, or of the padding before a jump's target.
const JUMP_OR_PADDING: u64 = 5;

/// A place on such a path. `code` has the start of each run of the line's own instructions, and `calls`
/// the same for the functions that are inlined on it.
pub(crate) fn unmarked_path(
    marked: &Marked,
    line: u32,
    code: &[Address],
    calls: &[Address],
) -> Option<Address> {
    code_apart_from_markers(marked, line, &[code, calls].concat())
        .or_else(|| stranded_marker(marked, line, !code.is_empty()))
        .or_else(|| early_end_of_block(marked, line, !code.is_empty()))
        .or_else(|| jump_over(marked, line, !code.is_empty()))
}

fn address_of(marked: &Marked, id: MarkerId) -> Address {
    marked.markers[id].point.address
}

/// Code of the line that runs on a path which meets none of its markers, either before or after. GCC has then
/// copied the instructions and left the marker behind. Code that was only done early goes on to a marker, and
/// code that was done late comes from one.
fn code_apart_from_markers(marked: &Marked, line: u32, code: &[Address]) -> Option<Address> {
    let blocks_of =
        |line| marked.on_line(line).iter().filter_map(|&id| marked.blocks.at(address_of(marked, id)));
    let with_marker: HashSet<BlockId> = blocks_of(line).collect();
    let entries: HashSet<BlockId> = blocks_of(ENTRY).collect();
    let homes = code.iter().filter_map(|&address| Some((marked.blocks.at(address)?, address)));
    let mut homes = homes.filter(|(home, _)| !with_marker.contains(home));
    let gates = Vec::from_iter(with_marker.iter().copied());
    let comes_unmarked = marked.blocks.open_paths(&gates, |id| entries.contains(&id));
    let goes_on_unmarked = |home: BlockId| {
        let is_past = |id| id != home && marked.in_block(id).any(|other| marked.markers[other].line > line);
        let after =
            marked.blocks.flood([home], Direction::Forward, |id| with_marker.contains(&id) || is_past(id));
        after.is_disjoint(&with_marker)
            || after.difference(&with_marker).any(|&id| is_past(id) || marked.blocks.list[id].exits)
    };
    homes.find(|&(home, _)| comes_unmarked(home) && goes_on_unmarked(home)).map(|(_, address)| address)
}

/// A marker at the very end of a basic block, which other paths may be sent past. That is likely if it is a
/// bare `break` or `return`, or if an earlier statement of its own braces jumps to just after it:
///
/// ```text
/// 1  if (p)        if p is null, this jumps straight to the code of line 4
/// 2      a();
/// 3  n = 0;        left no instruction, and its marker stayed behind the call
/// 4  b();
/// ```
fn stranded_marker(marked: &Marked, line: u32, has_code: bool) -> Option<Address> {
    let parent = marked.nesting.position(line).parent;
    marked.on_line(line).iter().find_map(|&id| {
        let block = &marked.blocks.list[marked.blocks.at(address_of(marked, id))?];
        let &[next] = &block.successors[..] else { return None };
        if block.branches() || block.range.end.offset_from(address_of(marked, id)) as u64 > JUMP_OR_PADDING {
            return None;
        } else if !has_code
            && block.flow.is_some()
            && marked.nesting.position(line).last == line
            && ends_block(marked, line)
        {
            return Some(address_of(marked, id));
        }
        let is_earlier = |from: u32| (parent < from || parent == ENTRY) && from < line;
        let arrivals = marked.arrivals(marked.blocks.list[next].range.start);
        let mut sources = arrivals.iter().filter_map(|path| path.from);
        sources.find(|&from| is_earlier(marked.markers[from].line)).map(|from| address_of(marked, from))
    })
}

/// Whether `line` is the last statement in its braces, or in its `case`.
fn ends_block(marked: &Marked, line: u32) -> bool {
    marked.nesting.next_sibling(line).is_none_or(|next| marked.starts_branch(next))
}

/// For the last statement in its braces, a path from a statement before it to where the braces lead:
///
/// ```text
/// 1  while (more()) {
/// 2      if (odd)      if not, this jumps straight back to line 1
/// 3          a();
/// 4      n++;          so there is a path on which this has no marker
/// 5  }
/// ```
///
/// A `return`, `break` or `continue` makes such a path too, and cannot be told from a lost marker.
fn early_end_of_block(marked: &Marked, line: u32, has_code: bool) -> Option<Address> {
    let (position, is_absent) = (marked.nesting.position(line), marked.on_line(line).is_empty());
    let mut first = position
        .sibling
        .filter(|_| (is_absent || ends_block(marked, line)) && !marked.starts_branch(line))?;
    // A line with no code of its own is the likeliest to lose its marker, even to a jump from further up.
    while let Some(earlier) = marked.nesting.position(first).sibling
        && (!has_code || is_absent)
        && !marked.starts_branch(first)
    {
        first = earlier;
    }
    let leaves_block = |&next: &u32| next <= position.parent || !marked.nesting.holds(position.parent, next);
    let markers_on =
        |lines| marked.nesting.among(lines).flat_map(|(other, _)| marked.on_line(other)).copied();
    let onward: HashSet<u32> =
        markers_on(line..=position.last).flat_map(|id| marked.next_lines(id)).filter(leaves_block).collect();
    let ends_early = |&id: &MarkerId| {
        marked
            .next_lines(id)
            .iter()
            .any(|next| if is_absent { leaves_block(next) } else { onward.contains(next) })
    };
    markers_on(first..=line - 1).find(ends_early).map(|id| address_of(marked, id))
}

/// A path from before the line to a later statement in its braces. GCC makes one when it knows how a test
/// will go on that path, and jumps straight to the outcome:
///
/// ```text
/// 1  if (a)
/// 2      p = &x;     jumps to line 5, since p cannot be null
/// 3  n++;            still happens on that path, but without its marker
/// 4  if (p)
/// 5      use(p);
/// ```
fn jump_over(marked: &Marked, line: u32, has_code: bool) -> Option<Address> {
    let siblings = std::iter::successors(Some(line), |&last| {
        marked.nesting.next_sibling(last).filter(|&next| !marked.starts_branch(next))
    });
    let last = siblings.take(SIBLINGS_SEARCHED + 1).last()?;
    let end = marked.nesting.position(last).last;
    let later = marked.nesting.among(line + 1..=end);
    // An early `return` is often a jump to the last one, and a line that has code is rightly skipped by it.
    let is_last_return = |other: u32| has_code && marked.nesting.among(other + 1..=u32::MAX).next().is_none();
    let regular = later
        .take_while(|(_, position)| !position.is_labelled)
        .filter(|&(other, position)| !position.is_irregular && !is_last_return(other));
    let is_earlier =
        |path: &Arrival| path.way != Way::RunsOn && marked.source(path).is_none_or(|from| from < line);
    // A jump to an address that also has a statement after the block is meant for that one.
    let is_jumped_to = |&id: &MarkerId| {
        let here = &marked.markers[marked.between(address_of(marked, id), address_of(marked, id).plus(1))];
        here.iter().all(|other| line < other.line && other.line <= end)
            && marked.arrivals(address_of(marked, id)).iter().any(is_earlier)
    };
    regular
        .flat_map(|(other, _)| marked.on_line(other))
        .copied()
        .find(is_jumped_to)
        .map(|id| address_of(marked, id))
}

#[cfg(test)]
mod tests {
    use probedex_schema::FlowKind::Leave;

    use super::super::marked::tests::marked;
    use super::*;
    use crate::target::fixtures::{branch, function, jump};

    const IF_ELSE: &str = "if (p) {\n    p++;\n} else {\n    note();\n}\nreturn p;";

    #[test]
    fn a_statement_after_both_arms_is_seen_on_every_path() {
        let code = function(40, &[(10, branch(20)), (20, jump(30)), (40, Leave)]);
        let marked = marked(IF_ELSE, code, &[(0, 1), (10, 2), (20, 4), (30, 6)]);
        assert_eq!([1, 2, 4, 6].map(|line| unmarked_path(&marked, line, &[], &[])), [None; 4]);
    }

    #[test]
    fn a_marker_that_only_one_arm_has_is_missed_on_the_other() {
        // The `else` lies after the return, and jumps back to it with the marker of `return p`.
        let code = function(40, &[(10, branch(30)), (30, Leave), (40, jump(20))]);
        let marked = marked(IF_ELSE, code, &[(0, 1), (10, 2), (30, 4), (38, 6)]);
        assert_eq!(unmarked_path(&marked, 6, &[], &[]), Some(Address(38)));
        assert_eq!(unmarked_path(&marked, 6, &[Address(38)], &[]), Some(Address(10)));
        assert_eq!(unmarked_path(&marked, 2, &[Address(10)], &[]), None);
    }

    #[test]
    fn an_early_return_that_shares_the_last_one_misses_nothing() {
        let source = "if (!p)\n    return -12;\n*p = 1;\nreturn n;";
        let code = function(40, &[(10, branch(30)), (30, Leave), (40, jump(20))]);
        let marked = marked(source, code, &[(0, 1), (10, 3), (20, 4)]);
        assert_eq!(unmarked_path(&marked, 3, &[Address(10)], &[]), None);
    }

    #[test]
    fn a_jump_to_the_outcome_of_a_test_skips_the_statements_before_it() {
        let source = "if (a)\n    p = &x;\nn++;\nif (p)\n    use(p);\nend();";
        let code = function(60, &[(10, branch(20)), (20, jump(40)), (40, branch(50)), (60, Leave)]);
        let marked = marked(source, code, &[(0, 1), (10, 2), (20, 3), (30, 4), (40, 5), (50, 6)]);
        assert_eq!(unmarked_path(&marked, 3, &[Address(20)], &[]), Some(Address(40)));
    }
}
