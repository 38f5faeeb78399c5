//! The way of one call through its function.
//!
//! Each hit has to be one that the function's jumps allow after the hit before it. If it is not, something is
//! missing, and the walk ends there. So its steps are always the true start of the call's path.

use std::sync::Arc;

use probedex_query::{Callee, Datum, FunctionMap, LineStart};

/// The most steps of one call.
pub const MOST_STEPS: usize = 100_000;

/// Variables, by name.
pub type Values = Vec<(Arc<str>, Datum)>;

/// One run of a line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The line's position among the [lines](probedex_query::PathProbes::lines).
    pub line: usize,
    /// How many calls deep it is in the function that was asked for.
    pub depth: u32,
    /// The variables that had a new value after it. A function's first step has its parameters.
    pub changes: Values,
    /// Whether it has a condition that chose the way on.
    pub branches: bool,
    /// What a callee returned after it.
    pub result: Option<Datum>,
}

/// What is known of the body, or of an inlined copy that is running.
struct Scope {
    id: u64,
    depth: u32,
    last_step: usize,
    values: Values,
}

/// One run of a segment. The probes at its address fire in any order, so their hits are gathered first.
struct Visit {
    is_from_above: bool,
    is_opening: bool,
    readings: Vec<(usize, Values)>,
}

pub struct Walk<'m> {
    map: &'m FunctionMap,
    /// The depth of the function's own lines, and the greatest that is shown.
    depth: u32,
    deepest: u32,
    segment: usize,
    /// Of `segment`, if its lines are not among the steps yet.
    visit: Option<Visit>,
    scopes: Vec<Scope>,
    steps: Vec<Step>,
    is_broken: bool,
}

impl<'m> Walk<'m> {
    /// A call that is at its entry.
    pub fn new(map: &'m FunctionMap, depth: u32, deepest: u32) -> Self {
        let visit = Some(Visit { is_from_above: true, is_opening: true, readings: Vec::new() });
        let (scopes, steps) = Default::default();
        Self { map, depth, deepest, segment: map.entry, visit, scopes, steps, is_broken: false }
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Whether a hit of `probe` in `segment` belongs to the run of it that has just been seen.
    fn is_same_visit(&self, segment: usize, probe: usize) -> bool {
        let is_new = |visit: &Visit| visit.readings.iter().all(|reading| reading.0 != probe);
        segment == self.segment && self.visit.as_ref().is_some_and(is_new)
    }

    /// Whether that hit can come next.
    pub fn allows(&self, segment: usize, probe: usize) -> bool {
        self.is_same_visit(segment, probe) || self.map.route(self.segment, segment).is_some()
    }

    pub fn hit(&mut self, segment: usize, probe: usize, values: Values) {
        if !self.is_same_visit(segment, probe) {
            let route = self.map.route(self.segment, segment);
            if self.follow(route) {
                self.enter(segment);
            }
        }
        if let Some(visit) = &mut self.visit {
            visit.readings.push((probe, values));
        }
    }

    /// The call of `function` that the current segment makes.
    pub fn call_of(&self, function: usize) -> Option<Callee> {
        let mut callees = self.map.segments[self.segment].callees.iter();
        callees.find(|callee| callee.function == function).copied()
    }

    /// The walk of `callee`, whose map is `map`, if its lines are shown.
    pub fn descend(&self, callee: Callee, map: &'m FunctionMap) -> Option<Self> {
        let depth = self.depth + callee.depth;
        (!self.is_broken && depth <= self.deepest).then(|| Self::new(map, depth, self.deepest))
    }

    /// Adds the steps of a callee.
    pub fn add_callee(&mut self, steps: Vec<Step>, is_complete: bool) {
        self.settle();
        if !self.is_broken {
            self.steps.extend(steps);
            self.is_broken = !is_complete;
        }
    }

    /// The steps, and whether they go up to the end of the call. `has_ended` says that the call is known to be over.
    pub fn finish(mut self, has_ended: bool) -> (Vec<Step>, bool) {
        let route = self.map.route_out(self.segment).filter(|_| has_ended);
        let is_complete = self.follow(route);
        if is_complete {
            self.add_branch();
        }
        (self.steps, is_complete)
    }

    /// Whether the call can have ended without another hit.
    pub fn can_end(&self) -> bool {
        self.map.route_out(self.segment).is_some()
    }

    /// Passes the segments of `route`, and returns whether the walk goes on.
    fn follow(&mut self, route: Option<Vec<usize>>) -> bool {
        self.settle();
        self.is_broken |= route.is_none() || self.steps.len() >= MOST_STEPS;
        if !self.is_broken {
            for segment in route.into_iter().flatten() {
                self.enter(segment);
                self.settle();
            }
        }
        !self.is_broken
    }

    fn enter(&mut self, segment: usize) {
        self.add_branch();
        let is_from_above = segment == self.segment + 1 && self.map.segments[self.segment].runs_on;
        self.segment = segment;
        self.visit = Some(Visit { is_from_above, is_opening: false, readings: Vec::new() });
    }

    /// Notes the condition that the current segment ends with.
    fn add_branch(&mut self) {
        let Some((line, depth)) = self.map.segments[self.segment].branch else { return };
        let depth = self.depth + depth;
        match self.steps.last_mut() {
            _ if depth > self.deepest => {}
            Some(last) if (last.line, last.depth) == (line, depth) => last.branches = true,
            _ => self.steps.push(Step { line, depth, branches: true, ..Step::default() }),
        }
    }

    /// Adds the lines that start in the current segment, now that all its probes have fired.
    fn settle(&mut self) {
        let (Some(visit), map) = (self.visit.take(), self.map) else { return };
        let opening = Some(&map.opening).filter(|_| visit.is_opening);
        for start in opening.into_iter().chain(&map.segments[self.segment].starts) {
            if (visit.is_from_above || !start.only_from_above) && self.depth + start.depth <= self.deepest {
                let reading = visit.readings.iter().find(|reading| Some(reading.0) == start.reading);
                self.add_line(start, reading.map_or(&[], |reading| &reading.1));
            }
        }
    }

    /// `values` are read before the line runs, so what is new in them is the work of the line before.
    fn add_line(&mut self, start: &LineStart, values: &[(Arc<str>, Datum)]) {
        let step = self.steps.len();
        self.steps.push(Step { line: start.line, depth: self.depth + start.depth, ..Step::default() });
        self.scopes.retain(|scope| scope.depth < start.depth || scope.id == start.scope);
        let known = self.scopes.iter().position(|scope| scope.id == start.scope);
        let position = known.unwrap_or_else(|| {
            self.scopes.push(Scope {
                id: start.scope,
                depth: start.depth,
                last_step: step,
                values: Vec::new(),
            });
            self.scopes.len() - 1
        });
        let scope = &mut self.scopes[position];
        let changes = &mut self.steps[std::mem::replace(&mut scope.last_step, step)].changes;
        for value in values.iter().filter(|value| !value.1.is_missing()) {
            if !scope.values.contains(value) {
                for list in [&mut scope.values, &mut *changes] {
                    list.retain(|other| other.0 != value.0);
                    list.push(value.clone());
                }
            }
        }
    }
}
