//! The markers of GCC at which a probe can fire although the line does not run.

use foldhash::HashSet;

use super::marked::{Arrival, Marked, MarkerId, SIBLINGS_SEARCHED, StatementMarker, Way};
use super::nesting::{ENTRY, Transition};
use crate::target::{BlockId, Direction};

/// Why a marker cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// A jump to its address may be meant for what comes after it.
    JumpPastIt,
    /// The compiler has merged its code with equal code from elsewhere.
    MergedCode,
    /// It has been moved above the test that guards it.
    Hoisted,
    /// There are no columns to tell where a jump to its address lands.
    NoColumns,
}

/// What the line table says of the instructions around a marker.
#[derive(Clone, Copy, Default)]
pub(crate) struct Surroundings {
    /// Whether the instruction at the marker's address belongs to its line.
    pub(crate) has_own_instruction: bool,
    /// The line of that instruction, if it is one of the function.
    pub(crate) instruction_line: Option<u32>,
    /// Whether the marker's block ends in a branch that may be the test of the statement around it.
    pub(crate) precedes_parents_test: bool,
}

/// Why a probe at `marker` may fire when its line does not run, if there is any sign of that.
///
/// The main danger is a *join*: an address that one path runs into and another jumps to. The markers there can
/// belong to the first path alone, and nothing says so.
pub(crate) fn doubt_of_marker(marked: &Marked, marker: StatementMarker, code: Surroundings) -> Option<Doubt> {
    let (id, address) = (marked.markers.binary_search(&marker).ok()?, marker.point.address);
    let (lines, own) = lines_at_address_of(marked, id);
    let arrivals = marked.arrivals(address);
    let starts_block =
        marked.blocks.at(address).is_some_and(|id| marked.blocks.list[id].range.start == address);
    let has = |ways: &[Way]| arrivals.iter().any(|arrival| ways.contains(&arrival.way));
    // Where nothing falls into the address, all of its markers come after the jump's target.
    let is_join = starts_block && has(&[Way::Jump]) && has(&[Way::NotTaken, Way::RunsOn]);

    // A jump table or a computed `goto` may lead to a label that no other jump does.
    if marked.blocks.has_indirect_jump
        && lines[own + 1..].iter().any(|&later| later != ENTRY && marked.nesting.position(later).is_labelled)
    {
        return Some(Doubt::JumpPastIt);
    }
    // A loop that has no other marker is inside the statement, as in an inlined `strlen`, unless the
    // statement around this one, such as a `do`, starts here too.
    let repeats_alone = arrivals.iter().any(|arrival| arrival.way == Way::Jump && arrival.from == Some(id));
    let parent = marked.nesting.position(marker.line).parent;
    if is_join && repeats_alone && (parent == ENTRY || !lines[..own].contains(&parent)) {
        return Some(Doubt::JumpPastIt);
    }
    if is_join && !marked.nesting.has_columns {
        // Without columns, trust only the line that has the instruction, or consecutive lines up to the last.
        let is_last = own + 1 == lines.len();
        let runs_on = lines[own..].windows(2).all(|pair| pair[1] == pair[0] + 1);
        let is_plain = code.has_own_instruction && is_last || !is_last && runs_on;
        return (!is_plain).then_some(Doubt::NoColumns);
    }
    let jumps_past =
        |jump: &Arrival| jump.way == Way::Jump && may_land_later(marked, jump, &arrivals, &lines, own);
    if is_join && (arrivals.iter().any(jumps_past) || ends_block_emptily(marked, &lines[own..], code)) {
        Some(Doubt::JumpPastIt)
    } else if has_stray_arrival(marked, &arrivals, &lines[..=own]) || continues_merged_code(marked, marker) {
        Some(Doubt::MergedCode)
    } else if !is_join && follows_parent_unconditionally(marked, id, &arrivals) && code.precedes_parents_test
    {
        Some(Doubt::Hoisted)
    } else {
        None
    }
}

/// The lines of all the markers at the address of marker `id`, in order, and its own position among them.
fn lines_at_address_of(marked: &Marked, id: MarkerId) -> (Vec<u32>, usize) {
    let address = marked.markers[id].point.address;
    let here = marked.between(address, address.plus(1));
    (marked.markers[here.clone()].iter().map(|marker| marker.line).collect(), id - here.start)
}

/// Whether `jump` may skip the marker at `own` among the `lines` of its target. In this example, the
/// markers of `b = 1` and `c()` have one address, and the `if` jumps to it when `x` is false:
///
/// ```text
/// if (x) {
///     a();
///     b = 1;      // kept in no register, so it left no instruction
/// }
/// c();
/// ```
fn may_land_later(marked: &Marked, jump: &Arrival, arrivals: &[Arrival], lines: &[u32], own: usize) -> bool {
    let Some(from) = marked.source(jump) else { return !lines[..=own].contains(&ENTRY) };
    let falls_from =
        |line| arrivals.iter().any(|other| other.way != Way::Jump && marked.source(other) == Some(line));
    let can_land = |&other: &usize| match marked.transition(from, lines[other]) {
        Transition::Possible => true,
        // No statement runs on into an `else`.
        Transition::IntoBranch => other == 0 && !falls_from(marked.nesting.position(lines[0]).previous),
        Transition::Impossible => false,
    };
    // If the source allows no landing at this marker or before it, the jump has to be meant for a later one.
    if !(0..=own).any(|other| can_land(&other)) {
        return true;
    }
    // If it allows both, a later marker is a likely target only where jumps usually go: past the end of the
    // braces, to the head of a loop, or to a label.
    let (line, later) = (lines[own], &lines[own + 1..]);
    let parent = marked.nesting.position(line).parent;
    let is_beyond_block = |&other: &u32| other <= line || !marked.nesting.holds(parent, other);
    let is_loop_or_label = |&other: &u32| from >= other || marked.nesting.position(other).is_labelled;
    (own + 1..lines.len()).any(|other| can_land(&other))
        && later.iter().any(|other| is_beyond_block(other) || is_loop_or_label(other))
}

/// Whether `lines` end their block, and left no instruction. The one at their address then belongs to
/// what follows the block, such as the function's epilogue.
fn ends_block_emptily(marked: &Marked, lines: &[u32], code: Surroundings) -> bool {
    let line = lines[lines.len() - 1];
    marked.nesting.position(line).last == line
        && marked.nesting.next_sibling(line).is_none()
        && !code.has_own_instruction
        && code.instruction_line.is_none_or(|other| !lines.contains(&other))
}

/// Whether control also comes from a statement that cannot lead to any of `lines`. GCC keeps one of two
/// equal runs of instructions, with its markers, and has the other statement jump to it:
///
/// ```text
/// 1  if (a)
/// 2      fail();     the one call that is left, which line 3 jumps to as well
/// 3  if (b)
/// 4      fail();
/// ```
fn has_stray_arrival(marked: &Marked, arrivals: &[Arrival], lines: &[u32]) -> bool {
    let (line, position) = (lines[lines.len() - 1], marked.nesting.position(lines[lines.len() - 1]));
    let is_stray = |arrival: &Arrival| match marked.source(arrival) {
        _ if arrival.way == Way::RunsOn => false,
        None => !lines.contains(&ENTRY),
        Some(from) => {
            // A jump back within the block, or from its parent, only shows that other markers are lost.
            let is_near =
                from == position.parent || from > line && marked.nesting.holds(position.parent, from);
            !is_near && lines.iter().all(|&line| marked.transition(from, line) == Transition::Impossible)
        }
    };
    let has_several_sources =
        arrivals.iter().any(|other| marked.source(other) != marked.source(&arrivals[0]));
    has_several_sources && arrivals.iter().any(is_stray)
}

/// Whether the marker follows a stray arrival in its own block of the source, or in one around it. GCC
/// merges equal code from there to its end, so the other statement's path runs through this marker too:
///
/// ```text
/// case 1: a(); b(); c(); break;       // jumps from `a()` to the `b()` below
/// case 2: x(); b(); c(); break;       // so this `c()` runs for both cases
/// ```
fn continues_merged_code(marked: &Marked, marker: StatementMarker) -> bool {
    let reached = marked
        .after_merged_code
        .get_or_make(marker.line, || blocks_after_merged_code(marked, marker.line).into());
    marked.blocks.at(marker.point.address).is_some_and(|block| reached.contains(&block))
}

/// The blocks that a stray arrival at a statement before `line` leads to, as far as `line`.
fn blocks_after_merged_code(marked: &Marked, line: u32) -> HashSet<BlockId> {
    let statement_before = |&line: &u32| {
        let position = marked.nesting.position(line);
        let before = position.sibling.unwrap_or(position.parent);
        (before != ENTRY && !marked.starts_branch(line)).then_some(before)
    };
    let earlier_lines = std::iter::successors(Some(line), statement_before).skip(1).take(SIBLINGS_SEARCHED);
    let starts_merged_code = |&&id: &&MarkerId| {
        let (lines, own) = lines_at_address_of(marked, id);
        has_stray_arrival(marked, &marked.arrivals(marked.markers[id].point.address), &lines[..=own])
    };
    let merged_starts = earlier_lines.flat_map(|line| marked.on_line(line)).filter(starts_merged_code);
    let starts: HashSet<BlockId> =
        merged_starts.filter_map(|&id| marked.blocks.at(marked.markers[id].point.address)).collect();
    // The line may have other copies, which the merged code does not lead to.
    let is_past_line =
        |block| !starts.contains(&block) && marked.in_block(block).any(|id| marked.markers[id].line > line);
    marked.blocks.flood(starts.iter().copied(), Direction::Forward, is_past_line)
}

/// Whether the marker is the first inside a statement, and no branch lies between the two. The marker of
/// `n = 1` in `if (x) n = 1;` then comes before the test of `x`, and fires either way.
fn follows_parent_unconditionally(marked: &Marked, id: MarkerId, arrivals: &[Arrival]) -> bool {
    let marker = marked.markers[id];
    let position = marked.nesting.position(marker.line);
    let before = id.checked_sub(1).map(|before| marked.markers[before]);
    let follows = match before.filter(|before| before.point.address == marker.point.address) {
        Some(before) => before.line == position.parent,
        None => {
            matches!(arrivals, [only] if only.branches == 0 && marked.source(only) == Some(position.parent))
        }
    };
    follows && position.sibling.is_none() && position.parent != ENTRY
}

#[cfg(test)]
mod tests {
    use probedex_schema::FlowKind::Leave;

    use super::super::marked::tests::marked;
    use super::*;
    use crate::target::fixtures::{branch, function, jump};

    /// The lines whose markers are in doubt. The last marker at each address has the instruction there.
    fn doubts(marked: &Marked) -> Vec<(u32, Doubt)> {
        let doubt = |marker: &StatementMarker| {
            let last = marked.markers.iter().rfind(|other| other.point.address == marker.point.address)?;
            let code = Surroundings {
                has_own_instruction: last == marker,
                instruction_line: Some(last.line),
                precedes_parents_test: false,
            };
            Some((marker.line, doubt_of_marker(marked, *marker, code)?))
        };
        marked.markers.iter().filter_map(doubt).collect()
    }

    #[test]
    fn an_empty_statement_is_in_doubt_only_before_the_place_where_a_jump_lands() {
        let code = || function(30, &[(10, branch(20)), (30, Leave)]);
        let markers = [(0, 1), (10, 2), (20, 3), (20, 4)];
        let inside = marked("if (x)\n    a(),\n    b = 1;\nc();", code(), &markers);
        assert_eq!(doubts(&inside), [(3, Doubt::JumpPastIt)]);
        assert_eq!(doubts(&marked("if (x)\n    a();\nb = 1;\nc();", code(), &markers)), []);
    }

    #[test]
    fn an_empty_statement_before_a_loop_would_fire_on_every_round() {
        let code = function(30, &[(20, branch(10)), (30, Leave)]);
        let source = "a();\ni = 0;\ndo\n    b();\nc();";
        let marked = marked(source, code, &[(0, 1), (10, 2), (10, 3), (10, 4), (20, 5)]);
        assert_eq!(doubts(&marked), [(2, Doubt::JumpPastIt), (3, Doubt::JumpPastIt)]);
    }

    #[test]
    fn a_call_whose_inlined_copy_starts_with_a_loop_would_fire_on_every_round() {
        let code = function(30, &[(20, branch(10)), (30, Leave)]);
        let marked = marked("a();\nn = length(s);\nc();", code, &[(0, 1), (10, 2), (20, 3)]);
        assert_eq!(doubts(&marked), [(2, Doubt::JumpPastIt)]);
    }

    #[test]
    fn merged_code_is_in_doubt_to_its_end() {
        // Both blocks have become one, which lies after the return.
        let code = function(60, &[(10, branch(40)), (20, branch(40)), (40, Leave), (60, jump(30))]);
        let source = "if (a)\n    log(),\n    fail();\nif (b)\n    log(),\n    fail();\nend();";
        let marked = marked(source, code, &[(0, 1), (10, 4), (20, 7), (40, 2), (50, 3)]);
        assert_eq!(doubts(&marked), [(2, Doubt::MergedCode), (3, Doubt::MergedCode)]);
    }

    #[test]
    fn code_that_two_statements_share_is_in_doubt() {
        // Both calls of `fail` have become one, which lies after the return.
        let code = function(50, &[(10, branch(40)), (20, branch(40)), (40, Leave), (50, jump(30))]);
        let source = "if (a)\n    fail();\nif (b)\n    fail();\nend();";
        assert_eq!(
            doubts(&marked(source, code, &[(0, 1), (10, 3), (20, 5), (40, 2)])),
            [(2, Doubt::MergedCode)]
        );
    }
}
