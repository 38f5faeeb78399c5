//! The results of `probedex check`: a matrix with the details under it, or JSON.

use std::io::Write;

use anyhow::Result;
use probedex_query::{Detail, Finding, Status, Subject, Verdict, shortlist};
use serde_json::{Value, json};
use tabwriter::TabWriter;

use crate::args::action::NamedScript;
use crate::errors::{FileLine, query_advice};
use crate::output;
use crate::output::terminal::{self, printable};

/// Without `-v`, a subject shows this many details, and a detail this many places to attach to.
const DETAILS_SHOWN: usize = 12;
const PLACES_SHOWN: usize = 4;

/// One index.
pub struct Column {
    /// As the command line names it.
    pub name: String,
    pub release: Option<String>,
}

/// One spec or attach point.
pub struct Row<'a> {
    pub subject: Subject<'a>,
    pub origin: Option<FileLine>,
    /// One for each column.
    pub verdicts: Vec<Verdict>,
}

pub struct Matrix<'a> {
    pub columns: Vec<Column>,
    pub rows: Vec<Row<'a>>,
}

fn subject_text(subject: Subject<'_>) -> String {
    match subject {
        Subject::Spec(spec) => spec.text().trim().into(),
        Subject::AttachPoint(point) => point.to_string(),
    }
}

/// `ok`, or the status with its main cause, as in `fails: gone`.
fn cell(verdict: &Verdict) -> String {
    match verdict.findings.first().filter(|_| verdict.status > Status::Ok) {
        Some(worst) => format!("{}: {}", verdict.status.label(), worst.detail.label()),
        None => verdict.status.label().into(),
    }
}

fn detail_text(detail: &Detail) -> String {
    match detail {
        Detail::Unanswered(error) => query_advice::message(&**error),
        _ => None,
    }
    .unwrap_or_else(|| detail.to_string())
}

/// What a script can do about `finding`.
fn advice(Finding { attach_to, status, .. }: &Finding) -> String {
    if attach_to.points.is_empty() {
        return String::new();
    }
    let points = shortlist(&attach_to.points, if terminal::is_verbose() { usize::MAX } else { PLACES_SHOWN });
    let mut text = format!("; {}attach to {points}", if *status == Status::Fails { "" } else { "also " });
    if attach_to.is_partial {
        text += ", which will still miss some calls";
    }
    text
}

impl Matrix<'_> {
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut table = TabWriter::new(&mut *out).padding(2);
        let mut write_line = |first: &str, cells: Vec<String>| {
            let cells: Vec<_> = cells.iter().map(|cell| printable(cell)).collect();
            writeln!(table, "{}\t{}", printable(first), cells.join("\t"))
        };
        write_line("spec", self.columns.iter().map(|column| column.name.clone()).collect())?;
        for row in &self.rows {
            write_line(&subject_text(row.subject), row.verdicts.iter().map(cell).collect())?;
        }
        table.flush()?;
        self.rows.iter().try_for_each(|row| self.write_details(out, row))?;
        let findings = self.rows.iter().flat_map(|row| &row.verdicts).flat_map(|verdict| &verdict.findings);
        let is_inlined = |finding: &&Finding| {
            matches!(finding.detail, Detail::Inlined { .. } | Detail::PartlyInlined { .. })
        };
        if findings
            .filter(is_inlined)
            .any(|finding| finding.status > Status::Ok && !finding.attach_to.points.is_empty())
        {
            writeln!(
                out,
                "\nAn inlined copy keeps its arguments anywhere; probedex probe -D 'FUNC $params' --format bpftrace finds them."
            )?;
        }
        Ok(())
    }

    /// Writes each detail of `row` once, after the names of all the indexes that have it.
    fn write_details(&self, out: &mut dyn Write, row: &Row<'_>) -> Result<()> {
        let limit = if terminal::is_verbose() { usize::MAX } else { DETAILS_SHOWN };
        let (mut details, mut hidden) = (Vec::<(Vec<&str>, String)>::new(), 0);
        for (column, verdict) in self.columns.iter().zip(&row.verdicts) {
            let shown = verdict
                .findings
                .iter()
                .filter(|finding| finding.status > Status::Ok || terminal::is_verbose());
            hidden += shown.clone().count().saturating_sub(limit);
            for finding in shown.take(limit) {
                let text = detail_text(&finding.detail) + &advice(finding);
                match details.iter_mut().find(|(_, known)| *known == text) {
                    Some((names, _)) => names.push(&column.name),
                    None => details.push((vec![&column.name], text)),
                }
            }
        }
        if details.is_empty() {
            return Ok(());
        }
        let origin = row.origin.as_ref().map(|FileLine { file, line }| format!(" ({file}, line {line})"));
        writeln!(out, "\n{}", printable(&(subject_text(row.subject) + &origin.unwrap_or_default())))?;
        for (mut names, text) in details {
            names.dedup();
            writeln!(out, "  {}", printable(&format!("{}: {text}", names.join(", "))))?;
        }
        if hidden > 0 {
            writeln!(out, "  and {hidden} more; -v or --json gives each")?;
        }
        Ok(())
    }

    pub fn write_json(&self, out: &mut dyn Write, scripts: &[NamedScript]) -> Result<()> {
        let index = |column: &Column| json!({ "index": column.name, "release": column.release });
        out.write_all(b"{\"indexes\":")?;
        output::json_part(out, &self.columns.iter().map(index).collect::<Vec<_>>())?;
        out.write_all(b",\"checks\":")?;
        output::json_array(out, &self.rows, |out, row| output::json_part(out, &self.row_as_json(row)))?;
        out.write_all(b",\"unchecked\":")?;
        let unread = scripts.iter().flat_map(|NamedScript { name, script }| {
            script
                .unread
                .iter()
                .map(move |unread| json!({ "file": name, "line": unread.line, "text": unread.text }))
        });
        output::json_part(out, &unread.collect::<Vec<_>>())?;
        Ok(out.write_all(b"}\n")?)
    }

    fn row_as_json(&self, row: &Row<'_>) -> Value {
        let result = |(column, verdict): (&Column, &Verdict)| {
            json!({
                "index": column.name,
                "status": verdict.status.label(),
                "sites": verdict.sites,
                "module": verdict.module,
                "details": verdict.findings.iter().map(finding_as_json).collect::<Vec<_>>(),
            })
        };
        json!({
            "spec": subject_text(row.subject),
            "file": row.origin.as_ref().map(|origin| &origin.file),
            "line": row.origin.as_ref().map(|origin| origin.line),
            "results": self.columns.iter().zip(&row.verdicts).map(result).collect::<Vec<_>>(),
        })
    }
}

fn finding_as_json(Finding { status, detail, attach_to, .. }: &Finding) -> Value {
    let (was, now) = match detail {
        Detail::TypeChanged { was, now, .. } => (Some(was), Some(now)),
        _ => (None, None),
    };
    json!({
        "kind": detail.label(),
        "status": status.label(),
        "detail": detail_text(detail),
        "function": detail.function(),
        "expression": detail.expression(),
        "reason": detail.reason(),
        "was": was,
        "now": now,
        "likely": detail.likely(),
        "attach_to": attach_to.points,
        "still_misses": attach_to.is_partial,
    })
}
