//! Places that are given by a source line, or by a pattern for one.

use std::ops::RangeInclusive;
use std::sync::Arc;

use probedex_schema::{Declaration, File, FileId};

use super::Candidate;
use super::statements::{Outline, Statement};
use crate::error::{Error, Result};
use crate::spec::{FunctionSpec, Position};
use crate::{Glob, Target};

/// The declarations that one piece of source text gave rise to.
pub(crate) struct SourceFunction {
    pub(crate) file: FileId,
    pub(crate) line: u32,
    pub(crate) declarations: Vec<Arc<Declaration>>,
}

impl SourceFunction {
    /// Its statements. A row that no copy claims counts if it lies among those that one does.
    pub(crate) fn statements(&self, outline: &mut Outline<'_>) -> Result<Vec<Statement>> {
        let mut statements = outline.statements(self.line..=*outline.function_around(self.line).end())?;
        let is_own = |statement: &Statement| {
            statement
                .scope
                .as_ref()
                .map(|scope| self.declarations.iter().any(|own| own.id == scope.declaration.id))
        };
        let last =
            statements.iter().rfind(|statement| is_own(statement) == Some(true)).map_or(0, |last| last.line);
        statements.retain(|statement| is_own(statement).unwrap_or(statement.line <= last));
        Ok(statements)
    }
}

/// The nearest of `lines` on each side of `line`.
fn nearest(
    lines: impl Iterator<Item = u32> + Clone,
    line: u32,
    spell: impl Fn(u32) -> String,
) -> Vec<String> {
    let (before, after) =
        (lines.clone().filter(|&other| other < line).max(), lines.filter(|&other| other > line).min());
    before.into_iter().chain(after).map(spell).collect()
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
    ) -> Result<Vec<Candidate>> {
        let (mut candidates, mut hints) = (Vec::new(), Vec::new());
        let mut outline: Option<Outline<'_>> = None;
        for function in self.source_functions(spec)? {
            let outline = match outline.take().filter(|outline| outline.file == function.file) {
                Some(same) => outline.insert(same),
                None => outline.insert(Outline::new(self, function.file)?),
            };
            let statements = function.statements(outline)?;
            let lines = match position {
                Position::Line(relative) => {
                    let line = function.line.saturating_add(*relative);
                    let spell = |line: u32| format!("{}:{}", spec.text, line - function.line);
                    hints = nearest(statements.iter().map(|statement| statement.line), line, spell);
                    vec![line]
                }
                Position::Pattern(pattern) => {
                    let last = statements.last().map_or(0, |last| last.line);
                    self.matching_lines(&*self.file(function.file)?, pattern, function.line..=last)?
                }
                _ => Vec::new(),
            };
            for line in lines {
                candidates.extend(outline.candidates(&statements, line)?);
            }
        }
        match position {
            _ if !candidates.is_empty() => Ok(candidates),
            Position::Line(line) => {
                Err(Error::NoCodeAtLine { place: format!("{}:{line}", spec.text), nearest: hints })
            }
            _ => Err(Error::NoPatternMatch(spec.text.clone())),
        }
    }

    pub(super) fn lines_of_file(&self, name: &str, position: &Position) -> Result<Vec<Candidate>> {
        let file = self.source_file(name)?;
        let lines = match position {
            Position::Line(line) => vec![*line],
            Position::Pattern(pattern) => self.matching_lines(&file, pattern, 1..=u32::MAX)?,
            _ => Vec::new(),
        };
        let (mut outline, mut candidates) = (Outline::new(self, file.id)?, Vec::new());
        let mut rest = &lines[..];
        while let Some(&first) = rest.first() {
            let function = outline.function_around(first);
            let (inside, later) = rest.split_at(rest.partition_point(|line| function.contains(line)));
            let statements = outline.statements(function)?;
            for &line in inside {
                candidates.extend(outline.candidates(&statements, line)?);
            }
            rest = later;
        }
        match position {
            _ if !candidates.is_empty() => Ok(candidates),
            &Position::Line(line) => {
                let rows = outline.rows(0..=u32::MAX)?;
                let nearest = nearest(rows.iter().map(|row| row.0), line, |line| format!("{name}:{line}"));
                Err(Error::NoCodeAtLine { place: format!("{name}:{line}"), nearest })
            }
            _ => Err(Error::NoPatternMatch(file.path)),
        }
    }

    /// Those of `lines` whose whole text matches, white space aside.
    fn matching_lines(&self, file: &File, pattern: &Glob, lines: RangeInclusive<u32>) -> Result<Vec<u32>> {
        let text = self.source_lines(file).ok_or_else(|| Error::NoSource(file.full_path()))?;
        let matches = |text: &String| pattern.matches(&text.split_whitespace().collect::<String>());
        Ok((1..)
            .zip(&text)
            .filter(|(line, text)| lines.contains(line) && matches(text))
            .map(|(line, _)| line)
            .collect())
    }
}
