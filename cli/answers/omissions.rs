//! Telling the user what was left out.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use probedex_query::{SiteReason, Skipped, Spot, Target};

use super::answers::Answer;
use crate::terminal::{self, counted, printable};

/// Up to this many omissions are each given in full, even without `-v`.
const FEW: usize = 5;

/// `vfs_read+0`, or `kmalloc inlined at vfs_read+40`.
fn describe(target: &Target<'_>, spot: &Spot) -> Result<String> {
    let place = target.label(spot.address())?;
    Ok(spot
        .function()
        .filter(|_| spot.is_inlined())
        .map_or(place.clone(), |function| format!("{function} inlined at {place}")))
}

/// The same for a site that is left out, with its line if the reason is about that.
fn describe_skipped(target: &Target<'_>, site: &Skipped) -> Result<String> {
    use SiteReason::{NoInstruction, SharedAddress, UnseenExecutions};
    let place = describe(target, &site.spot)?;
    if !matches!(site.reason, NoInstruction | SharedAddress | UnseenExecutions) {
        return Ok(place);
    }
    Ok(match site.spot.frames(target)?.into_iter().next().and_then(|own| own.file.zip(own.line)) {
        Some((file, line)) if site.reason == NoInstruction => format!("{file}:{line}"),
        Some((file, line)) => format!("{file}:{line} at {place}"),
        None => place,
    })
}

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
pub fn report_sites(skipped: &[Skipped]) {
    tally(skipped.iter().filter(|site| site.reason.loses_calls()).map(|site| site.reason.label()), "site")
        .into_iter()
        .for_each(terminal::say);
}

/// Prints the omissions of `answers`, and returns whether there are any.
pub fn report(answers: &[Answer<'_>]) -> Result<bool> {
    // A spec with no site at all has had its own warning.
    let answered =
        || answers.iter().filter(|answer| terminal::is_verbose() || !answer.probe.sites.is_empty());
    let sites =
        || answered().flat_map(|answer| &answer.probe.skipped).filter(|site| site.reason.loses_calls());
    let arguments = || answered().flat_map(|answer| &answer.probe.sites).flat_map(|site| &site.omitted);
    let count = sites().count() + arguments().count();
    if !terminal::is_quiet() && (terminal::is_verbose() || count <= FEW) {
        let mut text = String::new();
        for Answer { target, probe, .. } in answered() {
            for site in
                probe.skipped.iter().filter(|site| terminal::is_verbose() || site.reason.loses_calls())
            {
                let line = format!(
                    "left out {}: {} [{}]",
                    describe_skipped(target, site)?,
                    site.reason,
                    site.reason.label()
                );
                writeln!(text, "{}", printable(&line))?;
            }
            for (site, omission) in
                probe.sites.iter().flat_map(|site| site.omitted.iter().map(move |omission| (site, omission)))
            {
                let (place, reason) = (describe(target, &site.spot)?, &omission.reason);
                let hint =
                    if count <= FEW { target.availability_hint(&site.spot, reason)? } else { String::new() };
                writeln!(
                    text,
                    "{}",
                    printable(&format!(
                        "left out {} at {place}: {reason}{hint} [{}]",
                        omission.expression,
                        reason.label()
                    ))
                )?;
            }
        }
        terminal::write_styled(&text);
    }
    if count > FEW {
        let lines = [
            tally(sites().map(|site| site.reason.label()), "site"),
            tally(arguments().map(|omission| omission.reason.label()), "argument"),
        ];
        lines
            .into_iter()
            .flatten()
            .chain((!terminal::is_verbose()).then(|| "-v or --json gives each".into()))
            .for_each(terminal::say);
    }
    let all_arguments =
        answers.iter().flat_map(|answer| &answer.probe.sites).flat_map(|site| &site.definition.arguments);
    if let fillers @ 1.. = all_arguments.filter(|argument| argument.is_filler).count() {
        terminal::say(format_args!(
            "filled {} with a placeholder: 0xdeadbeef… for a number, and \"(missing)\" or in a program (fault) for a string",
            counted(fillers, "field")
        ));
    }
    Ok(count > 0 || answers.iter().any(|answer| answer.probe.sites.is_empty()))
}
