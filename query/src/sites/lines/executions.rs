//! Choosing among the rows of a line, so that one execution of it is one hit.
//!
//! A line can have many rows in one copy of its function: one for each of its statements, and one
//! for each copy that the optimiser made.

use probedex_schema::{Address, Codegen, InstanceId, Point};

use super::gcc::StatementMarker;
use super::part::{Part, Statement};
use crate::error::Result;
use crate::reason::SiteReason;
use crate::target::{Graph, Points, after, line_at};

/// Some of the statements of one copy of a function, by their lines.
#[derive(Clone, Copy)]
struct Statements<'a> {
    /// In the order of the code.
    all: &'a [StatementMarker],
    except: u32,
    below: u32,
}

impl Points for Statements<'_> {
    fn first_from(&self, from: Point, end: Address) -> Option<Point> {
        let rest = &self.all[self.all.partition_point(|statement| statement.point < from)..];
        let mut inside = rest.iter().take_while(|statement| statement.point.address < end);
        inside.find(|found| found.line != self.except && found.line < self.below).map(|found| found.point)
    }
}

/// One line in one copy of its function.
struct Line<'a> {
    graph: &'a Graph,
    codegen: Codegen,
    takes_probe: &'a dyn Fn(Address) -> Result<bool>,
    /// Whether the instruction at an address belongs to this line.
    is_own_instruction: &'a dyn Fn(Address) -> Result<bool>,
    /// In order.
    rows: Vec<Point>,
    /// The statements of the other lines. Only GCC's markers say in which order lines run.
    others: Statements<'a>,
    /// Those of them that are written before it, and so run before it in each round of a loop.
    earlier: Statements<'a>,
}

fn sorted(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut points: Vec<Point> = points.into_iter().collect();
    points.sort_unstable();
    points
}

impl Line<'_> {
    /// Whether control can come back to `row` without passing one of `gates`.
    fn loops(&self, row: Point, gates: impl Points) -> bool {
        self.graph.leads_to(after(row), row, gates)
    }

    /// Whether control can go from `start` to the address of `row` with no other line between.
    fn directly_follows(&self, row: Point, start: Point) -> bool {
        let reach = self.graph.reach_for_certain([after(start)], (self.others, row));
        reach.stops.iter().any(|stop| stop.address == row.address)
    }

    /// Whether `row` left no instruction: another line's statement comes after it at its address.
    fn is_empty(&self, row: Point) -> bool {
        self.others.first_from(after(row), row.address.plus(1)).is_some()
    }

    /// The rows that begin an execution on some path.
    fn beginnings(&self) -> Vec<Point> {
        let mut found = self.graph.met_first(&self.rows, self.others);
        if self.codegen == Codegen::Optimized {
            // Lines interleave freely, so only a loop that meets no chosen row shows a new execution.
            for &row in &self.rows {
                if !found.contains(&row) && self.loops(row, &sorted(found.clone())[..]) {
                    found.push(row);
                }
            }
        }
        if found.is_empty() { self.rows.iter().copied().take(1).collect() } else { found }
    }

    /// Whether a probe on `second` does the work of one on `first`: control always gets there before
    /// any other line, and whatever else gets there runs this line too. `chosen` is sorted.
    fn stands_for(&self, second: Point, first: Point, chosen: &[Point]) -> Result<bool> {
        let reach = self.graph.reach([after(first)], (self.others, chosen));
        Ok(!reach.escapes
            && reach.stops.iter().all(|&stop| stop == second)
            && !self.is_empty(second)
            && (self.takes_probe)(second.address)?
            && (self.loops(second, first) || (self.is_own_instruction)(second.address)?))
    }

    /// Whether `second` can fire in the execution that `first` began. `is_fresh` tells that `second` is the first
    /// row of the line on some path from the entry or from an earlier line.
    fn repeats(&self, second: Point, first: Point, is_fresh: bool) -> bool {
        if self.is_empty(second) && self.directly_follows(second, first) {
            return true;
        }
        // A row that only later lines lead to is a loop's test, in a loop that may be unrolled.
        let gates = if is_fresh { self.earlier } else { self.others };
        // Rows in different loops are different rounds of a loop that was peeled or vectorised.
        self.graph.leads_to_in_one_round(after(first), second, gates)
            && !self.loops(first, second)
            && !self.loops(second, first)
    }

    /// Takes rows out of `chosen` until none follows another in one execution.
    ///
    /// ```text
    ///       jz b       one path goes straight to b
    /// a:    row 1
    /// b:    row 2      the other passes both rows, and would be counted twice
    /// ```
    ///
    /// If row 2 can stand for row 1, row 1 goes and nothing is lost. Otherwise row 2 goes, and the path that
    /// jumps to it is not counted. Such rows are returned, so that the answer can say so.
    fn thin(&self, chosen: &mut Vec<Point>) -> Result<Vec<Point>> {
        let (fresh, mut lost) = (self.graph.met_first(&self.rows, self.earlier), Vec::new());
        for second in chosen.clone() {
            if !chosen.contains(&second) {
                continue;
            }
            let (mut kept, mut is_repeat, in_order) = (vec![second], false, sorted(chosen.clone()));
            for &first in chosen.iter().filter(|&&first| first != second) {
                if !self.stands_for(second, first, &in_order)? {
                    kept.push(first);
                    is_repeat = is_repeat || self.repeats(second, first, fresh.contains(&second));
                }
            }
            chosen.retain(|row| if is_repeat { *row != second } else { kept.contains(row) });
            if is_repeat {
                lost.push(second);
            }
        }
        Ok(lost)
    }
}

/// Those of a line's `rows` that begin an execution of it, each with why it gets no probe. They are all in one
/// copy of the function in `body`.
pub(super) fn once_per_execution<'s>(
    part: &Part<'_>,
    body: InstanceId,
    rows: &[&'s Statement],
) -> Result<Vec<(&'s Statement, Option<SiteReason>)>> {
    if let [only] = *rows {
        return Ok(vec![(only, None)]);
    }
    let (graph, codegen) = (part.target().graph(body)?, part.codegen);
    let all = if codegen == Codegen::StatementMarkers { part.statements_in(rows[0].owner()) } else { &[] };
    let others = Statements { all, except: rows[0].line, below: u32::MAX };
    let line = Line {
        graph: &graph,
        codegen,
        takes_probe: &|address| Ok(part.outline.rules.refusal_at(address)?.is_none()),
        is_own_instruction: &|address| {
            Ok(line_at(part.target(), address)? == Some((part.outline.file, rows[0].line)))
        },
        rows: sorted(rows.iter().map(|row| row.point)),
        others,
        earlier: Statements { below: rows[0].line, ..others },
    };
    let mut chosen = line.beginnings();
    let lost = if chosen.len() > 1 { line.thin(&mut chosen)? } else { Vec::new() };
    let verdict = |&row: &&'s Statement| {
        let reason = lost.contains(&row.point).then_some(SiteReason::SharedAddress);
        (reason.is_some() || chosen.contains(&row.point)).then_some((row, reason))
    };
    Ok(rows.iter().filter_map(verdict).collect())
}

#[cfg(test)]
mod tests {
    use probedex_schema::FlowKind::Leave;

    use super::*;
    use crate::target::fixtures::{branch, graph, jump, points};

    #[test]
    fn one_execution_is_one_hit() {
        let straight = || graph(40, &[(40, Leave)]);
        let if_else = || graph(40, &[(10, branch(20)), (20, jump(30)), (40, Leave)]);
        let skips_one = || graph(40, &[(10, branch(20)), (40, Leave)]);
        // The code, the line's two rows, whether their instructions are its own, and the rows chosen and lost.
        let cases: [(_, _, _, &[u64], &[u64]); 4] = [
            ("two statements on one line", straight(), true, &[10], &[]),
            ("a copy in each arm", if_else(), true, &[10, 20], &[]),
            ("both paths come to the second row", skips_one(), true, &[20], &[]),
            ("the second row has another line's code", skips_one(), false, &[10], &[20]),
        ];
        let all = [(0, 1), (10, 2), (20, 2), (30, 3)]
            .map(|(address, line)| StatementMarker { point: Point::first(Address(address)), line });
        let others = Statements { all: &all, except: 2, below: u32::MAX };
        for (what, graph, is_own, expected, expected_lost) in cases {
            let line = Line {
                graph: &graph,
                codegen: Codegen::StatementMarkers,
                takes_probe: &|_| Ok(true),
                is_own_instruction: &|_| Ok(is_own),
                rows: points(&[10, 20]),
                others,
                earlier: Statements { below: 2, ..others },
            };
            let mut chosen = line.beginnings();
            let lost = line.thin(&mut chosen).unwrap();
            assert_eq!((chosen, lost), (points(expected), points(expected_lost)), "{what}");
        }
    }
}
