//! The code of one function of the source in one body: the body itself, or the copies inlined in it.
//!
//! If `kmalloc` is inlined twice in `alloc_file` and once in `dup_fd`, it has two parts. The first has two
//! copies, which are looked at together because the optimiser can merge their code.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Codegen, Instance, InstanceId, LineRow, Point};

use super::gcc::{ENTRY, Marked, Nesting, StatementMarker, verdict_from_code};
use super::landmarks::{Attributed, LineRun};
use super::outline::Outline;
use super::verdict::Verdict;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::{Scope, Site};
use crate::target::{Target, copies_at_instructions_of};

/// A row of the line table that starts a statement.
pub(super) struct Statement {
    pub(super) line: u32,
    pub(super) column: u8,
    pub(super) ends_prologue: bool,
    pub(super) point: Point,
    pub(super) scope: Option<Scope>,
    pub(super) body: Option<InstanceId>,
}

impl Statement {
    /// The copy that it is in.
    pub(super) fn owner(&self) -> Option<InstanceId> {
        self.scope.as_ref().map(|scope| scope.instance.id)
    }
}

/// What all the parts of a function share.
pub(super) struct Function {
    /// The line of its opening brace. Its statements come after that.
    pub(super) opening: u32,
    pub(super) nesting: Rc<Nesting>,
    /// Whether the compiler has cut it in two, so that no copy has all of its lines.
    pub(super) is_split: bool,
    pub(super) has_several_copies: bool,
}

/// One function in one body. What takes a search to find is worked out when it is first needed.
pub(super) struct Part<'o> {
    pub(super) outline: &'o Outline<'o>,
    pub(super) function: Rc<Function>,
    /// `None` for code that no function of the DWARF describes.
    pub(super) body: Option<InstanceId>,
    pub(super) codegen: Codegen,
    pub(super) copies: Vec<Scope>,
    /// In the order of lines, and then of the code.
    pub(super) statements: Vec<Statement>,
    /// The rows in the body that have instructions, in the order of the code.
    pub(super) code: Rc<[LineRow]>,
    /// The line and the address of each of `code`, in order.
    code_by_line: OnceCell<Vec<(u32, Address)>>,
    /// The statements of each copy, in the order of the code.
    by_owner: OnceCell<HashMap<Option<InstanceId>, Vec<StatementMarker>>>,
    /// For each line, the start of each range of the functions that are inlined on it.
    calls_by_line: OnceCell<HashMap<u32, Vec<Address>>>,
    marked: OnceCell<Marked>,
    /// These two have an item for each of `copies`.
    callees: OnceCell<Vec<Vec<Instance>>>,
    attributed: OnceCell<Vec<Attributed>>,
}

/// The value in `cell`, which `make` gives the first time.
fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

impl<'o> Part<'o> {
    pub(super) fn new(
        outline: &'o Outline<'o>,
        function: Rc<Function>,
        body: Option<InstanceId>,
        codegen: Codegen,
        copies: Vec<Scope>,
        mut statements: Vec<Statement>,
        code: Rc<[LineRow]>,
    ) -> Self {
        statements.sort_by_key(|statement| (statement.line, statement.point));
        statements.dedup_by_key(|statement| (statement.line, statement.point.address, statement.owner()));
        let (code_by_line, by_owner, calls_by_line, marked, callees, attributed) = Default::default();
        Self {
            outline,
            function,
            body,
            codegen,
            copies,
            statements,
            code,
            code_by_line,
            by_owner,
            calls_by_line,
            marked,
            callees,
            attributed,
        }
    }

    pub(super) fn target(&self) -> &'o Target<'o> {
        self.outline.target
    }

    /// Adds the lines that may have a site.
    pub(super) fn add_lines(&self, lines: &mut BTreeSet<u32>) -> Result<()> {
        lines.extend(self.statements.iter().map(|statement| statement.line));
        match (self.codegen, self.body) {
            (Codegen::Optimized, Some(body)) => {
                lines.extend(self.attributed(body)?.iter().flat_map(Attributed::lines))
            }
            (Codegen::StatementMarkers, _) if !self.copies.is_empty() => {
                lines.extend(self.code.iter().map(|row| row.line))
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn on_line(&self, line: u32) -> &[Statement] {
        let rest = &self.statements[self.statements.partition_point(|statement| statement.line < line)..];
        &rest[..rest.partition_point(|statement| statement.line == line)]
    }

    /// The statements of the copy `owner`, in the order of the code.
    pub(super) fn statements_in(&self, owner: Option<InstanceId>) -> &[StatementMarker] {
        let by_owner = self.by_owner.get_or_init(|| {
            let mut by_owner = HashMap::<_, Vec<_>>::default();
            for row in &self.statements {
                by_owner
                    .entry(row.owner())
                    .or_default()
                    .push(StatementMarker { point: row.point, line: row.line });
            }
            by_owner.values_mut().for_each(|statements| statements.sort_unstable());
            by_owner
        });
        by_owner.get(&owner).map_or(&[], Vec::as_slice)
    }

    /// The site of `line` at `point`. `reason` is its obstacle, if the line itself has one.
    pub(super) fn site(
        &self,
        line: u32,
        point: Point,
        scope: Option<Scope>,
        reason: Option<SiteReason>,
    ) -> Result<Site> {
        let is_entry = scope.as_ref().is_some_and(|scope| scope.instance.entry() == point);
        let site = Site::at(point, scope, self.outline.rules.refusal_at(point.address)?);
        Ok(Site {
            is_entry,
            line: Some((self.outline.file, line)),
            obstacle: reason.or(site.obstacle),
            ..site
        })
    }

    /// The line of the instruction at `address`, if it is one of the passage.
    pub(super) fn line_at(&self, address: Address) -> Option<u32> {
        let row = self.code[..self.code.partition_point(|row| row.point.address <= address)].last()?;
        row.range().contains(address).then_some(row.line)
    }

    /// The addresses of the rows of `line` that have instructions, from `first` on.
    fn rows_from(&self, line: u32, first: Address) -> impl Iterator<Item = Address> {
        let all = self.code_by_line.get_or_init(|| {
            let mut all: Vec<_> = self.code.iter().map(|row| (row.line, row.point.address)).collect();
            all.sort_unstable();
            all
        });
        let rest = &all[all.partition_point(|&row| row < (line, first))..];
        rest.iter().take_while(move |row| row.0 == line).map(|row| row.1)
    }

    /// Whether some instructions of `line` start in `range`.
    pub(super) fn has_code_in(&self, line: u32, range: AddressRange) -> bool {
        self.rows_from(line, range.start).next().is_some_and(|start| start < range.end)
    }

    /// The start of each run of the instructions of `line`.
    pub(super) fn code_of(&self, line: u32) -> Vec<Address> {
        // A run that crosses into the next page has two rows.
        let starts = self.rows_from(line, Address(0));
        starts.filter(|start| self.line_at(start.minus(1)) != Some(line)).collect()
    }

    /// The start of each range of the functions that are inlined on `line`.
    pub(super) fn code_of_calls(&self, line: u32) -> Result<&[Address]> {
        let by_line = once(&self.calls_by_line, || {
            let mut by_line = HashMap::<_, Vec<_>>::default();
            let callees = self.callees()?.iter().flatten();
            for callee in callees.filter(|callee| callee.call_file == Some(self.outline.file)) {
                let starts = callee.ranges().filter(|range| range.size() > 0).map(|range| range.start);
                by_line.entry(callee.call_line).or_default().extend(starts);
            }
            Ok(by_line)
        })?;
        Ok(by_line.get(&line).map_or(&[], Vec::as_slice))
    }

    /// For each copy, the functions that are inlined directly in it.
    fn callees(&self) -> Result<&[Vec<Instance>]> {
        let of_copy = |Scope { instance, .. }: &Scope| {
            let mut inlined = copies_at_instructions_of(self.target().index, instance)?;
            inlined.retain(|callee| callee.caller() == Some(instance.id));
            Ok(inlined)
        };
        once(&self.callees, || self.copies.iter().map(of_copy).collect()).map(Vec::as_slice)
    }

    /// GCC's markers. Those up to the opening brace all stand for the entry.
    pub(super) fn marked(&self, body: InstanceId) -> Result<&Marked> {
        once(&self.marked, || {
            let line = |row: &Statement| if row.line <= self.function.opening { ENTRY } else { row.line };
            let statements =
                self.statements.iter().map(|row| StatementMarker { point: row.point, line: line(row) });
            let entries =
                self.copies.iter().map(|copy| StatementMarker { point: copy.instance.entry(), line: ENTRY });
            let blocks = self.target().graph(body)?.blocks();
            Ok(Marked::new(blocks, self.function.nesting.clone(), statements.chain(entries).collect()))
        })
    }

    /// What GCC's instructions show of `line`, if it has some but has no marker.
    pub(super) fn verdict_without_marker(&self, body: InstanceId, line: u32) -> Result<Verdict> {
        if line <= self.function.opening || !self.on_line(line).is_empty() || self.copies.is_empty() {
            return Ok(Verdict::default());
        }
        match &self.code_of(line)[..] {
            [] => Ok(Verdict::default()),
            code => Ok(verdict_from_code(self.marked(body)?, line, code, |address| self.line_at(address))),
        }
    }

    /// For each copy, its instructions by line and by block.
    pub(super) fn attributed(&self, body: InstanceId) -> Result<&[Attributed]> {
        let make = || {
            let blocks = self.target().graph(body)?.blocks();
            let of_copy = |(Scope { instance, .. }, callees): (&Scope, &Vec<Instance>)| {
                let (runs, effects) = (self.runs(instance, callees), self.target().effects_in(instance)?);
                Ok(Attributed::new(blocks.clone(), runs, &effects, instance.is_inlined()))
            };
            self.copies.iter().zip(self.callees()?).map(of_copy).collect()
        };
        once(&self.attributed, make).map(Vec::as_slice)
    }

    /// The instructions of `copy` by line, in the order of the code. Those of its `callees` count for the line of
    /// the call, whatever line the line table gives them.
    fn runs(&self, copy: &Instance, callees: &[Instance]) -> Vec<LineRun> {
        let mut runs = Vec::new();
        for callee in callees {
            let line = if callee.call_file == Some(self.outline.file) { callee.call_line } else { 0 };
            runs.extend(callee.ranges().map(|range| LineRun { range, line, is_callee: true }));
        }
        runs.sort_by_key(|run| run.range);
        let of_callees = runs.len();
        for range in copy.ranges() {
            let rows = &self.code[self.code.partition_point(|row| row.range().end <= range.start)..];
            for row in rows.iter().take_while(|row| row.point.address < range.end) {
                let own = AddressRange {
                    start: row.point.address.max(range.start),
                    end: row.range().end.min(range.end),
                };
                let callee =
                    runs[..runs[..of_callees].partition_point(|run| run.range.start <= own.start)].last();
                if !callee.is_some_and(|callee| callee.range.contains(own.start)) {
                    runs.push(LineRun { range: own, line: row.line, is_callee: false });
                }
            }
        }
        runs.retain(|run| run.line > 0 && run.range.size() > 0);
        runs.sort_by_key(|run| run.range);
        runs
    }
}
