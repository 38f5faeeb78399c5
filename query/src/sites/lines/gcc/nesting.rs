//! How the statements of a function nest, as far as their columns show.
//!
//! The index has no source text, but GCC gives the column at which each statement starts. In code that is
//! indented in any usual way, that tells which statements are inside an `if`, a loop or a `switch`:
//!
//! ```text
//! 10    if (p) {         the parent of 11 and 12
//! 11        a();
//! 12        b();         the sibling before it is 11
//!       }
//! 14    c();             the sibling before it is 10, and the statement before it is 12
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// Stands for the function's entry, which is the parent of the outermost statements.
pub(crate) const ENTRY: u32 = 0;

/// Where one line's statement stands among the others.
#[derive(Clone, Copy)]
pub(crate) struct Nest {
    pub(crate) parent: u32,
    /// The statement before it that has the same parent.
    pub(crate) sibling: Option<u32>,
    /// The statement before it, at any depth.
    pub(crate) previous: u32,
    /// The last statement inside it, or itself.
    pub(crate) last: u32,
    /// Whether a label comes just before it, so that a `goto` can lead to it from anywhere.
    pub(crate) is_labelled: bool,
    /// Whether it starts further right than a child does. It is then the `if` of `} else if`, the test of
    /// `} while`, or the later part of a long statement, and its parent is not what it seems.
    pub(crate) is_irregular: bool,
}

impl Nest {
    const OF_ENTRY: Self = Self {
        parent: ENTRY,
        sibling: None,
        previous: ENTRY,
        last: u32::MAX,
        is_labelled: true,
        is_irregular: false,
    };
}

/// Whether the source can go straight from one statement to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transition {
    Possible,
    /// Only if the second starts an `else` or a `case`, which have no statement of their own to show it.
    IntoBranch,
    Impossible,
}

/// The statements of one function, by line.
pub(crate) struct Nesting {
    positions: BTreeMap<u32, Nest>,
    /// Without columns, every statement counts as an outermost one.
    pub(crate) has_columns: bool,
}

/// By how many columns a function most often indents.
fn usual_step(indents: &BTreeMap<u32, u8>) -> u8 {
    let mut counts = [0u32; 256];
    for (outer, inner) in indents.values().zip(indents.values().skip(1)) {
        counts[usize::from(inner.saturating_sub(*outer))] += 1;
    }
    (1..=u8::MAX).rev().max_by_key(|&step| counts[usize::from(step)]).unwrap_or(1)
}

impl Nesting {
    /// `statements` gives a line and a column for each, in any order and with repeats. `labels` are the lines of
    /// labels. A statement is inside the last one before it that starts further left.
    pub(crate) fn new(statements: impl Iterator<Item = (u32, u8)>, labels: &[u32]) -> Self {
        let mut indents = BTreeMap::<u32, u8>::new();
        for (line, column) in statements {
            indents.entry(line).and_modify(|indent| *indent = column.min(*indent)).or_insert(column);
        }
        let (step, labels) = (usual_step(&indents), BTreeSet::from_iter(labels.iter().copied()));
        let (mut positions, mut previous) = (BTreeMap::<u32, Nest>::new(), ENTRY);
        let mut open: Vec<(u32, u8)> = Vec::new();
        for (&line, &indent) in &indents {
            let mut sibling = None;
            while let Some((closed, _)) = open.pop_if(|outer| outer.1 >= indent) {
                positions.entry(closed).and_modify(|position| position.last = previous);
                sibling = Some(closed);
            }
            let parent = open.last().map_or(ENTRY, |outer| outer.0);
            let is_labelled = labels.range(..=line).next_back().is_some_and(|&label| previous < label);
            let is_irregular = open.last().is_some_and(|outer| indent - outer.1 > step);
            positions.insert(line, Nest { parent, sibling, previous, last: line, is_labelled, is_irregular });
            open.push((line, indent));
            previous = line;
        }
        for (unclosed, _) in open {
            positions.entry(unclosed).and_modify(|position| position.last = previous);
        }
        Self { positions, has_columns: indents.values().any(|&indent| indent > 0) }
    }

    /// Where the statement on `line` stands. A line without one counts as the entry.
    pub(crate) fn position(&self, line: u32) -> Nest {
        self.positions.get(&line).copied().unwrap_or(Nest::OF_ENTRY)
    }

    /// The statements on `lines`.
    pub(super) fn among(&self, lines: RangeInclusive<u32>) -> impl Iterator<Item = (u32, Nest)> {
        let later = self.positions.range(*lines.start()..).map(|(&line, &position)| (line, position));
        later.take_while(move |(line, _)| lines.contains(line))
    }

    /// Whether `line` has a statement in any copy of the function.
    pub(crate) fn has(&self, line: u32) -> bool {
        self.positions.contains_key(&line)
    }

    /// Whether `line` has a statement that is known to be inside no other.
    pub(crate) fn is_outermost(&self, line: u32) -> bool {
        self.has_columns && self.has(line) && self.position(line).parent == ENTRY
    }

    /// The last statement before `line`, which need not have one itself.
    pub(super) fn before(&self, line: u32) -> u32 {
        self.positions.range(..line).next_back().map_or(ENTRY, |(&before, _)| before)
    }

    /// The sibling after the statement on `line`.
    pub(super) fn next_sibling(&self, line: u32) -> Option<u32> {
        let (&next, position) = self.positions.range(self.position(line).last.checked_add(1)?..).next()?;
        (position.sibling == Some(line)).then_some(next)
    }

    /// Whether `inner` is the statement on `outer`, or one inside it.
    pub(super) fn holds(&self, outer: u32, inner: u32) -> bool {
        (outer..=self.position(outer).last).contains(&inner)
    }

    /// Whether `to` can be the next statement to run after `from`. GCC drops the markers of many a
    /// `break`, `continue` and `goto`, so those need not show between the two.
    pub(super) fn transition(&self, from: u32, to: u32) -> Transition {
        let Nest { parent, sibling, previous, is_labelled, .. } = self.position(to);
        let is_first = sibling.is_none();
        if is_labelled || from == to || !self.has_columns || parent < from && from < to {
            // That includes going forward within the parent of `to`, past whatever was skipped or left no marker.
            Transition::Possible
        } else if from > to {
            // The next round of a loop starts with its own line, or with the first statement in it.
            let repeats = self.holds(to, from) || is_first && parent != ENTRY && self.holds(parent, from);
            if repeats { Transition::Possible } else { Transition::Impossible }
        } else if from == parent && is_first {
            Transition::Possible
        } else if from == parent && to - previous > 1 {
            // The line before has no statement, so it may be `} else {` or `case 1:`.
            Transition::IntoBranch
        } else {
            Transition::Impossible
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// The nesting of `source`, whose first line is 1. Lines with a brace alone, `else` and labels have no statement.
    pub(crate) fn of_source(source: &str) -> Nesting {
        let lines = || (1..).zip(source.lines());
        let labels: Vec<u32> =
            lines().filter(|(_, text)| text.ends_with(':')).map(|(line, _)| line).collect();
        let statements = lines().filter(|(_, text)| !text.trim().starts_with('}') && !text.ends_with(':'));
        let column = |text: &str| (text.len() - text.trim_start().len()) as u8 + 1;
        Nesting::new(statements.map(|(line, text)| (line, column(text))), &labels)
    }

    const SOURCE: &str = "\
while (more()) {
    if (odd) {
        a();
        b();
    } else {
        c();
    }
    d();
}
e();
out:
f();";

    #[test]
    fn transitions_follow_the_source() {
        use Transition::{Impossible, IntoBranch, Possible};
        let cases = [
            (ENTRY, 1, Possible),
            (2, 3, Possible),
            (2, 4, Impossible),
            (2, 6, IntoBranch),
            (4, 8, Possible),
            (1, 3, Impossible),
            (8, 1, Possible),
            (8, 2, Possible),
            (8, 3, Impossible),
            (3, 10, Possible),
            (12, 10, Impossible),
            (ENTRY, 12, Possible),
        ];
        let nesting = of_source(SOURCE);
        for (from, to, expected) in cases {
            assert_eq!(nesting.transition(from, to), expected, "from {from} to {to}");
        }
    }

    #[test]
    fn siblings_skip_what_is_inside_each() {
        let nesting = of_source(SOURCE);
        assert_eq!([1, 2, 8, 12].map(|line| nesting.next_sibling(line)), [Some(10), Some(8), None, None]);
        assert_eq!([1, 2, 10].map(|line| nesting.position(line).last), [8, 6, 10]);
    }
}
