//! Comparing what a subject comes to on each build with what it comes to on its reference.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::finding::{Detail, Finding, Status, Verdict};
use super::observation::Observation;

/// What tells one fact from another, leaving aside counts, which differ between any two builds.
type Key<'a> = (&'static str, Option<&'a str>, Option<&'a str>, Option<&'static str>);

fn key(detail: &Detail) -> Key<'_> {
    // Why a value is lost changes with every choice of the compiler's.
    let reason = detail.reason().filter(|_| detail.expression().is_none());
    (detail.label(), detail.function(), detail.expression(), reason)
}

fn is_lost_everywhere(detail: &Detail) -> bool {
    matches!(detail, Detail::ArgumentLost { sites, of_sites, .. } if sites == of_sites)
}

/// Marks each finding of `seen` as a change, unless the `reference` has it too or has worse.
fn mark_new_findings(reference: &Observation, seen: &mut Observation) {
    let known = || reference.findings.iter().map(|finding| &finding.detail);
    let keys: HashSet<Key<'_>> = known().map(key).collect();
    let lost_everywhere: HashSet<Key<'_>> =
        known().filter(|detail| is_lost_everywhere(detail)).map(key).collect();
    for Finding { status, detail, .. } in &mut seen.findings {
        let is_known = match &*detail {
            Detail::PartlyInlined { function, .. }
                if keys.contains(&("inlined", Some(function), None, None)) =>
            {
                true
            }
            _ if is_lost_everywhere(detail) => lost_everywhere.contains(&key(detail)),
            _ => keys.contains(&key(detail)),
        };
        // A function that a glob has come to match takes nothing away.
        let was_probed = detail.function().is_none_or(|function| reference.functions.contains_key(function));
        if !is_known && was_probed {
            *status = Status::Changed.max(*status);
        }
    }
}

/// What `reference` has and `seen` lacks, or has in another form.
fn differences(reference: &Observation, seen: &Observation) -> Vec<Detail> {
    let mut details = Vec::new();
    if reference.module != seen.module && seen.sites > 0 {
        details.push(Detail::Moved { was: reference.module.clone(), now: seen.module.clone() });
    }
    let told: HashSet<_> =
        seen.findings.iter().map(|found| (found.detail.function(), found.detail.expression())).collect();
    for (name, values) in &reference.functions {
        let function = || name.to_string();
        let Some(later_values) = seen.functions.get(name) else {
            // A line or an address names no function, and can lie in another one now.
            if reference.functions.len() > 1 && !told.contains(&(Some(name), None)) {
                details.push(Detail::Gone {
                    function: function(),
                    likely: Vec::new(),
                    lacks_modules: false,
                    lacks_inlined: false,
                });
            }
            continue;
        };
        for (text, was) in values {
            let expression = text.to_string();
            let is_told =
                || [Some(name.as_str()), None].iter().any(|&owner| told.contains(&(owner, Some(text))));
            details.extend(match later_values.get(text) {
                Some(now) => was.change_to(now).map(|(was, now)| Detail::TypeChanged {
                    function: function(),
                    expression,
                    was,
                    now,
                }),
                None if is_told() || later_values.is_empty() && told.contains(&(Some(name), None)) => None,
                None => Some(Detail::ArgumentLost {
                    function: function(),
                    expression,
                    sites: 0,
                    of_sites: 0,
                    reason: None,
                }),
            });
        }
    }
    details
}

/// The verdicts of one subject, from its observations on all the builds.
pub(super) fn verdicts(mut row: Vec<Observation>) -> Vec<Verdict> {
    let works = |seen: &Observation| !matches!(seen.status(), Status::Fails | Status::Skipped);
    let first = row.iter().position(works).unwrap_or(row.len());
    if let Some((reference, later)) = row[first..].split_first_mut() {
        for seen in later.iter_mut().filter(|seen| !seen.is_skipped && seen.has_function) {
            mark_new_findings(reference, seen);
            let changes = differences(reference, seen).into_iter();
            seen.findings.extend(changes.map(|detail| Finding::new(Status::Changed, detail)));
        }
    }
    let verdict = |mut seen: Observation| {
        seen.findings.sort_by_key(|finding| Reverse(finding.status));
        Verdict { status: seen.status(), findings: seen.findings, sites: seen.sites, module: seen.module }
    };
    row.into_iter().map(verdict).collect()
}
