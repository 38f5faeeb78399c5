//! The statement markers of one function in one body, and which can run right after which.
//!
//! Optimising GCC leaves a marker in the line table where each statement starts. A marker takes no room,
//! so several can share an address, and nothing says where among them a jump to that address lands.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use probedex_schema::{Address, Point};

use super::nesting::{ENTRY, Nesting, Transition};
use crate::target::{BlockId, Blocks, Cache, Direction};

/// How many of the statements before or after a line are searched for a jump that concerns it.
pub(super) const SIBLINGS_SEARCHED: usize = 8;

/// A marker's place in [`Marked::markers`].
pub(super) type MarkerId = usize;

/// Where a statement starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StatementMarker {
    pub(crate) point: Point,
    /// [`ENTRY`] where a copy of the function starts.
    pub(crate) line: u32,
}

/// How control comes into the block of an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// It was there already.
    Within,
    Jump,
    /// From a branch that is not taken.
    NotTaken,
    /// From an instruction that is no jump. That can be a call which never returns.
    RunsOn,
}

/// A path to an address from the last marker before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Arrival {
    /// `None` for a path from outside the function, which has passed none of its markers.
    pub(crate) from: Option<MarkerId>,
    pub(crate) way: Way,
    /// The branches on it.
    pub(crate) branches: u32,
}

/// The markers of one function, laid over the blocks of one body.
pub(crate) struct Marked {
    pub(crate) blocks: Arc<Blocks>,
    pub(crate) nesting: Rc<Nesting>,
    /// In the order of the code.
    pub(crate) markers: Vec<StatementMarker>,
    /// The markers of each line.
    by_line: HashMap<u32, Vec<MarkerId>>,
    /// The paths to the top of each block. Every `break` of a `switch` asks about the same one.
    arrivals: Cache<BlockId, Rc<[Arrival]>>,
    /// The next two are by line. Each takes a look at all of a line's markers, and each marker asks again.
    branch_starts: Cache<u32, bool>,
    pub(super) after_merged_code: Cache<u32, Rc<HashSet<BlockId>>>,
}

impl Marked {
    pub(crate) fn new(blocks: Arc<Blocks>, nesting: Rc<Nesting>, mut markers: Vec<StatementMarker>) -> Self {
        markers.sort_unstable();
        markers.dedup();
        let mut by_line = HashMap::<u32, Vec<MarkerId>>::default();
        for (id, marker) in markers.iter().enumerate() {
            by_line.entry(marker.line).or_default().push(id);
        }
        let (arrivals, branch_starts, after_merged_code) = Default::default();
        Self { blocks, nesting, markers, by_line, arrivals, branch_starts, after_merged_code }
    }

    pub(super) fn on_line(&self, line: u32) -> &[MarkerId] {
        self.by_line.get(&line).map_or(&[], Vec::as_slice)
    }

    /// The markers from the address `start` up to `end`.
    pub(super) fn between(&self, start: Address, end: Address) -> Range<MarkerId> {
        let first_from = |address| self.markers.partition_point(|marker| marker.point.address < address);
        first_from(start)..first_from(end)
    }

    pub(super) fn in_block(&self, id: BlockId) -> Range<MarkerId> {
        let range = self.blocks.list[id].range;
        self.between(range.start, range.end)
    }

    /// The line that a path comes from.
    pub(super) fn source(&self, arrival: &Arrival) -> Option<u32> {
        arrival.from.map(|from| self.markers[from].line)
    }

    /// The paths to the instruction at `address`, each from the last marker on it. Those through a jump table
    /// are unknown, and left out.
    ///
    /// ```text
    /// 1  if (x)
    /// 2      a();
    /// 3  b();       has two arrivals: by a jump from line 1, and by running on from line 2
    /// ```
    pub(super) fn arrivals(&self, address: Address) -> Rc<[Arrival]> {
        let Some(home) = self.blocks.at(address) else { return Rc::default() };
        if let Some(from) = self.between(self.blocks.list[home].range.start, address).next_back() {
            return [Arrival { from: Some(from), way: Way::Within, branches: 0 }].into();
        }
        self.arrivals.get_or_make(home, || self.arrivals_at_top(home).into())
    }

    fn arrivals_at_top(&self, home: BlockId) -> Vec<Arrival> {
        let mut arrivals = Vec::new();
        if self.blocks.entry == Some(home) {
            arrivals.push(Arrival { from: None, way: Way::Within, branches: 0 });
        }
        for &neighbour in &self.blocks.list[home].predecessors {
            let way = match self.blocks.list[neighbour].flow {
                _ if !self.blocks.falls_into(neighbour, home) => Way::Jump,
                Some(_) => Way::NotTaken,
                None => Way::RunsOn,
            };
            let (mut seen, mut pending) = (HashSet::default(), vec![(neighbour, 0)]);
            while let Some((id, later_branches)) = pending.pop() {
                if !seen.insert(id) {
                    continue;
                }
                let block = &self.blocks.list[id];
                let (from, branches) =
                    (self.in_block(id).last(), later_branches + u32::from(block.branches()));
                if from.is_some() || self.blocks.entry == Some(id) {
                    arrivals.push(Arrival { from, way, branches });
                } else {
                    pending.extend(block.predecessors.iter().map(|&earlier| (earlier, branches)));
                }
            }
        }
        arrivals
    }

    /// Whether `line` starts an `else` or a `case`, or has a label. Its earlier siblings then need not lead to it.
    ///
    /// ```text
    /// 2      a();
    /// 3  } else {
    /// 4      b();     by its column a sibling of 2, but there is a gap before it and no path from 2
    /// ```
    pub(super) fn starts_branch(&self, line: u32) -> bool {
        let position = self.nesting.position(line);
        let follows_sibling = |&id: &MarkerId| {
            let address = self.markers[id].point.address;
            let is_first_here = id == 0 || self.markers[id - 1].point.address != address;
            let is_sibling =
                |from: u32| position.sibling.is_some_and(|sibling| (sibling..line).contains(&from));
            if is_first_here {
                self.arrivals(address).iter().filter_map(|path| self.source(path)).any(is_sibling)
            } else {
                is_sibling(self.markers[id - 1].line)
            }
        };
        let markers = self.on_line(line);
        position.is_labelled
            || line - position.previous > 1
                && !markers.is_empty()
                && self.branch_starts.get_or_make(line, || !markers.iter().any(follows_sibling))
    }

    /// Whether `to` can be the next statement to run after `from`. The jumps show where an `else` or a
    /// `case` starts, which the columns do not, and nothing before that leads into its middle.
    pub(super) fn transition(&self, from: u32, to: u32) -> Transition {
        let mut line = to;
        for _ in 0..SIBLINGS_SEARCHED {
            let Some(sibling) = self.nesting.position(line).sibling.filter(|&sibling| from < sibling) else {
                break;
            };
            if line == to && self.starts_branch(to) {
                break;
            } else if self.starts_branch(sibling) {
                return Transition::Impossible;
            }
            line = sibling;
        }
        self.nesting.transition(from, to)
    }

    /// The lines that can run right after marker `id`. [`ENTRY`] stands for the end of the call.
    pub(super) fn next_lines(&self, id: MarkerId) -> HashSet<u32> {
        let mut lines = HashSet::default();
        let Some(home) = self.blocks.at(self.markers[id].point.address) else { return lines };
        if self.in_block(home).contains(&(id + 1)) {
            return HashSet::from_iter([self.markers[id + 1].line]);
        }
        let block = &self.blocks.list[home];
        let has_marker = |id| !self.in_block(id).is_empty();
        if block.exits {
            lines.insert(ENTRY);
        }
        for reached in self.blocks.flood(block.successors.iter().copied(), Direction::Forward, has_marker) {
            match self.in_block(reached).next() {
                Some(first) => lines.insert(self.markers[first].line),
                None => self.blocks.list[reached].exits && lines.insert(ENTRY),
            };
        }
        lines
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::super::nesting::tests::of_source;
    use super::*;

    /// A function with the text `source` and the code `blocks`. `markers` gives an address and a line for each.
    pub(in crate::sites::lines) fn marked(source: &str, blocks: Blocks, markers: &[(u64, u32)]) -> Marked {
        let marker = |(view, &(address, line))| StatementMarker {
            point: Point { address: Address(address), view },
            line,
        };
        let all = (0..).zip([(0, ENTRY)].iter().chain(markers)).map(marker).collect();
        Marked::new(blocks.into(), of_source(source).into(), all)
    }
}
