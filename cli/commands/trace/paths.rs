//! `probedex trace --path`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use probedex_query::{Options, PathLine, PathProbes, PathQuestion, Target, resolve_path};
use probedex_trace::{Event, Follower};

use super::consumer::Consumer;
use crate::answers::omissions;
use crate::args::SpecArg;
use crate::output::terminal::{self, counted};
use crate::render::trace::paths::{write_json, write_text};

/// Finds the probes, and says on stderr what the paths will lack. With `strict`, that fails the run.
pub fn resolve(
    target: &Target<'_>,
    SpecArg { text, spec, .. }: &SpecArg,
    question: &PathQuestion,
    options: &Options,
    strict: bool,
) -> Result<PathProbes> {
    let probes =
        resolve_path(target, question, options).map_err(|error| text.point_at(error, spec.place_text()))?;
    let mut reasons = BTreeMap::<String, usize>::new();
    for skipped in probes.probe.skipped.iter().filter(|skipped| skipped.reason.loses_calls()) {
        *reasons.entry(format!("{} [{}]", skipped.reason, skipped.reason.label())).or_default() += 1;
    }
    for (reason, &count) in &reasons {
        terminal::say(format_args!("left out the calls at {}: {reason}", counted(count, "site")));
    }
    if !probes.inexact_lines.is_empty() {
        let mut lines: Vec<&PathLine> =
            probes.inexact_lines.iter().map(|&line| &probes.lines[line]).collect();
        lines.sort_by_key(|line| (&line.file, line.line));
        let which = if terminal::is_verbose() {
            format!(": {}", line_list(&lines))
        } else {
            "; -v lists them".into()
        };
        let count = counted(lines.len(), "line");
        terminal::say(format_args!(
            "a path can lack {count} that the optimiser has merged with others{which}"
        ));
    }
    if strict && !(reasons.is_empty() && probes.inexact_lines.is_empty()) {
        return Err(omissions::refused_by_strict());
    }
    for error in probes.unread_sources.iter().filter_map(|source| source.error.as_ref()) {
        terminal::warn(format_args!("{error}; only its line numbers are shown"));
    }
    if let Some(missing) = probes.unread_sources.iter().find(|source| source.error.is_none()) {
        omissions::report_missing_source(&missing.file);
    }
    Ok(probes)
}

/// `a.c:3, 7, b.h:2`
fn line_list(lines: &[&PathLine]) -> String {
    let of_file = |lines: &[&PathLine]| {
        let numbers: Vec<String> = lines.iter().map(|line| line.line.to_string()).collect();
        format!("{}:{}", lines[0].file, numbers.join(", "))
    };
    lines.chunk_by(|a, b| a.file == b.file).map(of_file).collect::<Vec<_>>().join(", ")
}

/// Prints each call as it ends.
pub struct Paths<'a> {
    follower: Follower<'a>,
    lines: &'a [PathLine],
    is_json: bool,
    /// How many more calls `--max-events` allows.
    calls_left: u64,
    incomplete: u64,
}

impl<'a> Paths<'a> {
    pub fn new(follower: Follower<'a>, lines: &'a [PathLine], is_json: bool, most: Option<u64>) -> Self {
        Self { follower, lines, is_json, calls_left: most.unwrap_or(u64::MAX), incomplete: 0 }
    }

    fn print_finished(&mut self, out: &mut dyn Write) -> Result<()> {
        let write = if self.is_json { write_json } else { write_text };
        for call in self.follower.take_finished().take(self.calls_left.try_into().unwrap_or(usize::MAX)) {
            write(out, &call, self.lines)?;
            self.calls_left -= 1;
            self.incomplete += u64::from(!call.is_complete);
        }
        Ok(())
    }
}

impl Consumer for Paths<'_> {
    fn event(&mut self, event: &Event, out: &mut dyn Write) -> Result<bool> {
        self.follower.add(event);
        self.print_finished(out)?;
        Ok(self.calls_left == 0)
    }

    fn gap(&mut self, until: u64) {
        self.follower.note_gap(until);
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> Result<()> {
        if self.calls_left > 0 {
            self.follower.end_all();
            self.print_finished(out)?;
        }
        out.flush()?;
        if self.incomplete > 0 {
            terminal::say(format_args!("saw only the start of {}", counted(self.incomplete, "call")));
        }
        if self.follower.undecided() > 0 {
            let calls = counted(self.follower.undecided(), "call");
            terminal::warn(format_args!(
                "left out {calls} whose return was not seen, or whose condition could not be read"
            ));
        }
        Ok(())
    }
}
