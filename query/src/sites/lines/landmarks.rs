//! The sites of a line in optimised code that has no statement markers, as from clang, rustc and Go.
//!
//! There the line table only says which line each instruction came from, and the optimiser has moved,
//! merged and copied the instructions. Calls, stores and branches stay on the paths where the source has
//! them, so a line is probed in the first block where it has one of these: a *landmark*.
//!
//! ```text
//! 1  if (x)            mov (%rsi),%eax    line 2, done early: this runs even if x is 0
//! 2      *p = *q;      test %edx,%edx     line 1
//!                      je   out           line 1
//!                      mov  %eax,(%rdi)   line 2, a store: the probe goes here
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use probedex_schema::{AddressRange, Effect, FlowKind};

use super::verdict::Verdict;
use crate::target::{BlockId, Blocks, Cache, Direction};

/// LLVM aligns the head of a loop to this.
const LOOP_ALIGNMENT: u64 = 16;

/// The most bytes of a direct jump.
const JUMP_BYTES: u64 = 5;

/// Instructions of one line. Those of an inlined callee count for the line of the call.
#[derive(Clone, Copy)]
pub(super) struct LineRun {
    pub(super) range: AddressRange,
    pub(super) line: u32,
    pub(super) is_callee: bool,
}

/// The part of a [`LineRun`] that lies in one block.
#[derive(Clone, Copy)]
struct BlockRun {
    run: LineRun,
    /// The calls and stores in it.
    effects: usize,
    calls: bool,
    /// Whether it ends its block with a branch.
    branches: bool,
}

impl BlockRun {
    fn is_landmark(&self) -> bool {
        self.effects > 0 || self.branches
    }
}

/// The code of one copy of a function.
pub(super) struct Attributed {
    blocks: Arc<Blocks>,
    /// In address order.
    pieces: BTreeMap<BlockId, Vec<BlockRun>>,
    /// The blocks of each line, in order.
    by_line: HashMap<u32, Vec<BlockId>>,
    /// In address order.
    runs: Vec<LineRun>,
    is_inlined: bool,
    /// Each is asked for twice: for the sites of its line, and for the executions that those miss.
    verdicts: Cache<u32, Arc<Verdict>>,
}

impl Attributed {
    /// `runs` and `effects` are in address order.
    pub(super) fn new(shared: Arc<Blocks>, runs: Vec<LineRun>, effects: &[Effect], is_inlined: bool) -> Self {
        let blocks = &*shared;
        let mut code = Self {
            blocks: shared.clone(),
            pieces: BTreeMap::new(),
            by_line: HashMap::default(),
            runs: Vec::new(),
            is_inlined,
            verdicts: Cache::default(),
        };
        for run in &runs {
            let Some(first) = blocks.at(run.range.start) else { continue };
            for (id, block) in (first..)
                .zip(&blocks.list[first..])
                .take_while(|(_, block)| block.range.start < run.range.end)
            {
                if is_padding(blocks, id, &runs) {
                    continue;
                }
                let range = AddressRange {
                    start: run.range.start.max(block.range.start),
                    end: run.range.end.min(block.range.end),
                };
                let effects_below = |address| effects.partition_point(|effect| effect.address < address);
                let inside = &effects[effects_below(range.start)..effects_below(range.end)];
                code.pieces.entry(id).or_default().push(BlockRun {
                    run: LineRun { range, ..*run },
                    effects: inside.len(),
                    calls: inside.iter().any(|effect| effect.is_call),
                    branches: block.branches() && range.end == block.range.end,
                });
                let of_line = code.by_line.entry(run.line).or_default();
                if of_line.last() != Some(&id) {
                    of_line.push(id);
                }
            }
        }
        Self { runs, ..code }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = u32> {
        self.by_line.keys().copied()
    }

    pub(super) fn has_line(&self, line: u32) -> bool {
        self.by_line.contains_key(&line)
    }

    fn in_block(&self, id: BlockId) -> &[BlockRun] {
        self.pieces.get(&id).map_or(&[], Vec::as_slice)
    }

    fn of_line(&self, id: BlockId, line: u32) -> impl Iterator<Item = &BlockRun> {
        self.in_block(id).iter().filter(move |piece| piece.run.line == line)
    }

    /// Whether block `id` has a landmark of a line other than `line`.
    fn has_other_landmark(&self, id: BlockId, line: u32) -> bool {
        self.in_block(id).iter().any(|piece| piece.run.line != line && piece.is_landmark())
    }

    /// Those of `blocks` that control can come to before any other of them.
    fn met_first(&self, blocks: &[BlockId]) -> Vec<BlockId> {
        if blocks.len() == 1 {
            return blocks.into();
        }
        // Besides at the entry, control enters at the targets of jump tables and at exception handlers.
        let is_root = |id: BlockId| {
            self.blocks.list[id].predecessors.is_empty() && !is_padding(&self.blocks, id, &self.runs)
        };
        let is_open = self.blocks.open_paths(blocks, is_root);
        blocks.iter().copied().filter(|&id| is_open(id)).collect()
    }

    /// Where to probe `line`, and how far the hits can be trusted.
    pub(super) fn verdict(&self, line: u32) -> Arc<Verdict> {
        self.verdicts.get_or_make(line, || self.judge(line).into())
    }

    /// The sites are the first blocks with a landmark of the line that control can come to, or the first with any
    /// of its code if it has no landmark. A block that only later rounds of a loop run is added. A site that may
    /// fire without the line running is doubtful, and any sign of a further copy of the line makes it `unseen`.
    fn judge(&self, line: u32) -> Verdict {
        let mut verdict = Verdict::default();
        let Some(all) = self.by_line.get(&line) else { return verdict };
        let starts = |id| self.of_line(id, line).map(|piece| piece.run.range.start);
        let with_landmark: Vec<BlockId> =
            all.iter().copied().filter(|&id| self.of_line(id, line).any(BlockRun::is_landmark)).collect();
        let eligible = if with_landmark.is_empty() { all } else { &with_landmark };
        let mut chosen = self.met_first(eligible);
        // An inlined callee can start with a loop. The code that leads up to that runs once for each call.
        if chosen.iter().any(|&id| self.heads_callees_loop(id, line)) {
            chosen = self.met_first(all);
        }
        let is_own = |id| self.of_line(id, line).any(|piece| piece.is_landmark() && !piece.run.is_callee);
        let first_rounds = chosen.clone();
        for &id in eligible.iter().filter(|id| !first_rounds.contains(id)) {
            if self.runs_in_later_rounds(id, line, &chosen) {
                if is_own(id) { chosen.push(id) } else { verdict.unseen = starts(id).next() }
            } else if self.repeats_effect(id, line, &chosen) {
                verdict.unseen = starts(id).next();
            }
        }
        if with_landmark.is_empty() && all.len() > chosen.len() {
            verdict.unseen = all.iter().find(|id| !chosen.contains(id)).and_then(|&id| starts(id).next());
        }
        for &id in &chosen {
            // Copies without a landmark of their own may follow each other, or stand for other lines too.
            let is_loose_copy = chosen.len() > 1 && !is_own(id);
            if is_loose_copy
                || self.heads_callees_loop(id, line)
                || self.is_merged_jump(id, line)
                || self.precedes_earlier_test(id, line)
            {
                verdict.doubtful.extend(starts(id).next());
                continue;
            }
            verdict.sites.push(starts(id).collect());
            if chosen.len() > 1
                || self.is_unrolled(id, line)
                || self.is_unpinned(id, line)
                || self.follows_later_line(id, line)
            {
                verdict.unseen = verdict.unseen.or(starts(id).next());
            }
        }
        verdict
    }

    /// Whether block `id` is in a loop of a callee that is inlined on `line`, as in `n = strlen(s);`. A probe there
    /// would fire on every round. A loop of the function itself would pass a landmark of another line.
    fn heads_callees_loop(&self, id: BlockId, line: u32) -> bool {
        self.of_line(id, line).any(|piece| piece.run.is_callee)
            && !self.has_other_landmark(id, line)
            && self.blocks.loops(id, |other| self.has_other_landmark(other, line))
    }

    /// Whether block `id` is in a loop of the function that passes none of `chosen`. That is so of a loop's
    /// test, which has a copy in front of the loop, and of a loop whose first round is peeled off.
    fn runs_in_later_rounds(&self, id: BlockId, line: u32, chosen: &[BlockId]) -> bool {
        if !self.blocks.is_in_loop(id) {
            return false;
        }
        let stops = |other| other == id || chosen.contains(&other);
        let block = &self.blocks.list[id];
        let before = self.blocks.flood(block.predecessors.iter().copied(), Direction::Backward, stops);
        before.contains(&id) && {
            let after = self.blocks.flood(block.successors.iter().copied(), Direction::Forward, stops);
            after
                .intersection(&before)
                .any(|&other| !chosen.contains(&other) && self.has_other_landmark(other, line))
        }
    }

    /// Whether block `id` has another call or store of a line that has no branch to choose among them. In
    /// `x ? a() : b();` a second call is part of one execution. In `a();` it has to be a copy of the line.
    fn repeats_effect(&self, id: BlockId, line: u32, chosen: &[BlockId]) -> bool {
        let branches = |&id: &BlockId| self.of_line(id, line).any(|piece| piece.branches);
        self.of_line(id, line).any(|piece| piece.effects > 0 && !piece.run.is_callee)
            && !chosen.iter().chain([&id]).any(branches)
    }

    /// Whether the line has only the jump that ends the block, after code that has no line. LLVM takes the
    /// lines from instructions that it merges, but leaves the jump's, which is then that of any one of them.
    fn is_merged_jump(&self, id: BlockId, line: u32) -> bool {
        let block = &self.blocks.list[id];
        let is_jump = |piece: &BlockRun| {
            piece.run.range.end == block.range.end
                && piece.run.range.size() <= JUMP_BYTES
                && !piece.is_landmark()
        };
        let attributed: u64 = self.in_block(id).iter().map(|piece| piece.run.range.size()).sum();
        matches!(block.flow, Some(FlowKind::Jump(_)))
            && self.of_line(id, line).all(is_jump)
            && (attributed < block.range.size() || block.predecessors.len() > 1)
    }

    /// Whether the line's arithmetic is done ahead of an earlier line's branch, in case it is needed. In
    /// `if (x) y = a + b;` on two lines, the addition can come before the jump.
    fn precedes_earlier_test(&self, id: BlockId, line: u32) -> bool {
        let last = self.in_block(id).last().filter(|last| last.branches && last.run.line < line);
        last.is_some() && !self.of_line(id, line).any(BlockRun::is_landmark) && !self.blocks.is_in_loop(id)
    }

    /// Whether a block may have the line several times over. The body of `for (…) a[i] = 0;` becomes several stores
    /// in one round of a loop, or a run of stores with no loop at all, and one hit then stands for them all.
    fn is_unrolled(&self, id: BlockId, line: u32) -> bool {
        let own = || self.of_line(id, line).filter(|piece| !piece.run.is_callee);
        let is_loop = self.blocks.list[id].successors.contains(&id);
        let has_several_effects = own().map(|piece| piece.effects).sum::<usize>() > 1;
        own().count() > 1 && (is_loop || own().filter(|piece| piece.effects > 0).count() > 1)
            || has_several_effects && (is_loop || own().all(|piece| !piece.calls))
    }

    /// Whether nothing holds the line in its block. It may then be one of several copies that were made
    /// for different paths, of which the others have lost their line or were not needed.
    fn is_unpinned(&self, id: BlockId, line: u32) -> bool {
        let pieces = self.in_block(id);
        let is_arithmetic = !self.of_line(id, line).any(BlockRun::is_landmark);
        if self.blocks.entry == Some(id) {
            return is_arithmetic && self.is_inlined;
        }
        let ends_loop = pieces.last().is_some_and(|last| last.branches && last.run.line < line);
        // A caller may have the same value at hand already, and each way out has its own epilogue.
        let may_be_elsewhere = ends_loop || self.is_inlined || self.blocks.list[id].exits;
        // A path on which the outcome of a callee's first test is known goes past that test.
        let is_callees_test = self.of_line(id, line).all(|piece| piece.run.is_callee)
            && pieces.iter().all(|piece| piece.effects == 0);
        is_arithmetic && (may_be_elsewhere || !pieces.iter().any(BlockRun::is_landmark)) || is_callees_test
    }

    /// Whether the line comes only after a later one's landmark, and so was moved down to where it is needed.
    /// The addition of `n = a + b; if (x) use(n);` can move behind the test, and is then skipped when `x` is 0.
    fn follows_later_line(&self, id: BlockId, line: u32) -> bool {
        let last_landmark =
            |id| self.in_block(id).iter().rfind(|piece| piece.is_landmark()).map(|piece| piece.run.line);
        let predecessors = self.blocks.list[id].predecessors.iter().copied();
        let before: HashSet<BlockId> = self.blocks.flood(predecessors, Direction::Backward, |id| {
            last_landmark(id).is_some() || !self.pieces.contains_key(&id)
        });
        let mut lines = before.into_iter().filter_map(last_landmark).peekable();
        !self.of_line(id, line).any(|piece| piece.effects > 0)
            && lines.peek().is_some()
            && lines.all(|other| other > line)
    }
}

/// Whether block `id` only aligns the next. Its no-ops continue the row before them, and never run.
fn is_padding(blocks: &Blocks, id: BlockId, runs: &[LineRun]) -> bool {
    let block = &blocks.list[id];
    let next_run = runs.get(runs.partition_point(|run| run.range.start < block.range.start));
    block.predecessors.is_empty()
        && block.flow.is_none()
        && blocks.entry != Some(id)
        && block.range.size() < LOOP_ALIGNMENT
        && block.range.end.0.is_multiple_of(LOOP_ALIGNMENT)
        && next_run.is_none_or(|run| run.range.start >= block.range.end)
}

#[cfg(test)]
mod tests {
    use probedex_schema::Address;
    use probedex_schema::FlowKind::Leave;

    use super::*;
    use crate::target::fixtures::{branch, function};

    /// `runs` gives the start and the line of each run of instructions, negative for a callee's.
    fn attributed(blocks: Blocks, runs: &[(u64, i32)], effects: &[u64]) -> Attributed {
        let ends = runs
            .iter()
            .skip(1)
            .map(|run| Address(run.0))
            .chain(blocks.list.last().map(|last| last.range.end));
        let run = |(&(start, line), end): (&(u64, i32), Address)| LineRun {
            range: AddressRange { start: Address(start), end },
            line: line.unsigned_abs(),
            is_callee: line < 0,
        };
        let runs: Vec<LineRun> = runs.iter().zip(ends).map(run).collect();
        let effects: Vec<Effect> =
            effects.iter().map(|&at| Effect { address: Address(at), is_call: false }).collect();
        Attributed::new(blocks.into(), runs, &effects, false)
    }

    fn exactly_at(address: u64) -> Verdict {
        Verdict { sites: vec![vec![Address(address)]], ..Verdict::default() }
    }

    #[test]
    fn a_line_is_probed_at_its_store_and_not_at_a_load_that_was_done_early() {
        // 1: if (x)   2: *p = *q;
        let code = function(40, &[(20, branch(30)), (40, Leave)]);
        let code = attributed(code, &[(0, 2), (10, 1), (20, 2), (30, 3)], &[20]);
        assert_eq!(code.judge(2), exactly_at(20));
    }

    #[test]
    fn arithmetic_ahead_of_its_test_is_in_doubt() {
        let code =
            attributed(function(40, &[(20, branch(30)), (40, Leave)]), &[(0, 2), (10, 1), (20, 3)], &[20]);
        assert_eq!(code.judge(2), Verdict { doubtful: vec![Address(0)], ..Verdict::default() });
    }

    #[test]
    fn a_callee_that_starts_with_a_loop_is_probed_before_the_loop() {
        let blocks = || function(40, &[(30, branch(20)), (40, Leave)]);
        let with_lead_in = attributed(blocks(), &[(0, 1), (10, -2), (30, 3)], &[0, 22]);
        assert_eq!(with_lead_in.judge(2).sites, [[Address(10)]]);
        let without = attributed(blocks(), &[(0, 1), (20, -2), (30, 3)], &[0, 22]);
        assert_eq!(without.judge(2), Verdict { doubtful: vec![Address(20)], ..Verdict::default() });
    }

    #[test]
    fn an_unrolled_loop_has_executions_that_no_probe_sees() {
        let code = attributed(
            function(40, &[(30, branch(10)), (40, Leave)]),
            &[(0, 1), (10, 2), (25, 1), (30, 3)],
            &[10, 15, 20],
        );
        assert_eq!(code.judge(2), Verdict { unseen: Some(Address(10)), ..exactly_at(10) });
    }
}
