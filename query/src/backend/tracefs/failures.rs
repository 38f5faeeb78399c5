//! When what is left out fails the whole spec, and what the error then says.

use std::collections::BTreeMap;

use super::{Probe, Site, Skipped, Spot};
use crate::arguments::{Here, Omission};
use crate::error::{Error, Result};
use crate::reason::Suggestions;
use crate::spec::{Expression, PlaceSpec, Position};
use crate::{Spec, Target, Unavailable};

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
    if let Some(site) = skipped.iter().find(|site| site.spot.nearest_exact_line().is_some()) {
        reasons.extend(
            site.spot.in_place_of(spec).map(|other| format!("the nearest line that counts right is {other}")),
        );
    }
    let (reasons, probe) = (reasons.join("; "), Probe { sites: Vec::new(), skipped }.into());
    Error::NoSiteLeft { place: spec.place_text().into(), reasons, probe }
}

impl Spot {
    /// For a line that no probe can count right, the nearest line of its file that one can.
    pub fn nearest_exact_line(&self) -> Option<u32> {
        self.candidate.nearest_exact_line
    }

    /// That line, written as `spec` writes its own.
    fn in_place_of(&self, spec: &Spec) -> Option<String> {
        let (nearest, (_, own)) = self.nearest_exact_line().zip(self.candidate.line)?;
        Some(match &spec.place {
            PlaceSpec::Function(function, Position::Line(relative)) => {
                format!("{}:{}", function.text, (relative + nearest).checked_sub(own)?)
            }
            PlaceSpec::File(file, _) => format!("{file}:{nearest}"),
            _ => nearest.to_string(),
        })
    }
}

impl Target<'_> {
    /// An argument that the spec names has to be somewhere.
    pub(super) fn check_arguments(&self, spec: &Spec, sites: &[Site]) -> Result<()> {
        for (position, argument) in spec.arguments.iter().enumerate() {
            let lack_of =
                |site: &'_ Site| site.omitted.iter().position(|omission| omission.position == position);
            if matches!(argument.expression, Expression::Parameters | Expression::Variables)
                || !sites.iter().all(|site| lack_of(site).is_some())
            {
                continue;
            }
            // The site that came nearest to having it has the most to say.
            let lacks = sites.iter().filter_map(|site| Some((site, &site.omitted[lack_of(site)?])));
            let rank = |(_, omission): &(&Site, &Omission)| match omission.reason {
                Unavailable::NoDebugInfo | Unavailable::NoSuchVariable { .. } => 2,
                Unavailable::OptimizedOut => 1,
                _ => 0,
            };
            let Some((site, omission)) = lacks.min_by_key(rank) else { continue };
            return Err(Error::Argument {
                expression: argument.text.clone(),
                scope: if rank(&(site, omission)) == 2 { "in this function" } else { "at this address" },
                reason: omission.reason.clone(),
                hint: self.availability_hint(&site.spot, &omission.reason)?,
                span: omission.span.clone().unwrap_or(argument.span.clone()),
            });
        }
        Ok(())
    }

    /// For a variable that is not live at `spot`, `; it is available at …`. For an unknown member,
    /// `; did you mean …?`. These take a search, so they are made only for a message that is shown.
    pub fn availability_hint(&self, spot: &Spot, reason: &Unavailable) -> Result<String> {
        if let Unavailable::NoSuchMember(unknown) = reason {
            let here = Here::for_types(self, &spot.candidate)?;
            return Ok(
                Suggestions(&here.members_near(unknown.record, unknown.unit, &unknown.name)?).to_string()
            );
        }
        let (Unavailable::NotLiveHere { nearest: Some(nearest) }, Some(scope)) =
            (reason, &spot.candidate.scope)
        else {
            return Ok(String::new());
        };
        let line = self
            .line_in(&scope.instance, *nearest)?
            .map(|(file, line)| Result::Ok(format!(" ({}:{line})", self.file(file)?.path)));
        Ok(format!("; it is available at {}{}", self.label(*nearest)?, line.transpose()?.unwrap_or_default()))
    }
}
