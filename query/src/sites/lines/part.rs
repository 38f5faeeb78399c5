//! The code of one function of the source in one body: the body itself, or the copies inlined in it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use probedex_schema::{Address, AddressRange, Codegen, Instance, InstanceId, LineRow, Point};

use super::anchors::{Attributed, Span};
use super::false_hits::{Doubt, Surroundings};
use super::marked::{Marked, Marker};
use super::nesting::{ENTRY, Nesting};
use super::outline::Outline;
use super::verdict::Verdict;
use crate::error::Result;
use crate::sites::{Candidate, Scope};
use crate::{SiteReason, Target};

/// The bytes of an inlined copy that is only a load or two.
const TINY_COPY: u64 = 12;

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
    fn owner(&self) -> Option<InstanceId> {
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

pub(super) struct Part<'o> {
    outline: &'o Outline<'o>,
    pub(super) function: Rc<Function>,
    /// `None` for code that no function of the DWARF describes.
    body: Option<InstanceId>,
    codegen: Codegen,
    pub(super) copies: Vec<Scope>,
    /// In the order of lines, and then of the code.
    statements: Vec<Statement>,
    /// The rows in the body that have instructions, in the order of the code.
    code: Rc<[LineRow]>,
    marked: OnceCell<Marked>,
    /// These two have an item for each of `copies`.
    callees: OnceCell<Vec<Vec<Instance>>>,
    attributed: OnceCell<Vec<Attributed>>,
}

fn extent(row: &LineRow) -> AddressRange {
    AddressRange::sized(row.point.address, row.size.into())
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
        let (marked, callees, attributed) = Default::default();
        Self { outline, function, body, codegen, copies, statements, code, marked, callees, attributed }
    }

    fn target(&self) -> &'o Target<'o> {
        self.outline.target
    }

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

    fn on_line(&self, line: u32) -> &[Statement] {
        let rest = &self.statements[self.statements.partition_point(|statement| statement.line < line)..];
        &rest[..rest.partition_point(|statement| statement.line == line)]
    }

    /// The places where `line` starts to run.
    pub(super) fn sites(&self, line: u32) -> Result<Vec<Candidate>> {
        let on_line: Vec<&Statement> = self.on_line(line).iter().collect();
        let Some(body) = self.body else {
            return on_line
                .into_iter()
                .map(|row| self.candidate(line, row.point, row.scope.clone(), None))
                .collect();
        };
        match self.codegen {
            Codegen::Unoptimized => self.statement_sites(body, &on_line),
            Codegen::StatementMarkers if on_line.is_empty() => {
                let verdict = self.verdict_without_marker(body, line)?;
                self.instruction_sites(line, &verdict, |point| self.outline.scope_at(line, point, body))
            }
            Codegen::StatementMarkers => self.statement_sites(body, &on_line),
            // The opening line stands for the start of the call, wherever its instructions have gone.
            Codegen::Optimized if line <= self.function.opening && !on_line.is_empty() => {
                self.statement_sites(body, &on_line)
            }
            Codegen::Optimized => {
                let unclaimed: Vec<&Statement> =
                    on_line.into_iter().filter(|row| row.scope.is_none()).collect();
                let mut sites = self.statement_sites(body, &unclaimed)?;
                for (copy, code) in self.copies.iter().zip(self.attributed(body)?) {
                    sites.extend(
                        self.instruction_sites(line, &code.verdict(line), |_| Ok(Some(copy.clone())))?,
                    );
                }
                Ok(sites)
            }
        }
    }

    /// The places where `line`, which has a site in some copy of the function, may run without a probe.
    pub(super) fn unseen(&self, line: u32) -> Result<Vec<Candidate>> {
        let Some(body) = self.body.filter(|_| line > self.function.opening) else { return Ok(Vec::new()) };
        let mut places: Vec<(Address, Option<Scope>)> = Vec::new();
        if self.codegen == Codegen::Optimized {
            for (copy, code) in self.copies.iter().zip(self.attributed(body)?) {
                let unseen =
                    if code.has_line(line) { code.verdict(line).unseen } else { Some(copy.instance.address) };
                places.extend(unseen.map(|address| (address, Some(copy.clone()))));
            }
        } else if self.codegen == Codegen::StatementMarkers {
            match self.unmarked_path(body, line)? {
                Some(address) => {
                    places.push((address, self.outline.scope_at(line, Point::last(address), body)?))
                }
                None => places.extend(
                    self.copies_that_lack(line).map(|copy| (copy.instance.address, Some(copy.clone()))),
                ),
            }
        }
        let candidate = |(address, scope): (Address, Option<Scope>)| {
            let scope = scope.or_else(|| self.copies.first().cloned());
            self.candidate(line, Point::last(address), scope, Some(SiteReason::UnseenExecutions))
        };
        places.into_iter().map(candidate).collect()
    }

    fn unmarked_path(&self, body: InstanceId, line: u32) -> Result<Option<Address>> {
        let (verdict, rows) = (self.verdict_without_marker(body, line)?, self.on_line(line));
        if !verdict.sites.is_empty() {
            return Ok(verdict.unseen);
        } else if rows.is_empty() && (self.function.is_split || !self.function.nesting.has(line)) {
            return Ok(self.code_of(line).first().copied());
        }
        // Two markers of one statement show that GCC has copied it, and a further copy may have lost its own.
        let (mut seen, is_simple) = (HashSet::default(), self.function.nesting.position(line).last == line);
        let copied = rows.iter().find(|row| is_simple && !seen.insert((row.owner(), row.column)));
        // A copy of a few instructions shows that others may have had none left, and so have vanished.
        let is_tiny = |copy: &Instance| {
            copy.is_inlined() && copy.ranges().map(AddressRange::size).sum::<u64>() <= TINY_COPY
        };
        let tiny =
            self.copies.iter().find(|copy| self.function.has_several_copies && is_tiny(&copy.instance));
        match copied.map(|row| row.point.address).or(tiny.map(|copy| copy.instance.address)) {
            None => {
                Ok(self.marked(body)?.unmarked_path(line, &self.code_of(line), &self.code_of_calls(line)?))
            }
            found => Ok(found),
        }
    }

    /// The copies without a marker of `line`, if no statement around it can have been found never to run.
    fn copies_that_lack(&self, line: u32) -> impl Iterator<Item = &Scope> {
        let rows = self.on_line(line);
        let is_due = self.function.nesting.is_outermost(line)
            && !self.function.is_split
            && rows.len() < self.copies.len()
            && (!rows.is_empty() || self.code_of(line).is_empty());
        self.copies
            .iter()
            .filter(move |copy| is_due && rows.iter().all(|row| row.owner() != Some(copy.instance.id)))
    }

    fn candidate(
        &self,
        line: u32,
        point: Point,
        scope: Option<Scope>,
        reason: Option<SiteReason>,
    ) -> Result<Candidate> {
        let is_entry = scope.as_ref().is_some_and(|scope| scope.instance.entry() == point);
        let candidate = Candidate::at(point, scope, self.target().refusal_at(point.address)?);
        Ok(Candidate {
            is_entry,
            line: Some((self.outline.file, line)),
            obstacle: reason.or(candidate.obstacle),
            ..candidate
        })
    }

    /// A site for each of `rows`, all of one line, that begins an execution of it.
    fn statement_sites(&self, body: InstanceId, rows: &[&Statement]) -> Result<Vec<Candidate>> {
        let mut by_owner = HashMap::<_, Vec<&Statement>>::default();
        rows.iter().for_each(|&row| by_owner.entry(row.owner()).or_default().push(row));
        let mut sites = Vec::new();
        for (owner, rows) in by_owner {
            let others =
                self.statements.iter().filter(|other| other.line != rows[0].line && other.owner() == owner);
            for (row, mut reason) in
                self.target().once_per_execution((self.outline.file, body), &rows, others)?
            {
                if reason.is_none() && self.codegen == Codegen::StatementMarkers && !self.copies.is_empty() {
                    reason = self.doubt(body, row)?.map(|doubt| match doubt {
                        Doubt::NoColumns if self.target().index.format_version() < 2 => SiteReason::OldIndex,
                        _ => SiteReason::SharedAddress,
                    });
                }
                sites.push(self.candidate(row.line, row.point, row.scope.clone(), reason)?);
            }
        }
        Ok(sites)
    }

    /// The sites of `verdict`, each on the first of its instructions that takes a probe.
    fn instruction_sites(
        &self,
        line: u32,
        verdict: &Verdict,
        scope_at: impl Fn(Point) -> Result<Option<Scope>>,
    ) -> Result<Vec<Candidate>> {
        let at = |address, reason| {
            // Only GCC has several views at an address, and its instruction comes after them all.
            let point =
                if self.codegen == Codegen::Optimized { Point::first(address) } else { Point::last(address) };
            self.candidate(line, point, scope_at(point)?, reason)
        };
        let mut sites = Vec::new();
        for starts in &verdict.sites {
            let choices = starts.iter().map(|&address| at(address, None)).collect::<Result<Vec<_>>>()?;
            sites
                .extend(choices.iter().find(|choice| choice.obstacle.is_none()).or(choices.first()).cloned());
        }
        for &address in &verdict.doubtful {
            let is_old = self.target().index.format_version() < 2;
            sites.push(at(
                address,
                Some(if is_old { SiteReason::OldIndex } else { SiteReason::SharedAddress }),
            )?);
        }
        Ok(sites)
    }

    /// The line of the instruction at `address`, if it is one of the passage.
    fn line_at(&self, address: Address) -> Option<u32> {
        let row = self.code[..self.code.partition_point(|row| row.point.address <= address)].last()?;
        extent(row).contains(address).then_some(row.line)
    }

    /// The start of each run of the instructions of `line`.
    fn code_of(&self, line: u32) -> Vec<Address> {
        // A run that crosses into the next page has two rows.
        let starts = self.code.iter().filter(|row| row.line == line).map(|row| row.point.address);
        starts.filter(|start| self.line_at(start.plus(u64::MAX)) != Some(line)).collect()
    }

    /// The start of each range of the functions that are inlined on `line`.
    fn code_of_calls(&self, line: u32) -> Result<Vec<Address>> {
        let is_on_line =
            |callee: &&Instance| (callee.call_file, callee.call_line) == (Some(self.outline.file), line);
        let ranges = self.callees()?.iter().flatten().filter(is_on_line).flat_map(Instance::ranges);
        Ok(ranges.filter(|range| range.size() > 0).map(|range| range.start).collect())
    }

    fn callees(&self) -> Result<&[Vec<Instance>]> {
        let of_copy = |Scope { instance, .. }: &Scope| {
            let mut inlined = self.target().inlined_in(instance)?;
            inlined.retain(|callee| callee.caller() == Some(instance.id));
            Ok(inlined)
        };
        once(&self.callees, || self.copies.iter().map(of_copy).collect()).map(Vec::as_slice)
    }

    fn marked(&self, body: InstanceId) -> Result<&Marked> {
        once(&self.marked, || {
            let line = |row: &Statement| if row.line <= self.function.opening { ENTRY } else { row.line };
            let statements = self.statements.iter().map(|row| Marker { point: row.point, line: line(row) });
            let entries = self.copies.iter().map(|copy| Marker { point: copy.instance.entry(), line: ENTRY });
            let blocks = self.target().graph(body)?.blocks();
            Ok(Marked::new(blocks, self.function.nesting.clone(), statements.chain(entries).collect()))
        })
    }

    fn verdict_without_marker(&self, body: InstanceId, line: u32) -> Result<Verdict> {
        if line <= self.function.opening || !self.on_line(line).is_empty() || self.copies.is_empty() {
            return Ok(Verdict::default());
        }
        match &self.code_of(line)[..] {
            [] => Ok(Verdict::default()),
            code => {
                Ok(self.marked(body)?.verdict_without_marker(line, code, |address| self.line_at(address)))
            }
        }
    }

    fn doubt(&self, body: InstanceId, row: &Statement) -> Result<Option<Doubt>> {
        if row.line <= self.function.opening {
            return Ok(None);
        }
        let (marked, address) = (self.marked(body)?, row.point.address);
        let Some(block) = marked.blocks.at(address).map(|id| &marked.blocks.list[id]) else {
            return Ok(None);
        };
        let mut has_own_instruction = self.line_at(address) == Some(row.line);
        if !has_own_instruction && block.range.start == address && block.predecessors.len() > 1 {
            let is_callee = |copy: &Instance| {
                copy.call_line == row.line && copy.ranges().any(|range| range.contains(address))
            };
            has_own_instruction = self
                .target()
                .index
                .instances_entered_in(AddressRange::sized(address, 1))?
                .iter()
                .any(is_callee);
        }
        let parent = self.function.nesting.position(row.line).parent;
        let from = self.code.partition_point(|code| code.point.address < block.range.start);
        let mut in_block =
            self.code[from..].iter().take_while(|code| block.range.contains(code.point.address));
        let precedes_parents_test = block.branches()
            && self.line_at(block.range.end.plus(u64::MAX)).is_none_or(|last| last <= row.line)
            && (in_block.any(|code| code.line == parent)
                || self.function.nesting.position(parent).last == row.line);
        let marker = Marker { point: row.point, line: row.line };
        Ok(marked.doubt(
            marker,
            Surroundings {
                instruction_line: self.line_at(address),
                has_own_instruction,
                precedes_parents_test,
            },
        ))
    }

    fn attributed(&self, body: InstanceId) -> Result<&[Attributed]> {
        let make = || {
            let blocks = self.target().graph(body)?.blocks();
            let of_copy = |(Scope { instance, .. }, callees): (&Scope, &Vec<Instance>)| {
                let (spans, effects) = (self.spans(instance, callees), self.target().effects_in(instance)?);
                Ok(Attributed::new(blocks.clone(), &spans, &effects, instance.is_inlined()))
            };
            self.copies.iter().zip(self.callees()?).map(of_copy).collect()
        };
        once(&self.attributed, make).map(Vec::as_slice)
    }

    /// The instructions of `copy` by line, in the order of the code.
    fn spans(&self, copy: &Instance, callees: &[Instance]) -> Vec<Span> {
        let mut spans = Vec::new();
        for callee in callees {
            let line = if callee.call_file == Some(self.outline.file) { callee.call_line } else { 0 };
            spans.extend(callee.ranges().map(|range| Span { range, line, is_callee: true }));
        }
        spans.sort_by_key(|span| span.range);
        let of_callees = spans.len();
        for range in copy.ranges() {
            let rows = &self.code[self.code.partition_point(|row| extent(row).end <= range.start)..];
            for row in rows.iter().take_while(|row| row.point.address < range.end) {
                let own = AddressRange {
                    start: row.point.address.max(range.start),
                    end: extent(row).end.min(range.end),
                };
                let callee =
                    spans[..spans[..of_callees].partition_point(|span| span.range.start <= own.start)].last();
                if !callee.is_some_and(|callee| callee.range.contains(own.start)) {
                    spans.push(Span { range: own, line: row.line, is_callee: false });
                }
            }
        }
        spans.retain(|span| span.line > 0 && span.range.size() > 0);
        spans.sort_by_key(|span| span.range);
        spans
    }
}
