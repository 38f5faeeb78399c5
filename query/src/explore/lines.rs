//! `-L`: source lines, with those that take a probe marked.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use foldhash::HashSet;

use crate::backend::tracefs::TracefsRules;
use crate::error::{Error, Result};
use crate::languages::go::names::means_function;
use crate::options::Options;
use crate::reason::SiteReason;
use crate::sites::{
    Finder, LINES, Outline, Passage, ProbeRules, SourceFunction, entry_sites, needs_dwarf, passages_on,
    source_functions, with_suggestions,
};
use crate::spec::{FunctionSpec, LineRange, RangeSubject};
use crate::target::{Target, source_file, source_lines, source_path};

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

/// The lines of a range that take a probe.
#[derive(Default)]
struct Probeable {
    lines: HashSet<u32>,
    /// Why the first site that takes none does not.
    obstacle: Option<SiteReason>,
}

impl Probeable {
    fn add(&mut self, passage: &Passage<'_>, wanted: &RangeInclusive<u32>) -> Result<()> {
        for line in passage.lines()?.into_iter().filter(|line| wanted.contains(line)) {
            match passage.takes_probe(line)? {
                Ok(()) => drop(self.lines.insert(line)),
                Err(reason) => self.obstacle = self.obstacle.or(reason),
            }
        }
        Ok(())
    }
}

/// The lines of `range`.
pub fn list_lines(target: &Target<'_>, range: &LineRange, options: &Options) -> Result<Listing> {
    needs_dwarf(target, LINES).map_or(Ok(()), Err)?;
    let (span, explain) =
        (range.span, |error| if options.suggestions { with_suggestions(target, error) } else { error });
    let rules = TracefsRules::new(target, options);
    let finder = Finder::new(target, &rules);
    let mut probeable = Probeable::default();
    let subject = match &range.subject {
        RangeSubject::File(name, Some(function)) if means_function(target, name)? => {
            &RangeSubject::Function(function.clone())
        }
        subject => subject,
    };
    let (file, function, origin) = match subject {
        RangeSubject::File(name, _) => {
            let (outline, wanted) =
                (Outline::new(finder, source_file(target, name)?.id)?, span.lines_from(0));
            for found in passages_on(&outline, wanted.clone()) {
                probeable.add(&found?.1, &wanted)?;
            }
            (outline.file, None, 0)
        }
        RangeSubject::Function(spec) => {
            let function = only_source_function(finder, spec).map_err(explain)?;
            function.check_origin(target)?;
            let outline = Outline::new(finder, function.file)?;
            probeable.add(
                &Passage::of_function(&outline, &function.declarations)?,
                &span.lines_from(function.line),
            )?;
            // Line 0 is the entry, whichever line has the first statement.
            probeable.lines.remove(&function.line);
            let entries = rules.avoid_obstacles(entry_sites(finder, spec, true)?)?;
            if entries.iter().any(|entry| entry.obstacle.is_none()) {
                probeable.lines.insert(function.line);
            } else {
                probeable.obstacle = entries.iter().find_map(|entry| entry.obstacle).or(probeable.obstacle);
            }
            (function.file, Some(function.declarations[0].qualified_name().into_owned()), function.line)
        }
    };
    // A listing in which the kernel refuses every line would not show why.
    if let Some(reason @ (SiteReason::Refused(_) | SiteReason::OldIndex)) = probeable.obstacle
        && probeable.lines.is_empty()
    {
        let place = function.map_or_else(|| target.file(file).map(|file| file.path.clone()), Ok)?;
        return Err(Error::EveryLineRefused { place, reason });
    }
    let probeable = probeable.lines;
    let file = target.file(file)?;
    let first = origin.saturating_add(span.first).max(1);
    let open_end = probeable.iter().max().map_or(first, |&last| last.saturating_add(TRAILING_LINES));
    let wanted = first..=span.last.map_or(open_end, |last| origin.saturating_add(last));
    let mut lines: Vec<ListingLine> = match source_lines(target, &file)? {
        Some(text) => {
            let line =
                |(line, text)| ListingLine { line, probeable: probeable.contains(&line), text: Some(text) };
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
        source: source_path(target, &file),
        origin,
        first: span.first,
        lines,
    })
}

fn only_source_function(finder: Finder<'_>, spec: &FunctionSpec) -> Result<SourceFunction> {
    let target = finder.target;
    <[SourceFunction; 1]>::try_from(source_functions(finder, spec)?).map(|[only]| only).or_else(|functions| {
        let choice = |function: &SourceFunction| {
            let (name, file) = (function.declarations[0].qualified_name(), target.file(function.file)?);
            Ok(format!("{name}@{} (line {})", file.path, function.line))
        };
        let choices = functions.iter().map(choice).collect::<Result<_>>()?;
        Err(Error::AmbiguousFunction { name: spec.text.clone(), choices })
    })
}
