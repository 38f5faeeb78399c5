//! `-L`: source lines, with those that take a probe marked.

use std::path::PathBuf;

use foldhash::HashSet;

use crate::error::{Error, Result};
use crate::sites::statements::{Outline, Statement};
use crate::spec::RangeSubject;
use crate::{LineRange, Options, Target};

/// The lines shown after the last that takes a probe, in a range that names no end.
const TRAILING_LINES: u32 = 3;

/// A stretch of one source file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The function, if the range named one.
    pub function: Option<String>,
    /// The file, as the index has it.
    pub file: String,
    /// Where its text was found.
    pub source: Option<PathBuf>,
    /// The line that the range counts as 0: that of the function's name, or 0 in a file.
    pub origin: u32,
    /// The first line of the range, counted from `origin`.
    pub first: u32,
    /// Every line of the range or, without the text, only those that take a probe.
    pub lines: Vec<ListingLine>,
}

/// One source line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListingLine {
    /// Its number in the file.
    pub line: u32,
    /// Whether it takes a probe.
    pub probeable: bool,
    /// Its text.
    pub text: Option<String>,
}

impl Target<'_> {
    /// The lines of `range`.
    pub fn lines(&self, range: &LineRange, options: &Options) -> Result<Listing> {
        let (file, function, origin, probeable) = match &range.subject {
            RangeSubject::File(name) => {
                let file = self.source_file(name)?.id;
                let (mut outline, mut probeable) = (Outline::new(self, file)?, HashSet::default());
                let (first, last) = (
                    *outline.function_around(range.first).start(),
                    range.last.map_or(u32::MAX, |last| *outline.function_around(last).end()),
                );
                let statements = outline.statements(first..=last)?;
                self.add_probeable(&outline, &statements, options, &mut probeable)?;
                (file, None, 0, probeable)
            }
            RangeSubject::Function(spec) => {
                let functions = self.source_functions(spec)?;
                let [function] = &functions[..] else {
                    let choice = |function: &crate::sites::lines::SourceFunction| {
                        Ok(format!(
                            "{}@{} (line {})",
                            function.declarations[0].qualified_name(),
                            self.file(function.file)?.path,
                            function.line
                        ))
                    };
                    let choices = functions.iter().take(12).map(choice).collect::<Result<_>>()?;
                    return Err(Error::AmbiguousFunction { name: spec.text.clone(), choices });
                };
                let (mut outline, mut probeable) = (Outline::new(self, function.file)?, HashSet::default());
                let statements = function.statements(&mut outline)?;
                self.add_probeable(&outline, &statements, options, &mut probeable)?;
                // Line 0 is the entry, whichever line has the first statement.
                probeable.remove(&function.line);
                probeable.extend(self.has_probeable_entry(spec, options)?.then_some(function.line));
                (
                    function.file,
                    Some(function.declarations[0].qualified_name().into()),
                    function.line,
                    probeable,
                )
            }
        };
        let file = self.file(file)?;
        let first = origin.saturating_add(range.first).max(1);
        let open_end = probeable.iter().max().map_or(first, |&last| last.saturating_add(TRAILING_LINES));
        let wanted = first..=range.last.map_or(open_end, |last| origin.saturating_add(last));
        let mut lines: Vec<ListingLine> = match self.source_lines(&file) {
            Some(text) => {
                let line = |(line, text)| ListingLine {
                    line,
                    probeable: probeable.contains(&line),
                    text: Some(text),
                };
                (1..).zip(text).filter(|(line, _)| wanted.contains(line)).map(line).collect()
            }
            None => probeable
                .into_iter()
                .filter(|line| wanted.contains(line))
                .map(|line| ListingLine { line, probeable: true, text: None })
                .collect(),
        };
        lines.sort_by_key(|line| line.line);
        if lines.is_empty() {
            let place = format!("{} from line {first} to line {}", file.path, wanted.end().max(&first));
            return Err(Error::NoProbeableLine(place));
        }
        Ok(Listing {
            function,
            file: file.path.clone(),
            source: self.source_path(&file),
            origin,
            first: range.first,
            lines,
        })
    }

    fn has_probeable_entry(&self, spec: &crate::spec::FunctionSpec, options: &Options) -> Result<bool> {
        self.any_probeable(self.entries(spec, true)?, options)
    }

    fn any_probeable(&self, candidates: Vec<crate::sites::Candidate>, options: &Options) -> Result<bool> {
        let is_clear = |candidate: &crate::sites::Candidate| candidate.obstacle.is_none();
        Ok(candidates.iter().any(is_clear) || self.clear_obstacles(candidates, options)?.iter().any(is_clear))
    }

    /// `statements` are those of whole functions, in the order of lines.
    fn add_probeable(
        &self,
        outline: &Outline<'_>,
        statements: &[Statement],
        options: &Options,
        probeable: &mut HashSet<u32>,
    ) -> Result<()> {
        for on_line in statements.chunk_by(|a, b| a.line == b.line) {
            let (line, function) = (on_line[0].line, outline.function_around(on_line[0].line));
            let around = &statements[statements.partition_point(|other| other.line < *function.start())..];
            let around = &around[..around.partition_point(|other| other.line <= *function.end())];
            // One copy of the function is nearly always enough to show it.
            let first_copy: Vec<Statement> =
                around.iter().filter(|other| other.owner() == on_line[0].owner()).cloned().collect();
            if self.any_probeable(outline.candidates(&first_copy, line)?, options)?
                || self.any_probeable(outline.candidates(around, line)?, options)?
            {
                probeable.insert(line);
            }
        }
        Ok(())
    }
}
