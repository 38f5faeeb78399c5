//! Moving a probe off an instruction on which it would do harm, to the neighbour that the index names.

use probedex_schema::{Changes, StandIn};

use super::refusals::Refusals;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::{Placement, Site};
use crate::spec::{Fetch, Source};
use crate::target::Target;

/// Gives `site` its stand-in, if it needs one and there is one. Its variables are still looked up
/// at its own point, and [`survives_move`] tells which of them can be read.
pub(super) fn move_to_stand_in(refusals: &Refusals<'_>, site: &mut Site) -> Result<()> {
    if matches!(site.obstacle, Some(SiteReason::Refused(refusal)) if refusal.allows_stand_in())
        && let Some(StandIn { address, .. }) = stand_in_for(refusals.target, site)?
    {
        site.placement = Placement::Neighbour(address);
        site.obstacle = refusals.at(address)?.map(SiteReason::Refused);
    }
    Ok(())
}

/// Whether `fetch`, which is right at the point of `site`, gives the same value where the probe is.
pub(crate) fn survives_move(target: &Target<'_>, site: &Site, fetch: &Fetch) -> Result<bool> {
    if !site.is_on_neighbour() {
        return Ok(true);
    }
    let stand_in = stand_in_for(target, site)?.filter(|found| found.address == site.address());
    Ok(stand_in.is_none_or(|stand_in| !reads_any(target, fetch, stand_in.changes)))
}

fn stand_in_for(target: &Target<'_>, site: &Site) -> Result<Option<StandIn>> {
    let address = site.instruction();
    Ok(target.code_at(address)?.and_then(|code| code.stand_in_for(address)))
}

fn reads_any(target: &Target<'_>, fetch: &Fetch, changes: Changes) -> bool {
    let arch = target.arch();
    let reads_register = match &fetch.source {
        // Nearly every instruction changes the flags.
        Source::Register(name) => {
            name == "%flags" || changes.registers().any(|register| arch.fetch(register) == Some(name))
        }
        Source::PerCpu(pointer) => reads_any(target, pointer, changes),
        Source::Stack(_) => changes.registers().any(|register| register == arch.stack_pointer),
        _ => false,
    };
    let reads_memory = fetch.reads_memory() || matches!(fetch.source, Source::Stack(Some(_)));
    reads_register || reads_memory && changes.has_memory()
}
