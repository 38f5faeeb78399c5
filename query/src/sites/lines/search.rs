//! From a line or a pattern in a spec to its sites, or to an error that names lines that would do.

use std::ops::RangeInclusive;
use std::sync::Arc;

use probedex_schema::{Declaration, File, FileId};

use super::origins::line_of_name;
use super::outline::Outline;
use super::passage::Passage;
use crate::error::{Error, Result};
use crate::languages::rust::closures::async_bodies;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::sites::functions::find_functions;
use crate::sites::rules::Finder;
use crate::spec::{FunctionSpec, Glob, Position};
use crate::target::{Target, source_file, source_lines};

/// The declarations that one piece of source text gave rise to.
pub(crate) struct SourceFunction {
    pub(crate) file: FileId,
    pub(crate) line: u32,
    /// Whether `line` is that of its name, and not merely the first that has code.
    has_origin: bool,
    pub(crate) declarations: Vec<Arc<Declaration>>,
}

impl SourceFunction {
    /// Fails unless lines can be counted from the function's name.
    pub(crate) fn check_origin(&self, target: &Target<'_>) -> Result<()> {
        if self.has_origin {
            return Ok(());
        }
        let (name, file) =
            (self.declarations[0].qualified_name().into(), target.file(self.file)?.path.clone());
        Err(Error::UnknownOrigin { name, file, first_line: self.line })
    }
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
    sites: Vec<Site>,
    lines: Vec<u32>,
}

impl Matches {
    /// Adds the sites of `matches`, which are lines of `passage`. A statement in the middle of the function that
    /// left no code is added as a site with an obstacle, so that the answer tells of it.
    fn add(&mut self, passage: &Passage<'_>, matches: &[Match]) -> Result<()> {
        let with_code = passage.lines()?;
        for &Match { line, is_statement } in matches {
            let sites = if with_code.contains(&line) { passage.sites(line)? } else { Vec::new() };
            let is_inside =
                with_code.first().is_some_and(|&first| first < line) && with_code.last() >= Some(&line);
            if sites.is_empty() && is_statement && is_inside {
                self.sites.extend(passage.without_code(line));
            }
            self.sites.extend(sites);
            self.lines.push(line);
        }
        Ok(())
    }

    /// `place` names what was searched.
    fn finish(self, place: String) -> Result<Vec<Site>> {
        if self.sites.iter().any(|site| site.obstacle != Some(SiteReason::NoInstruction)) {
            Ok(self.sites)
        } else if self.lines.is_empty() {
            Err(Error::NoPatternMatch(place))
        } else {
            Err(Error::MatchesHaveNoCode { place, lines: self.lines })
        }
    }
}

/// The sites of `line`. If it takes no probe because of how it was compiled, they name a line that does.
fn sites_with_advice(passage: &Passage<'_>, line: u32) -> Result<Vec<Site>> {
    let mut sites = passage.sites(line)?;
    let is_inexact =
        |site: &Site| matches!(site.obstacle, Some(SiteReason::SharedAddress | SiteReason::UnseenExecutions));
    if !sites.is_empty() && sites.iter().all(is_inexact) {
        let nearest = passage.exact_neighbours(line)?.into_iter().min_by_key(|other| other.abs_diff(line));
        sites.iter_mut().for_each(|site| site.nearest_exact_line = nearest);
    }
    Ok(sites)
}

/// The lines to try in place of `line`, which has no code. Exact ones are best.
fn neighbours(passage: &Passage<'_>, line: u32) -> Result<Vec<u32>> {
    match passage.exact_neighbours(line)? {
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

/// The functions that `spec` names, by where they are written.
pub(crate) fn source_functions(finder: Finder<'_>, spec: &FunctionSpec) -> Result<Vec<SourceFunction>> {
    let (target, mut matches) = (finder.target, find_functions(finder, spec)?);
    if matches.declarations.is_empty() {
        for address in matches.symbols.iter().filter_map(|symbol| symbol.address) {
            let function = target.function_entered_at(address)?;
            matches
                .declarations
                .extend(function.map(|function| target.declaration(function.declaration)).transpose()?);
        }
    }
    matches.declarations.sort_by_key(|declaration| (declaration.file, declaration.line));
    matches.declarations.dedup_by_key(|declaration| declaration.id);
    let groups = matches.declarations.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line));
    let mut functions = Vec::new();
    for group in groups {
        let Some(file) = group[0].file else { continue };
        let origin = line_of_name(target, &group[0])?;
        let (line, has_origin) = (origin.unwrap_or(group[0].line), origin.is_some());
        let bodies = async_bodies(target, &group[0])?;
        let declarations = if bodies.is_empty() { group.into() } else { bodies };
        functions.push(SourceFunction { file, line, has_origin, declarations });
    }
    if functions.is_empty() { Err(Error::NoLines(spec.text.clone())) } else { Ok(functions) }
}

/// `FUNC:LINE` or `FUNC;PATTERN`.
pub(crate) fn lines_of_function(
    finder: Finder<'_>,
    spec: &FunctionSpec,
    position: &Position,
) -> Result<Vec<Site>> {
    let target = finder.target;
    let (functions, mut found) = (source_functions(finder, spec)?, Matches::default());
    let mut nearest = Vec::new();
    for in_file in functions.chunk_by(|a, b| a.file == b.file) {
        let outline = Outline::new(finder, in_file[0].file)?;
        let matches = match position {
            Position::Pattern(pattern) => matching_lines(target, &*target.file(outline.file)?, pattern)?,
            _ => Vec::new(),
        };
        for function in in_file {
            let passage = Passage::of_function(&outline, &function.declarations)?;
            let &Position::Line(relative) = position else {
                let last = passage.lines()?.last().copied().unwrap_or(0);
                found.add(&passage, among(&matches, &(function.line..=last)))?;
                continue;
            };
            function.check_origin(target)?;
            let line = function.line.saturating_add(relative);
            found.sites.extend(sites_with_advice(&passage, line)?);
            if found.sites.is_empty() && functions.len() == 1 {
                let spell = |other: u32| format!("{}:{}", spec.text, other - function.line);
                nearest = neighbours(&passage, line)?.into_iter().map(spell).collect();
            }
        }
    }
    match position {
        Position::Line(line) if found.sites.is_empty() => {
            Err(Error::NoCodeAtLine { place: format!("{}:{line}", spec.text), nearest })
        }
        _ => found.finish(spec.text.clone()),
    }
}

/// `FILE:LINE`.
pub(crate) fn line_of_file(finder: Finder<'_>, name: &str, line: u32) -> Result<Vec<Site>> {
    let target = finder.target;
    let outline = Outline::new(finder, source_file(target, name)?.id)?;
    let passage = Passage::of_lines(&outline, outline.function_around(line))?;
    let sites = sites_with_advice(&passage, line)?;
    if !sites.is_empty() {
        return Ok(sites);
    }
    let mut nearest = neighbours(&passage, line)?;
    if passage.lines()?.last() < Some(&line) {
        let statements = outline.rows(&(0..=u32::MAX))?.into_iter().filter(|row| row.statement);
        nearest = on_each_side(statements.map(|row| row.line), line);
    }
    let nearest = nearest.into_iter().map(|other| format!("{name}:{other}")).collect();
    Err(Error::NoCodeAtLine { place: format!("{name}:{line}"), nearest })
}

/// `FILE;PATTERN`.
pub(crate) fn pattern_in_file(finder: Finder<'_>, name: &str, pattern: &Glob) -> Result<Vec<Site>> {
    let target = finder.target;
    let file = source_file(target, name)?;
    let (outline, matches) = (Outline::new(finder, file.id)?, matching_lines(target, &file, pattern)?);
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
fn matching_lines(target: &Target<'_>, file: &File, pattern: &Glob) -> Result<Vec<Match>> {
    let source = source_lines(target, file)?.ok_or_else(|| Error::NoSource(file.full_path()))?;
    let matching = (1..).zip(&source).filter_map(|(line, text)| {
        let text: String = text.split_whitespace().collect();
        let is_statement = text.contains(';') && !text.starts_with(['/', '*', '#', '}']);
        pattern.matches(&text).then_some(Match { line, is_statement })
    });
    Ok(matching.collect())
}

/// Those of the sorted `matches` that are on `lines`.
fn among<'m>(matches: &'m [Match], lines: &RangeInclusive<u32>) -> &'m [Match] {
    let rest = &matches[matches.partition_point(|found| found.line < *lines.start())..];
    &rest[..rest.partition_point(|found| found.line <= *lines.end())]
}
