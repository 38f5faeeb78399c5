//! The lines of one function of the source, with all the code that was made from them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use probedex_schema::{Codegen, Declaration, Instance, InstanceId, LineRow, Point, Role};

use super::gcc::Nesting;
use super::outline::Outline;
use super::part::{Function, Part, Statement};
use super::starts::sites_in_part;
use super::unseen::unseen_in_part;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::{Scope, Site};
use crate::sites::rules::Finder;
use crate::sites::stack_checks::avoid_stack_checks;

/// How many lines on each side of one that takes no probe are tried in its place.
const NEIGHBOURS_TRIED: usize = 8;

/// One function of the source, or several if some are written inside the first.
pub(crate) struct Passage<'o> {
    outline: &'o Outline<'o>,
    /// One for each function in each body, in the order of bodies.
    parts: Vec<Part<'o>>,
}

impl<'o> Passage<'o> {
    /// All that is written on `lines`, which start with a function's name.
    pub(crate) fn of_lines(outline: &'o Outline<'o>, lines: RangeInclusive<u32>) -> Result<Self> {
        Self::new(outline, &lines, &outline.declarations_on(&lines), false)
    }

    /// The function that has these `declarations`, all on one line, without the functions inside it.
    pub(crate) fn of_function(outline: &'o Outline<'o>, declarations: &[Arc<Declaration>]) -> Result<Self> {
        let first = declarations.first().map_or(0, |declaration| declaration.line);
        Self::new(outline, &(first..=*outline.function_around(first).end()), declarations, true)
    }

    /// Reads the rows of `lines`, and sorts them by function and then by body into parts.
    fn new(
        outline: &'o Outline<'o>,
        lines: &RangeInclusive<u32>,
        declarations: &[Arc<Declaration>],
        is_one_function: bool,
    ) -> Result<Self> {
        let (mut statements, mut code) = (Vec::new(), BTreeMap::<Option<InstanceId>, Vec<LineRow>>::new());
        let mut rows = outline.rows(lines)?;
        rows.sort_by_key(|row| row.point);
        for row in rows {
            let body = outline.target.code_at(row.point.address)?.and_then(|code| code.body);
            if row.statement {
                let scope =
                    body.map(|body| outline.scope_at(row.line, row.point, body)).transpose()?.flatten();
                statements.push(Statement {
                    line: row.line,
                    column: row.column,
                    ends_prologue: row.prologue_end,
                    point: row.point,
                    scope,
                    body,
                });
            }
            if row.size > 0 {
                code.entry(body).or_default().push(row);
            }
        }
        if is_one_function {
            keep_own_statements(&mut statements, declarations);
        }

        let outermost = declarations.first().map_or(0, |declaration| declaration.line);
        let mut by_function = BTreeMap::<u32, BTreeMap<Option<InstanceId>, InBody>>::new();
        for declaration in declarations {
            for (&body, copies) in outline.copies(declaration)?.iter() {
                let scope =
                    |copy: &Arc<Instance>| Scope { declaration: declaration.clone(), instance: copy.clone() };
                by_function
                    .entry(declaration.line)
                    .or_default()
                    .entry(Some(body))
                    .or_default()
                    .copies
                    .extend(copies.list.iter().map(scope));
            }
        }
        for statement in statements {
            let function = statement.scope.as_ref().map_or(outermost, |scope| scope.declaration.line);
            by_function
                .entry(function)
                .or_default()
                .entry(statement.body)
                .or_default()
                .statements
                .push(statement);
        }

        let code: BTreeMap<_, Rc<[LineRow]>> =
            code.into_iter().map(|(body, rows)| (body, rows.into())).collect();
        let mut parts = Vec::new();
        for (line, bodies) in by_function {
            let function = Rc::new(describe(line, declarations, &bodies));
            for (body, InBody { copies, statements }) in bodies {
                let codegen = match body {
                    Some(body) => outline.target.codegen(&*outline.target.instance(body)?)?,
                    None => Codegen::Unoptimized,
                };
                let code = code.get(&body).cloned().unwrap_or_default();
                parts.push(Part::new(outline, function.clone(), body, codegen, copies, statements, code));
            }
        }
        Ok(Self { outline, parts })
    }

    /// The lines that have a statement or an instruction.
    pub(crate) fn lines(&self) -> Result<BTreeSet<u32>> {
        let mut lines = BTreeSet::new();
        for part in &self.parts {
            part.add_lines(&mut lines)?;
        }
        Ok(lines)
    }

    /// The places where `line` starts to run, and those where it may run unseen.
    pub(crate) fn sites(&self, line: u32) -> Result<Vec<Site>> {
        let mut sites = Vec::new();
        // A function that is written inside another can share a line with it, but need not have the others.
        for parts in self.parts.chunk_by(|a, b| Rc::ptr_eq(&a.function, &b.function)) {
            let before = sites.len();
            for part in parts {
                sites.extend(sites_in_part(part, line)?);
            }
            if sites.len() > before {
                for part in parts {
                    sites.extend(unseen_in_part(part, line)?);
                }
            }
        }
        sites.sort_by_key(|site| (site.point, site.scope.as_ref().map(|scope| scope.instance.id)));
        avoid_stack_checks(Finder::new(self.outline.target, self.outline.rules), sites)
    }

    /// The same for all the lines after the opening brace, but only in `bodies`. Each site comes with its body.
    pub(super) fn sites_in_bodies(&self, bodies: &BTreeSet<InstanceId>) -> Result<Vec<(InstanceId, Site)>> {
        let mut sites = Vec::new();
        for part in &self.parts {
            let Some(body) = part.body.filter(|body| bodies.contains(body)) else { continue };
            let mut lines = BTreeSet::new();
            part.add_lines(&mut lines)?;
            for line in lines.into_iter().filter(|&line| line > part.function.opening) {
                let found = sites_in_part(part, line)?.into_iter().chain(unseen_in_part(part, line)?);
                sites.extend(found.map(|site| (body, site)));
            }
        }
        Ok(sites)
    }

    /// Whether `line` has a site that takes a probe. Otherwise, why its first site takes none, if it has one.
    pub(crate) fn takes_probe(&self, line: u32) -> Result<std::result::Result<(), Option<SiteReason>>> {
        let mut reason = None;
        for part in &self.parts {
            for site in self.outline.rules.avoid_obstacles(sites_in_part(part, line)?)? {
                match site.obstacle {
                    None => return Ok(Ok(())),
                    obstacle => reason = reason.or(obstacle),
                }
            }
        }
        Ok(Err(reason))
    }

    /// The nearest line on each side of `line` whose probes see each of its executions and nothing else.
    pub(crate) fn exact_neighbours(&self, line: u32) -> Result<Vec<u32>> {
        let lines = self.lines()?;
        let before: Vec<u32> = lines.range(..line).rev().take(NEIGHBOURS_TRIED).copied().collect();
        let after =
            lines.range(line..).copied().filter(|&other| other > line).take(NEIGHBOURS_TRIED).collect();
        let mut found = Vec::new();
        for side in [before, after] {
            for other in side {
                let sites = self.outline.rules.avoid_obstacles(self.sites(other)?)?;
                if !sites.is_empty() && sites.iter().all(|site| site.obstacle.is_none()) {
                    found.push(other);
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Stands for `line`, which has no code at all, at the entry of the function.
    pub(crate) fn without_code(&self, line: u32) -> Option<Site> {
        let scope = self.parts.iter().find_map(|part| part.copies.first())?;
        let at_entry = Site::at(Point::first(scope.instance.address), Some(scope.clone()), None);
        Some(Site {
            line: Some((self.outline.file, line)),
            obstacle: Some(SiteReason::NoInstruction),
            ..at_entry
        })
    }
}

/// What one function has in one body.
#[derive(Default)]
struct InBody {
    copies: Vec<Scope>,
    statements: Vec<Statement>,
}

/// Drops the statements of functions other than `declarations`, such as closures.
fn keep_own_statements(statements: &mut Vec<Statement>, declarations: &[Arc<Declaration>]) {
    let is_own = |statement: &Statement| {
        statement.scope.as_ref().map(|scope| declarations.iter().any(|own| own.id == scope.declaration.id))
    };
    // A row that no copy claims counts if it lies among those that one does.
    let own = statements.iter().filter(|statement| is_own(statement) == Some(true));
    let last = own.map(|statement| statement.line).max().unwrap_or(0);
    statements.retain(|statement| is_own(statement).unwrap_or(statement.line <= last));
}

/// What all the copies show of the function whose name is on `line`.
fn describe(
    line: u32,
    declarations: &[Arc<Declaration>],
    bodies: &BTreeMap<Option<InstanceId>, InBody>,
) -> Function {
    let statements = || bodies.values().flat_map(|body| &body.statements);
    // A body's first row is that of its opening brace, which can be on a later line than its name.
    let first_line = statements().map(|statement| statement.line).filter(|&other| other > line).min();
    let starts_body = |InBody { copies, statements }: &InBody| {
        copies.iter().any(|copy| !copy.instance.is_inlined())
            && statements.first().is_some_and(|first| Some(first.line) == first_line && !first.ends_prologue)
    };
    let opening = first_line.filter(|_| bodies.values().any(starts_body)).unwrap_or(line);
    let own = declarations.iter().filter(|declaration| declaration.line == line);
    let labels: Vec<u32> = own.flat_map(|declaration| declaration.labels()).collect();
    let inside = statements().filter(|statement| statement.line > opening);
    let copies = || bodies.values().flat_map(|body| &body.copies);
    Function {
        opening,
        nesting: Rc::new(Nesting::new(inside.map(|statement| (statement.line, statement.column)), &labels)),
        has_several_copies: copies().count() > 1,
        is_split: copies().any(|copy| copy.instance.role == Role::Continuation),
    }
}
