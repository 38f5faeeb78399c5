//! `probedex check`.

use anyhow::{Result, bail};
use probedex_query::{Build, DebugPackage, ImageKind, Index, Status, Subject, Target, check};

use crate::args::InputOptions;
use crate::args::action::{Check, NamedScript};
use crate::errors::{FileLine, Usage, is_closed_pipe};
use crate::inputs::Inputs;
use crate::output::{self, overwrite, terminal};
use crate::render::checks::{Column, Matrix, Row};

pub fn run(action: &Check) -> Result<()> {
    let (columns, mut builds): (Vec<Column>, Vec<Build>) = open_builds(action)?.into_iter().unzip();
    let (mut subjects, mut origins) = (Vec::new(), Vec::new());
    for (text, spec) in &action.specs {
        subjects.push(Subject::Spec(spec));
        origins.push(text.origin.clone());
    }
    for NamedScript { name, script } in &action.scripts {
        subjects.extend(script.points.iter().map(Subject::AttachPoint));
        origins.extend(
            script.points.iter().map(|point| Some(FileLine { file: name.clone(), line: point.line })),
        );
        for unread in &script.unread {
            let (line, text) = (unread.line, &unread.text);
            terminal::warn(format_args!(
                "{name}, line {line}: not checked, since {text} is known only when it runs"
            ));
        }
        if script.points.is_empty() && script.unread.is_empty() {
            terminal::warn(format_args!("{name} has no kprobe, kretprobe or fentry attach point"));
        }
    }
    let verdicts = check(&subjects, &mut builds, &action.options)?;
    let row = |((subject, origin), verdicts)| Row { subject, origin, verdicts };
    let matrix = Matrix { columns, rows: subjects.into_iter().zip(origins).zip(verdicts).map(row).collect() };

    let written = output::deliver(action.destination.file.as_deref(), |out| {
        if action.destination.json { matrix.write_json(out, &action.scripts) } else { matrix.write(out) }
    });
    match (written, conclusion(&matrix.rows, action.strict)) {
        // A reader such as `head` that has had enough must not turn a failed check into a success.
        (Err(error), Err(failure)) if is_closed_pipe(&error) => Err(failure),
        (written, concluded) => written.and(concluded),
    }
}

fn open_builds(action: &Check) -> Result<Vec<(Column, Build)>> {
    let options = InputOptions::default();
    let (inputs, mut indexes) = (Inputs::new(&options), Vec::new());
    for path in &action.indexes {
        indexes.push((path.display().to_string(), inputs.open_any(path)?));
    }
    if indexes.is_empty() {
        indexes.push(("running".into(), inputs.open_kernel()?));
    }
    let build = |(position, (name, index)): (usize, (String, Index))| {
        if !action.scripts.is_empty() && index.image().kind == ImageKind::Program {
            bail!(Usage(format!("{name} is a program, and the attach points of --script are a kernel's")));
        }
        if index.object(Default::default())?.is_from_running_kernel() {
            let package = DebugPackage::of(index.image());
            terminal::warn(format_args!(
                "{name} has no DWARF, so calls that were inlined are not checked; {package}"
            ));
        }
        let column = Column { name, release: index.image().release.clone() };
        let mut build = Build::new(index);
        build.module = action.module.clone();
        build.sources = action.source_trees.get(position).or(action.source_trees.first()).cloned();
        let target = Target::new(&build.index)?;
        overwrite::check_sources(&match &build.sources {
            Some(tree) => target.with_sources(tree.clone()),
            None => target,
        })?;
        Ok((column, build))
    };
    indexes.into_iter().enumerate().map(build).collect()
}

/// Fails if any row does. A spec reports what it misses whenever it is used, so only a script's misses are news.
fn conclusion(rows: &[Row<'_>], strict: bool) -> Result<()> {
    let worst = |row: &Row<'_>| row.verdicts.iter().map(|verdict| verdict.status).max();
    let is_news = |row: &&Row<'_>| {
        worst(row) == Some(Status::Changed)
            || worst(row) == Some(Status::Misses) && matches!(row.subject, Subject::AttachPoint(_))
    };
    let total = terminal::counted(rows.len(), "check");
    match (
        rows.iter().filter(|row| worst(row) == Some(Status::Fails)).count(),
        rows.iter().filter(is_news).count(),
    ) {
        (failed @ 1.., _) => bail!("{failed} of {total} failed"),
        (_, changed @ 1..) if strict => {
            bail!("{changed} of {total} found a change or missed calls, and --strict allows none to")
        }
        _ => Ok(()),
    }
}
