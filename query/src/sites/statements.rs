//! The statements of a source file, each with the copy of its function that it is in.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{Codegen, Declaration, DeclarationId, FileId, Instance, InstanceId, Point};

use super::{Candidate, Scope};
use crate::Target;
use crate::error::Result;

/// The start of a statement in the code.
#[derive(Clone)]
pub(crate) struct Statement {
    pub(crate) line: u32,
    pub(crate) point: Point,
    pub(crate) scope: Option<Scope>,
    body: Option<InstanceId>,
}

/// The functions that one file defines.
pub(crate) struct Outline<'t> {
    target: &'t Target<'t>,
    pub(crate) file: FileId,
    /// In the order of their lines.
    declarations: Vec<Arc<Declaration>>,
    /// For each function that has been asked about, its copies by the body that they are in.
    copies: HashMap<DeclarationId, HashMap<InstanceId, Vec<Arc<Instance>>>>,
}

/// The lines after a closure's still belong to the function around it.
fn is_closure(declaration: &Declaration) -> bool {
    declaration.name.starts_with('{') || declaration.name.starts_with("operator()")
}

impl Statement {
    /// The copy that it is in or, failing that, the body.
    pub(crate) fn owner(&self) -> Option<InstanceId> {
        self.scope.as_ref().map(|scope| scope.instance.id).or(self.body)
    }
}

impl<'t> Outline<'t> {
    pub(crate) fn new(target: &'t Target<'t>, file: FileId) -> Result<Self> {
        let mut declarations = target.index.declarations_in(file, target.object.id)?;
        declarations.sort_by_key(|declaration| declaration.line);
        Ok(Self {
            target,
            file,
            declarations: declarations.into_iter().map(Arc::new).collect(),
            copies: HashMap::default(),
        })
    }

    /// The lines from the name of the function that holds `line` up to that of the next.
    pub(crate) fn function_around(&self, line: u32) -> RangeInclusive<u32> {
        let mut starts = self.declarations.iter().filter(|found| !is_closure(found)).map(|found| found.line);
        let first = starts.clone().take_while(|&start| start <= line).last().unwrap_or(0);
        first..=starts.find(|&start| start > line).map_or(u32::MAX, |next| next - 1)
    }

    /// The statements on `lines`, in the order of lines and then of code.
    pub(crate) fn statements(&mut self, lines: RangeInclusive<u32>) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        for (line, point) in self.rows(lines.clone())? {
            let body = self.target.code_at(point.address)?.and_then(|code| code.body);
            let scope = body.map(|body| self.scope_at(line, point, body)).transpose()?.flatten();
            statements.push(Statement { line, point, scope, body });
        }
        self.add_inlined_calls(&lines, &mut statements)?;
        statements.sort_by_key(|statement| (statement.line, statement.point));
        statements.dedup_by_key(|statement| (statement.line, statement.point.address, statement.owner()));
        Ok(statements)
    }

    /// Where a statement on one of `lines` starts, in the order of the code.
    pub(crate) fn rows(&self, lines: RangeInclusive<u32>) -> Result<Vec<(u32, Point)>> {
        let extent = self.target.extent();
        let blocks = self.target.index.line_blocks_of(self.file, *lines.start(), *lines.end(), extent)?;
        let rows = blocks.iter().flat_map(|block| block.rows());
        let rows = rows.filter(|row| {
            row.statement && row.line > 0 && lines.contains(&row.line) && extent.contains(row.point.address)
        });
        Ok(rows.map(|row| (row.line, row.point)).collect())
    }

    /// Without statement markers, a line that only calls an inlined function has no row of its own.
    fn add_inlined_calls(&self, lines: &RangeInclusive<u32>, statements: &mut Vec<Statement>) -> Result<()> {
        let mut callers: HashMap<InstanceId, Scope> = HashMap::default();
        for declaration in self
            .declarations
            .iter()
            .filter(|found| lines.contains(&found.line) && self.copies.contains_key(&found.id))
        {
            for instance in self.copies[&declaration.id].values().flatten() {
                if self.target.codegen(instance)? == Codegen::Optimized {
                    callers.insert(
                        instance.id,
                        Scope { declaration: declaration.clone(), instance: instance.clone() },
                    );
                }
            }
        }
        let mut bodies: Vec<InstanceId> = callers.values().filter_map(|scope| scope.instance.body).collect();
        bodies.sort_unstable();
        bodies.dedup();
        for body in bodies {
            for call in self.target.inlined_in(&*self.target.instance(body)?)? {
                let scope = call.caller().and_then(|caller| callers.get(&caller)).cloned();
                if scope.is_some() && call.call_file == Some(self.file) && lines.contains(&call.call_line) {
                    statements.push(Statement {
                        line: call.call_line,
                        point: call.entry(),
                        scope,
                        body: Some(body),
                    });
                }
            }
        }
        Ok(())
    }

    /// The copy, in `body`, of the function that `line` is in.
    fn scope_at(&mut self, line: u32, point: Point, body: InstanceId) -> Result<Option<Scope>> {
        let earlier = &self.declarations[..self.declarations.partition_point(|found| found.line <= line)];
        for same_line in earlier.chunk_by(|a, b| a.line == b.line).rev() {
            let mut best = None;
            for declaration in same_line {
                if !self.copies.contains_key(&declaration.id) {
                    let mut by_body = HashMap::<_, Vec<_>>::default();
                    for instance in self.target.index.instances_of(declaration, true)? {
                        by_body
                            .entry(instance.body.unwrap_or(instance.id))
                            .or_default()
                            .push(Arc::new(instance));
                    }
                    self.copies.insert(declaration.id, by_body);
                }
                for instance in self.copies[&declaration.id].get(&body).into_iter().flatten() {
                    let claim =
                        claim(instance, point).map(|claim| (claim, instance.entry(), instance.is_inlined()));
                    if claim > best.as_ref().map(|(claim, _)| *claim) {
                        best = claim.map(|claim| {
                            (claim, Scope { declaration: declaration.clone(), instance: instance.clone() })
                        });
                    }
                }
            }
            if best.is_some() || !same_line.iter().all(|found| is_closure(found)) {
                return Ok(best.map(|(_, scope)| scope));
            }
        }
        Ok(None)
    }

    /// A candidate for each of the `statements` on `line` that begins an execution of it.
    pub(crate) fn candidates(&self, statements: &[Statement], line: u32) -> Result<Vec<Candidate>> {
        let mut by_owner = HashMap::<_, Vec<&Statement>>::default();
        statements
            .iter()
            .for_each(|statement| by_owner.entry(statement.owner()).or_default().push(statement));
        let mut candidates = Vec::new();
        for own in by_owner.into_values() {
            let (on_line, others): (Vec<&Statement>, Vec<_>) =
                own.into_iter().partition(|statement| statement.line == line);
            let chosen = match on_line[..] {
                [&Statement { body: Some(body), .. }, ..] => {
                    self.target.once_per_execution((self.file, body), &on_line, &others)?
                }
                _ => on_line.into_iter().map(|statement| (statement, None)).collect(),
            };
            for (statement, obstacle) in chosen {
                let candidate = self.candidate(statement)?;
                candidates.push(Candidate { obstacle: obstacle.or(candidate.obstacle), ..candidate });
            }
        }
        candidates.sort_by_key(|candidate| {
            (candidate.point, candidate.scope.as_ref().map(|scope| scope.instance.id))
        });
        Ok(candidates)
    }

    pub(crate) fn candidate(&self, statement: &Statement) -> Result<Candidate> {
        let (point, scope) = (statement.point, statement.scope.clone());
        let is_entry = scope.as_ref().is_some_and(|scope| scope.instance.entry() == point);
        let refusal = self.target.refusal_at(point.address)?;
        Ok(Candidate {
            is_entry,
            line: Some((self.file, statement.line)),
            ..Candidate::at(point, scope, refusal)
        })
    }
}

/// How strongly a statement at `point` belongs to `instance`. One that left no instruction can sit
/// at the end of a range, or between two.
fn claim(instance: &Instance, point: Point) -> Option<u8> {
    let (address, entry) = (point.address, instance.entry());
    if address == entry.address {
        return (entry <= point).then_some(4);
    }
    let strength = |range: probedex_schema::AddressRange| match () {
        () if range.contains(address) => Some(3),
        () if range.end == address => Some(2),
        () => (entry.address < address && address < range.end && range.end.0 - entry.address.0 < 4096)
            .then_some(1),
    };
    instance.ranges().filter_map(strength).max()
}

impl Target<'_> {
    /// How the code of `instance` was compiled.
    pub(crate) fn codegen(&self, instance: &Instance) -> Result<Codegen> {
        if instance.body.is_some() { Ok(self.unit(instance.unit())?.codegen) } else { Ok(Codegen::Optimized) }
    }
}
