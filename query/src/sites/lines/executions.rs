//! Choosing among the rows of a line, so that one execution of it is one hit.
//!
//! A line can have many rows in one copy of its function: one for each of its statements, and one
//! for each copy that the optimiser made.

use probedex_schema::{Codegen, FileId, InstanceId, Point};

use super::part::Statement;
use crate::error::Result;
use crate::sites::flow::{Graph, after};
use crate::{SiteReason, Target};

/// One line in one copy of its function.
struct Line<'a> {
    target: &'a Target<'a>,
    graph: &'a Graph,
    codegen: Codegen,
    file: FileId,
    number: u32,
    /// Each list of points is sorted.
    rows: Vec<Point>,
    /// The statements of the other lines. Only GCC's markers say in which order lines run.
    others: Vec<Point>,
    /// Those of them that are written before it, and so run before it in each round of a loop.
    earlier: Vec<Point>,
}

fn sorted(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut points: Vec<Point> = points.into_iter().collect();
    points.sort_unstable();
    points
}

impl Line<'_> {
    /// The rows that control meets first, from the function's entry and from after each of `starts`.
    fn met_first(&self, starts: &[Point]) -> Vec<Point> {
        let starts = starts.iter().copied().map(after).chain([Point::first(self.graph.entry)]);
        sorted(self.graph.reach(starts, &self.rows).stops.into_iter().map(|stop| self.rows[stop]))
    }

    /// Whether control can go from `start` to `row` without passing one of `gates`.
    fn reaches(&self, start: Point, row: Point, gates: &[Point]) -> bool {
        let stops = sorted(gates.iter().copied().chain([row]));
        self.graph.reach([start], &stops).stops.iter().any(|&stop| stops[stop] == row)
    }

    fn loops(&self, row: Point, gates: &[Point]) -> bool {
        self.reaches(after(row), row, gates)
    }

    /// Whether control can go from one of `starts` to the address of `row` with no other line between.
    fn directly_follows(&self, row: Point, starts: &[Point]) -> bool {
        let stops = sorted(self.others.iter().copied().chain([row]));
        let reach = self.graph.reach_for_certain(starts.iter().copied().map(after), &stops);
        reach.stops.iter().any(|&stop| stops[stop].address == row.address)
    }

    /// Whether control can go from `first` to `second` in one round of any loop, past none of `gates`.
    fn leads_to(&self, first: Point, second: Point, gates: &[Point]) -> bool {
        let stops = sorted(gates.iter().copied().chain([second]));
        self.graph.reach_in_one_round(after(first), &stops).stops.iter().any(|&stop| stops[stop] == second)
    }

    /// Whether another line's statement comes after `row` at its address.
    fn is_empty(&self, row: Point) -> bool {
        self.others.iter().any(|other| other.address == row.address && *other > row)
    }

    /// The rows that begin an execution on some path.
    fn beginnings(&self) -> Vec<Point> {
        let mut found = self.met_first(&self.others);
        if self.codegen == Codegen::Optimized {
            // Lines interleave freely, so only a loop that meets no chosen row shows a new execution.
            for &row in &self.rows {
                if !found.contains(&row) && self.loops(row, &found) {
                    found.push(row);
                }
            }
        }
        if found.is_empty() { self.rows.iter().copied().take(1).collect() } else { found }
    }

    /// Whether a probe on `second` does the work of one on `first`: control always gets there before
    /// any other line, and whatever else gets there runs this line too.
    fn stands_for(&self, second: Point, first: Point, chosen: &[Point]) -> Result<bool> {
        let stops = sorted(self.others.iter().chain(chosen).copied());
        let reach = self.graph.reach([after(first)], &stops);
        Ok(!reach.escapes
            && reach.stops.iter().all(|&stop| stops[stop] == second)
            && !self.is_empty(second)
            && self.target.refusal_at(second.address)?.is_none()
            && (self.loops(second, &[first])
                || self.target.line_at(second.address)? == Some((self.file, self.number))))
    }

    /// Whether `second` can fire in the execution that `first` began.
    fn repeats(&self, second: Point, first: Point, is_fresh: bool) -> bool {
        if self.is_empty(second) && self.directly_follows(second, &[first]) {
            return true;
        }
        // A row that only later lines lead to is a loop's test, in a loop that may be unrolled.
        let gates = if is_fresh { &self.earlier } else { &self.others };
        // Rows in different loops are different rounds of a loop that was peeled or vectorised.
        self.leads_to(first, second, gates) && !self.loops(first, &[second]) && !self.loops(second, &[first])
    }

    /// Takes rows out of `chosen` until none follows another in one execution. Returns those of them
    /// that another path may need.
    fn thin(&self, chosen: &mut Vec<Point>) -> Result<Vec<Point>> {
        let (fresh, mut lost) = (self.met_first(&self.earlier), Vec::new());
        for second in chosen.clone() {
            if !chosen.contains(&second) {
                continue;
            }
            let (mut kept, mut is_repeat) = (vec![second], false);
            for &first in chosen.iter().filter(|&&first| first != second) {
                if !self.stands_for(second, first, chosen)? {
                    kept.push(first);
                    is_repeat = is_repeat || self.repeats(second, first, fresh.contains(&second));
                }
            }
            chosen.retain(|row| if is_repeat { *row != second } else { kept.contains(row) });
            lost.extend(is_repeat.then_some(second));
        }
        Ok(lost)
    }
}

impl Target<'_> {
    /// Those of a line's `rows` that begin an execution of it, each with why it gets no probe.
    /// `others` are the statements of the other lines, in the same copy of the function in `body`.
    pub(super) fn once_per_execution<'s>(
        &self,
        (file, body): (FileId, InstanceId),
        rows: &[&'s Statement],
        others: impl Iterator<Item = &'s Statement>,
    ) -> Result<Vec<(&'s Statement, Option<SiteReason>)>> {
        if let [only] = *rows {
            return Ok(vec![(only, None)]);
        }
        let (graph, codegen) = (self.graph(body)?, self.codegen(&*self.instance(body)?)?);
        let others: Vec<&Statement> = others.filter(|_| codegen == Codegen::StatementMarkers).collect();
        let earlier = others.iter().filter(|other| other.line < rows[0].line);
        let line = Line {
            target: self,
            graph: &graph,
            codegen,
            file,
            number: rows[0].line,
            rows: sorted(rows.iter().map(|row| row.point)),
            others: sorted(others.iter().map(|other| other.point)),
            earlier: sorted(earlier.map(|other| other.point)),
        };
        let mut chosen = line.beginnings();
        let lost = if chosen.len() > 1 { line.thin(&mut chosen)? } else { Vec::new() };
        let verdict = |&row: &&'s Statement| {
            let reason = lost.contains(&row.point).then_some(SiteReason::SharedAddress);
            (reason.is_some() || chosen.contains(&row.point)).then_some((row, reason))
        };
        Ok(rows.iter().filter_map(verdict).collect())
    }
}
