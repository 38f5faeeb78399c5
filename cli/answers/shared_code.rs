//! Telling the user which other functions a probe also fires for.

use anyhow::Result;
use probedex_query::{KeptSite, shortlist};

use super::answer::Answer;
use crate::output::terminal;

/// Up to this many sites are each given in full without `-v`, and this many functions for each.
const FEW: usize = 5;

/// Names the functions that share the code of a site, and returns whether there are any.
pub fn report(answers: &[Answer<'_, impl KeptSite>]) -> Result<bool> {
    let mut shared = Vec::new();
    for Answer { target, probe, .. } in answers {
        for probed in &probe.sites {
            let others = probedex_query::shared_with(target, probed.site())?;
            if !others.is_empty() {
                shared.push((target, probed.site(), others));
            }
        }
    }
    if shared.len() > FEW && !terminal::is_verbose() {
        let count = shared.len();
        terminal::say(format_args!(
            "{count} sites are in code that other functions share, whose calls are hits too; -v or --json names them"
        ));
        return Ok(true);
    }
    for (target, site, others) in &shared {
        let (own, place) =
            (site.function().unwrap_or_else(|| "the site".into()), target.label(site.address())?);
        terminal::say(format_args!(
            "{own} shares its code at {place} with {}, whose calls are hits too",
            shortlist(others, FEW)
        ));
    }
    Ok(!shared.is_empty())
}
