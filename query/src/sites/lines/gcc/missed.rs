//! The signs that a line also runs on a path where GCC left no marker of it.
//!
//! When a statement leaves no instruction, GCC can send jumps straight past its marker. And when it merges
//! or copies instructions, their markers do not always go with them. None of the signs is proof.

use foldhash::HashSet;
use probedex_schema::Address;

use super::marked::{Arrival, Marked, MarkerId, SIBLINGS_SEARCHED, Way};
use super::nesting::ENTRY;
use crate::sites::blocks::{BlockId, Direction};

/// The most bytes of a jump, or of the padding before a jump's target.
const FILLER: u64 = 5;

impl Marked {
    /// A place on such a path. `code` has the start of each run of the line's own instructions, and `calls`
    /// the same for the functions that are inlined on it.
    pub(super) fn unmarked_path(&self, line: u32, code: &[Address], calls: &[Address]) -> Option<Address> {
        self.code_apart_from_markers(line, &[code, calls].concat())
            .or_else(|| self.stranded_marker(line, !code.is_empty()))
            .or_else(|| self.early_end_of_block(line, !code.is_empty()))
            .or_else(|| self.jump_over(line, !code.is_empty()))
    }

    fn address(&self, id: MarkerId) -> Address {
        self.markers[id].point.address
    }

    /// Code of the line that runs on a path which meets none of its markers, either before or after.
    fn code_apart_from_markers(&self, line: u32, code: &[Address]) -> Option<Address> {
        let blocks_of = |line| self.on_line(line).iter().filter_map(|&id| self.blocks.at(self.address(id)));
        let marked: HashSet<BlockId> = blocks_of(line).collect();
        let entries: HashSet<BlockId> = blocks_of(ENTRY).chain(self.blocks.entry).collect();
        let homes = code.iter().filter_map(|&address| Some((self.blocks.at(address)?, address)));
        let homes: Vec<_> = homes.filter(|(home, _)| !marked.contains(home)).collect();
        // Most often all of the code follows a marker, and one search shows that.
        let comes_unmarked = |starts: &[(BlockId, Address)]| {
            let stops = |id| marked.contains(&id) || entries.contains(&id);
            let before = self.blocks.flood(starts.iter().map(|start| start.0), Direction::Backward, stops);
            before.iter().any(|id| entries.contains(id) && !marked.contains(id))
        };
        let goes_on_unmarked = |home: BlockId| {
            let is_past = |id| id != home && self.in_block(id).any(|other| self.markers[other].line > line);
            let after =
                self.blocks.flood([home], Direction::Forward, |id| marked.contains(&id) || is_past(id));
            after.is_disjoint(&marked)
                || after.difference(&marked).any(|&id| is_past(id) || self.blocks.list[id].exits)
        };
        if !comes_unmarked(&homes) {
            return None;
        }
        homes.into_iter().find(|&home| comes_unmarked(&[home]) && goes_on_unmarked(home.0)).map(|home| home.1)
    }

    /// A marker at the very end of a block of code, which other paths may be sent past. That is likely if an
    /// earlier statement of its own block jumps to just after it, or if it is a bare `break` or `return`.
    fn stranded_marker(&self, line: u32, has_code: bool) -> Option<Address> {
        let parent = self.nesting.position(line).parent;
        self.on_line(line).iter().find_map(|&id| {
            let block = &self.blocks.list[self.blocks.at(self.address(id))?];
            let &[next] = &block.successors[..] else { return None };
            if block.branches() || block.range.end.offset_from(self.address(id)) as u64 > FILLER {
                return None;
            } else if !has_code
                && block.flow.is_some()
                && self.nesting.position(line).last == line
                && self.ends_block(line)
            {
                return Some(self.address(id));
            }
            let is_earlier = |from: u32| (parent < from || parent == ENTRY) && from < line;
            let mut sources =
                self.arrivals(self.blocks.list[next].range.start).into_iter().filter_map(|path| path.from);
            sources.find(|&from| is_earlier(self.markers[from].line)).map(|from| self.address(from))
        })
    }

    /// Whether no statement follows `line` in its block.
    fn ends_block(&self, line: u32) -> bool {
        self.nesting.next_sibling(line).is_none_or(|next| self.starts_branch(next))
    }

    /// For the last statement of a block, a path from the statement before to where the block leads. A
    /// `return`, `break` or `continue` makes one too, and cannot be told from a lost marker.
    fn early_end_of_block(&self, line: u32, has_code: bool) -> Option<Address> {
        let (position, is_absent) = (self.nesting.position(line), self.on_line(line).is_empty());
        let mut first =
            position.sibling.filter(|_| (is_absent || self.ends_block(line)) && !self.starts_branch(line))?;
        // A line with no code of its own is the likeliest to lose its marker, even to a jump from further up.
        while let Some(earlier) = self.nesting.position(first).sibling
            && (!has_code || is_absent)
            && !self.starts_branch(first)
        {
            first = earlier;
        }
        let leaves_block =
            |&next: &u32| next <= position.parent || !self.nesting.holds(position.parent, next);
        let markers_on =
            |lines| self.nesting.among(lines).flat_map(|(other, _)| self.on_line(other)).copied();
        let onward: HashSet<u32> = markers_on(line..=position.last)
            .flat_map(|id| self.next_lines(id))
            .filter(leaves_block)
            .collect();
        let ends_early = |&id: &MarkerId| {
            self.next_lines(id)
                .iter()
                .any(|next| if is_absent { leaves_block(next) } else { onward.contains(next) })
        };
        markers_on(first..=line - 1).find(ends_early).map(|id| self.address(id))
    }

    /// A path from before the line to a later statement of its block. GCC makes one when it knows how a
    /// test will go on that path, and jumps straight to the outcome.
    fn jump_over(&self, line: u32, has_code: bool) -> Option<Address> {
        let siblings = std::iter::successors(Some(line), |&last| {
            self.nesting.next_sibling(last).filter(|&next| !self.starts_branch(next))
        });
        let last = siblings.take(SIBLINGS_SEARCHED + 1).last()?;
        let end = self.nesting.position(last).last;
        let later = self.nesting.among(line + 1..=end);
        // An early `return` is often a jump to the last one, and a line that has code is rightly skipped by it.
        let is_last_return =
            |other: u32| has_code && self.nesting.among(other + 1..=u32::MAX).next().is_none();
        let regular = later
            .take_while(|(_, position)| !position.is_labelled)
            .filter(|&(other, position)| !position.is_irregular && !is_last_return(other));
        let is_earlier =
            |path: &Arrival| path.way != Way::RunsOn && self.source(path).is_none_or(|from| from < line);
        // A jump to an address that also has a statement after the block is meant for that one.
        let is_jumped_to = |&id: &MarkerId| {
            let here = &self.markers[self.between(self.address(id), self.address(id).plus(1))];
            here.iter().all(|other| line < other.line && other.line <= end)
                && self.arrivals(self.address(id)).iter().any(is_earlier)
        };
        regular
            .flat_map(|(other, _)| self.on_line(other))
            .copied()
            .find(is_jumped_to)
            .map(|id| self.address(id))
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::FlowKind::Leave;

    use super::super::marked::tests::marked;
    use super::*;
    use crate::sites::blocks::tests::{branch, function, jump};

    const IF_ELSE: &str = "if (p) {\n    p++;\n} else {\n    note();\n}\nreturn p;";

    #[test]
    fn a_statement_after_both_arms_is_seen_on_every_path() {
        let code = function(40, &[(10, branch(20)), (20, jump(30)), (40, Leave)]);
        let marked = marked(IF_ELSE, code, &[(0, 1), (10, 2), (20, 4), (30, 6)]);
        assert_eq!([1, 2, 4, 6].map(|line| marked.unmarked_path(line, &[], &[])), [None; 4]);
    }

    #[test]
    fn a_marker_that_only_one_arm_has_is_missed_on_the_other() {
        // The `else` lies after the return, and jumps back to it with the marker of `return p`.
        let code = function(40, &[(10, branch(30)), (30, Leave), (40, jump(20))]);
        let marked = marked(IF_ELSE, code, &[(0, 1), (10, 2), (30, 4), (38, 6)]);
        assert_eq!(marked.unmarked_path(6, &[], &[]), Some(Address(38)));
        assert_eq!(marked.unmarked_path(6, &[Address(38)], &[]), Some(Address(10)));
        assert_eq!(marked.unmarked_path(2, &[Address(10)], &[]), None);
    }

    #[test]
    fn an_early_return_that_shares_the_last_one_misses_nothing() {
        let source = "if (!p)\n    return -12;\n*p = 1;\nreturn n;";
        let code = function(40, &[(10, branch(30)), (30, Leave), (40, jump(20))]);
        let marked = marked(source, code, &[(0, 1), (10, 3), (20, 4)]);
        assert_eq!(marked.unmarked_path(3, &[Address(10)], &[]), None);
    }

    #[test]
    fn a_jump_to_the_outcome_of_a_test_skips_the_statements_before_it() {
        let source = "if (a)\n    p = &x;\nn++;\nif (p)\n    use(p);\nend();";
        let code = function(60, &[(10, branch(20)), (20, jump(40)), (40, branch(50)), (60, Leave)]);
        let marked = marked(source, code, &[(0, 1), (10, 2), (20, 3), (30, 4), (40, 5), (50, 6)]);
        assert_eq!(marked.unmarked_path(3, &[Address(20)], &[]), Some(Address(40)));
    }
}
