//! When what is left out fails the whole spec, and what the error then says.

use std::collections::BTreeMap;

use super::fetches::Omission;
use super::probe::KeptSite;
use crate::error::{Error, Result};
use crate::reason::{SiteReason, Unavailable};
use crate::site::{Site, Skipped};
use crate::sites::{Finder, call_sites};
use crate::spec::{Expression, PlaceSpec, Position, Spec};
use crate::target::Target;
use crate::values::availability_hint;

/// The error for a spec whose every site is `skipped`. It counts the reasons, and leaves out those that lose
/// no calls unless there are no others.
pub(crate) fn no_site_left(spec: &Spec, skipped: Vec<Skipped>) -> Error {
    let mut counts = BTreeMap::<String, usize>::new();
    let any_matters = skipped.iter().any(|site| site.reason.loses_calls());
    let matter = skipped.iter().filter(|site| site.reason.loses_calls() == any_matters);
    matter.for_each(|site| {
        *counts.entry(format!("{} [{}]", site.reason, site.reason.label())).or_default() += 1
    });
    let is_single = counts.values().sum::<usize>() == 1;
    let reasons = counts
        .into_iter()
        .map(|(reason, count)| if is_single { reason } else { format!("{reason} ({count} of its sites)") });
    let mut reasons: Vec<String> = reasons.collect();
    let nearest = skipped.iter().map(|skipped| &skipped.site).find(|site| site.nearest_exact_line.is_some());
    if let Some(other) = nearest.and_then(|site| nearest_line_text(site, spec)) {
        reasons.push(format!("the nearest line that counts right is {other}"));
    }
    Error::NoSiteLeft { place: spec.place_text().into(), reasons: reasons.join("; "), skipped }
}

/// Adds to the `error` of a function whose entry is refused that its calls take a probe, if any does.
pub(super) fn offer_calls(finder: Finder<'_>, spec: &Spec, mut error: Error) -> Error {
    if let (PlaceSpec::Function(function, Position::Entry), Error::NoSiteLeft { place, reasons, skipped }) =
        (&spec.place, &mut error)
        && skipped.iter().any(|site| matches!(site.reason, SiteReason::Refused(_)) && !site.site.is_inlined())
        && let Ok(calls) = call_sites(finder, function, false)
        && calls.iter().any(|call| call.obstacle.is_none())
    {
        *reasons += &format!("; {place}%call probes the instructions that call it");
    }
    error
}

/// The nearest exact line of `site`, written as `spec` writes its own.
fn nearest_line_text(site: &Site, spec: &Spec) -> Option<String> {
    let (nearest, (_, own)) = site.nearest_exact_line.zip(site.line)?;
    Some(match &spec.place {
        PlaceSpec::Function(function, Position::Line(relative)) => {
            format!("{}:{}", function.text, (relative + nearest).checked_sub(own)?)
        }
        PlaceSpec::File(file, _) => format!("{file}:{nearest}"),
        _ => nearest.to_string(),
    })
}

/// The positions of the arguments that `spec` names, and that all of `sites` lack.
pub(crate) fn missing_everywhere<S: KeptSite>(spec: &Spec, sites: &[S]) -> impl Iterator<Item = usize> {
    (0..spec.arguments.len()).filter(move |&position| {
        let lacks_it = |site: &S| site.omitted().iter().any(|omission| omission.position == Some(position));
        !matches!(spec.arguments[position].expression, Expression::Parameters | Expression::Variables)
            && sites.iter().all(lacks_it)
    })
}

/// An argument that the spec names has to be somewhere. With `hints`, the error says what to try instead.
pub(super) fn check_arguments<S: KeptSite>(
    target: &Target<'_>,
    spec: &Spec,
    sites: &[S],
    hints: bool,
) -> Result<()> {
    for position in missing_everywhere(spec, sites) {
        let argument = &spec.arguments[position];
        let lack_of =
            |site: &'_ S| site.omitted().iter().position(|omission| omission.position == Some(position));
        // The site that came nearest to having it has the most to say.
        let lacks = sites.iter().filter_map(|site| Some((site, &site.omitted()[lack_of(site)?])));
        let rank = |(_, omission): &(&S, &Omission)| match omission.reason {
            Unavailable::NoDebugInfo | Unavailable::NeedsDwarf(_) | Unavailable::NoSuchVariable { .. } => 2,
            Unavailable::OptimizedOut => 1,
            _ => 0,
        };
        let Some((probed, omission)) = lacks.min_by_key(rank) else { continue };
        return Err(Error::Argument {
            expression: argument.text.clone(),
            scope: if rank(&(probed, omission)) == 2 { "in this function" } else { "at this address" },
            reason: omission.reason.clone(),
            hint: if hints {
                availability_hint(target, probed.site(), &omission.reason)?
            } else {
                String::new()
            },
            span: omission.span.clone().unwrap_or(argument.span.clone()),
        });
    }
    Ok(())
}
