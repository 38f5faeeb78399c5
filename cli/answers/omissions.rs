//! Telling the user what was left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::Result;
use probedex_query::{KeptSite, Site, SiteReason, Skipped, Target, availability_hint, frames_of};

use super::answer::{Answer, definitions};
use crate::errors::query_advice;
use crate::output::terminal::{self, counted, printable};

/// Up to this many omissions are each given in full, even without `-v`.
const FEW: usize = 5;

/// `vfs_read+0`, or `kmalloc inlined at vfs_read+40`.
fn describe(target: &Target<'_>, site: &Site) -> Result<String> {
    let place = target.label(site.address())?;
    Ok(site
        .function()
        .filter(|_| site.is_inlined())
        .map_or(place.clone(), |function| format!("{function} inlined at {place}")))
}

/// The same for a site that is left out, with its line if the reason is about that.
fn describe_skipped(target: &Target<'_>, Skipped { site, reason, .. }: &Skipped) -> Result<String> {
    use SiteReason::{InexactLine, NoInstruction, SharedAddress, UnseenExecutions};
    if let Some(function) = site.function().filter(|_| reason.is_of_unseen_calls()) {
        return Ok(format!("other calls of {function}"));
    }
    let place = describe(target, site)?;
    if !matches!(reason, InexactLine | NoInstruction | SharedAddress | UnseenExecutions) {
        return Ok(place);
    }
    Ok(match frames_of(target, site)?.into_iter().next().and_then(|own| own.file.zip(own.line)) {
        Some((file, line)) if *reason == NoInstruction => format!("{file}:{line}"),
        Some((file, line)) => format!("{file}:{line} at {place}"),
        None => place,
    })
}

/// Counts the reasons in `labels`, the commonest first, as `left out 3 sites: 2 REASON, 1 REASON`.
fn tally<'l>(labels: impl Iterator<Item = &'l str>, noun: &str) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    labels.for_each(|label| *counts.entry(label).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let parts: Vec<String> = counts.iter().map(|(label, count)| format!("{count} {label}")).collect();
    let total: usize = counts.iter().map(|count| count.1).sum();
    (total > 0).then(|| format!("left out {}: {}", counted(total, noun), parts.join(", ")))
}

/// Summarises sites that a listing leaves out.
pub fn summarise_sites(skipped: &[Skipped]) {
    let lost = skipped.iter().filter(|site| site.reason.loses_calls());
    if let Some(line) = tally(lost.map(|site| site.reason.label()), "site") {
        terminal::say(line);
    }
}

/// Prints the omissions of `answers`, and returns whether there are any.
pub fn report(answers: &[Answer<'_, impl KeptSite>]) -> Result<bool> {
    // A spec with no site at all has had its own warning.
    let answered =
        || answers.iter().filter(|answer| terminal::is_verbose() || !answer.probe.sites.is_empty());
    let sites =
        || answered().flat_map(|answer| &answer.probe.skipped).filter(|site| site.reason.loses_calls());
    let arguments = || answered().flat_map(|answer| &answer.probe.sites).flat_map(KeptSite::omitted);
    let count = sites().count() + arguments().count();
    let are_few = count <= FEW;
    if !terminal::is_quiet() && (terminal::is_verbose() || are_few) {
        let mut text = String::new();
        for answer in answered() {
            describe_each(&mut text, answer, are_few)?;
        }
        terminal::write_styled(&text);
    }
    if !are_few {
        let site_tally = tally(sites().map(|site| site.reason.label()), "site");
        let argument_tally = tally(arguments().map(|omission| omission.reason.label()), "argument");
        [site_tally, argument_tally].into_iter().flatten().for_each(terminal::say);
        if !terminal::is_verbose() {
            terminal::say("-v or --json gives each");
        }
    }
    Ok(count > 0 || answers.iter().any(|answer| answer.probe.sites.is_empty()))
}

/// Adds a line to `text` for each site and argument that is left out. A hint says where an argument can be
/// had instead, which is slow to work out.
fn describe_each(
    text: &mut String,
    Answer { target, probe, .. }: &Answer<'_, impl KeptSite>,
    with_hints: bool,
) -> Result<()> {
    for site in probe.skipped.iter().filter(|site| terminal::is_verbose() || site.reason.loses_calls()) {
        let (place, reason) = (describe_skipped(target, site)?, &site.reason);
        writeln!(text, "{}", printable(&format!("left out {place}: {reason} [{}]", reason.label())))?;
    }
    for probed in &probe.sites {
        for omission in probed.omitted() {
            let (place, reason) = (describe(target, probed.site())?, &omission.reason);
            let hint =
                if with_hints { availability_hint(target, probed.site(), reason)? } else { String::new() };
            let line = format!(
                "left out {} at {place}: {reason}{}{hint} [{}]",
                omission.expression,
                query_advice::for_reason(reason),
                reason.label()
            );
            writeln!(text, "{}", printable(&line))?;
        }
    }
    Ok(())
}

/// The error of a run that has `--strict` and leaves something out.
pub fn refused_by_strict() -> anyhow::Error {
    anyhow::anyhow!("something is left out, and --strict allows nothing to be")
}

/// Says that the text of the source `file` cannot be shown.
pub fn report_missing_source(file: &str) {
    terminal::warn(format_args!(
        "cannot find {file}, so only line numbers are shown; name its tree with -s DIR"
    ));
}

/// Says how many fields `--fill` has made up.
pub fn report_fillers(answers: &[Answer<'_>]) {
    let arguments = definitions(answers).flat_map(|definition| &definition.arguments);
    let fillers = arguments.filter(|argument| argument.is_filler).count();
    if fillers > 0 {
        let fields = counted(fillers, "field");
        terminal::say(format_args!(
            "filled {fields} with a placeholder: 0xdeadbeef… for a number, and \"(missing)\" or in a program (fault) for a string"
        ));
    }
}

/// Says at which hits the fields of enum variants and the elements of slices exist.
pub fn report_conditions(answers: &[Answer<'_>]) {
    let mut conditions = BTreeSet::new();
    for definition in definitions(answers) {
        let arguments = definition.arguments.iter();
        conditions
            .extend(arguments.filter_map(|own| Some((&definition.event, &own.name, own.valid_if.as_ref()?))));
    }
    let shown = if terminal::is_verbose() { conditions.len() } else { FEW };
    for (event, name, filter) in conditions.iter().take(shown) {
        terminal::warn(format_args!(
            "in {event}, {name} holds garbage unless {filter}; `probedex trace` checks that for you"
        ));
    }
    if conditions.len() > shown {
        terminal::say(format_args!(
            "{} more are like that; -v or --json gives each",
            conditions.len() - shown
        ));
    }
}
