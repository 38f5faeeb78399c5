//! Places that are given by a source line, or by a pattern for one.
//!
//! A hit has to mean that the line ran. What the line table shows of that depends on the compiler:
//!
//! - Unoptimised code has a row where each statement starts. `executions` picks one for each execution.
//! - Optimising GCC has a marker where each statement starts. `false_hits` and `missed` check the markers
//!   against the function's jumps, and `unmarked` serves the lines that have lost theirs.
//! - Other optimisers only say which line each instruction came from, and `anchors` chooses among those.

mod anchors;
mod executions;
mod false_hits;
mod marked;
mod missed;
mod nesting;
mod outline;
mod part;
mod passage;
mod unmarked;
mod verdict;

use std::ops::RangeInclusive;
use std::sync::Arc;

use probedex_schema::{Declaration, File, FileId};

pub(crate) use self::outline::Outline;
pub(crate) use self::passage::Passage;
use super::Candidate;
use crate::error::{Error, Result};
use crate::spec::{FunctionSpec, Position};
use crate::{Glob, Options, SiteReason, Target};

/// The declarations that one piece of source text gave rise to.
pub(crate) struct SourceFunction {
    pub(crate) file: FileId,
    pub(crate) line: u32,
    pub(crate) declarations: Vec<Arc<Declaration>>,
}

/// A line that matches a pattern.
struct Match {
    line: u32,
    /// Whether it looks like a statement, and not like a comment, a brace or a directive.
    is_statement: bool,
}

/// The sites of the lines that match a pattern.
#[derive(Default)]
struct Matches {
    candidates: Vec<Candidate>,
    lines: Vec<u32>,
}

impl Matches {
    fn add(&mut self, passage: &Passage<'_>, matches: &[Match]) -> Result<()> {
        let with_code = passage.lines()?;
        for &Match { line, is_statement } in matches {
            let sites = if with_code.contains(&line) { passage.candidates(line)? } else { Vec::new() };
            let is_inside =
                with_code.first().is_some_and(|&first| first < line) && with_code.last() >= Some(&line);
            if sites.is_empty() && is_statement && is_inside {
                self.candidates.extend(passage.without_code(line));
            }
            self.candidates.extend(sites);
            self.lines.push(line);
        }
        Ok(())
    }

    /// `place` names what was searched.
    fn finish(self, place: String) -> Result<Vec<Candidate>> {
        if self.candidates.iter().any(|candidate| candidate.obstacle != Some(SiteReason::NoInstruction)) {
            Ok(self.candidates)
        } else if self.lines.is_empty() {
            Err(Error::NoPatternMatch(place))
        } else {
            Err(Error::MatchesHaveNoCode { place, lines: self.lines })
        }
    }
}

/// The sites of `line`. If it takes no probe because of how it was compiled, they name a line that does.
fn sites_with_advice(passage: &Passage<'_>, line: u32, options: &Options) -> Result<Vec<Candidate>> {
    let mut candidates = passage.candidates(line)?;
    let is_inexact = |site: &Candidate| {
        matches!(site.obstacle, Some(SiteReason::SharedAddress | SiteReason::UnseenExecutions))
    };
    if !candidates.is_empty() && candidates.iter().all(is_inexact) {
        let nearest =
            passage.exact_neighbours(line, options)?.into_iter().min_by_key(|other| other.abs_diff(line));
        candidates.iter_mut().for_each(|candidate| candidate.nearest_exact_line = nearest);
    }
    Ok(candidates)
}

/// The lines to try in place of `line`, which has no code. Exact ones are best.
fn neighbours(passage: &Passage<'_>, line: u32, options: &Options) -> Result<Vec<u32>> {
    match passage.exact_neighbours(line, options)? {
        none if none.is_empty() => Ok(on_each_side(passage.lines()?.into_iter(), line)),
        exact => Ok(exact),
    }
}

/// The nearest of `lines` on each side of `line`.
fn on_each_side(lines: impl Iterator<Item = u32>, line: u32) -> Vec<u32> {
    let (before, after): (Vec<u32>, Vec<u32>) =
        lines.filter(|&other| other != line).partition(|&other| other < line);
    before.into_iter().max().into_iter().chain(after.into_iter().min()).collect()
}

impl Target<'_> {
    /// The functions that `spec` names, by where they are written.
    pub(crate) fn source_functions(&self, spec: &FunctionSpec) -> Result<Vec<SourceFunction>> {
        let mut matches = self.functions(spec)?;
        if matches.declarations.is_empty() {
            for address in matches.symbols.iter().filter_map(|symbol| symbol.address) {
                let function = self.function_entered_at(address)?;
                matches
                    .declarations
                    .extend(function.map(|function| self.declaration(function.declaration)).transpose()?);
            }
        }
        matches.declarations.sort_by_key(|declaration| (declaration.file, declaration.line));
        matches.declarations.dedup_by_key(|declaration| declaration.id);
        let groups = matches.declarations.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line));
        let function = |group: &[Arc<Declaration>]| {
            Some(SourceFunction { file: group[0].file?, line: group[0].line, declarations: group.into() })
        };
        Some(groups.filter_map(function).collect::<Vec<_>>())
            .filter(|all| !all.is_empty())
            .ok_or_else(|| Error::NoLines(spec.text.clone()))
    }

    pub(super) fn lines_of_function(
        &self,
        spec: &FunctionSpec,
        position: &Position,
        options: &Options,
    ) -> Result<Vec<Candidate>> {
        let (functions, mut found) = (self.source_functions(spec)?, Matches::default());
        let mut nearest = Vec::new();
        for in_file in functions.chunk_by(|a, b| a.file == b.file) {
            let outline = Outline::new(self, in_file[0].file)?;
            let matches = match position {
                Position::Pattern(pattern) => self.matching_lines(&*self.file(outline.file)?, pattern)?,
                _ => Vec::new(),
            };
            for function in in_file {
                let passage = Passage::of_function(&outline, &function.declarations)?;
                let &Position::Line(relative) = position else {
                    let last = passage.lines()?.last().copied().unwrap_or(0);
                    found.add(&passage, among(&matches, &(function.line..=last)))?;
                    continue;
                };
                let line = function.line.saturating_add(relative);
                found.candidates.extend(sites_with_advice(&passage, line, options)?);
                if found.candidates.is_empty() && functions.len() == 1 {
                    let spell = |other: u32| format!("{}:{}", spec.text, other - function.line);
                    nearest = neighbours(&passage, line, options)?.into_iter().map(spell).collect();
                }
            }
        }
        match position {
            Position::Line(line) if found.candidates.is_empty() => {
                Err(Error::NoCodeAtLine { place: format!("{}:{line}", spec.text), nearest })
            }
            _ => found.finish(spec.text.clone()),
        }
    }

    pub(super) fn line_of_file(&self, name: &str, line: u32, options: &Options) -> Result<Vec<Candidate>> {
        let outline = Outline::new(self, self.source_file(name)?.id)?;
        let passage = Passage::of_lines(&outline, outline.function_around(line))?;
        let candidates = sites_with_advice(&passage, line, options)?;
        if !candidates.is_empty() {
            return Ok(candidates);
        }
        let mut nearest = neighbours(&passage, line, options)?;
        if passage.lines()?.last() < Some(&line) {
            let statements = outline.rows(&(0..=u32::MAX))?.into_iter().filter(|row| row.statement);
            nearest = on_each_side(statements.map(|row| row.line), line);
        }
        let nearest = nearest.into_iter().map(|other| format!("{name}:{other}")).collect();
        Err(Error::NoCodeAtLine { place: format!("{name}:{line}"), nearest })
    }

    pub(super) fn pattern_in_file(&self, name: &str, pattern: &Glob) -> Result<Vec<Candidate>> {
        let file = self.source_file(name)?;
        let (outline, matches) = (Outline::new(self, file.id)?, self.matching_lines(&file, pattern)?);
        let (mut found, mut rest) = (Matches::default(), &matches[..]);
        while let Some(first) = rest.first() {
            let function = outline.function_around(first.line);
            let inside = among(rest, &function);
            found.add(&Passage::of_lines(&outline, function)?, inside)?;
            rest = &rest[inside.len()..];
        }
        found.finish(file.path)
    }

    /// The lines whose whole text matches, white space aside.
    fn matching_lines(&self, file: &File, pattern: &Glob) -> Result<Vec<Match>> {
        let source = self.source_lines(file)?.ok_or_else(|| Error::NoSource(file.full_path()))?;
        let matching = (1..).zip(&source).filter_map(|(line, text)| {
            let text: String = text.split_whitespace().collect();
            let is_statement = text.contains(';') && !text.starts_with(['/', '*', '#', '}']);
            pattern.matches(&text).then_some(Match { line, is_statement })
        });
        Ok(matching.collect())
    }
}

fn among<'m>(matches: &'m [Match], lines: &RangeInclusive<u32>) -> &'m [Match] {
    let rest = &matches[matches.partition_point(|found| found.line < *lines.start())..];
    &rest[..rest.partition_point(|found| found.line <= *lines.end())]
}
