//! Keeping sites out of the code with which a Go function checks and grows its stack.

use super::rules::Finder;
use crate::error::Result;
use crate::languages::go::calls::stack_check_around;
use crate::reason::SiteReason;
use crate::site::{Placement, Site};

/// Moves the probe of each site that is in a stack check to just after it, which a call reaches only once.
/// Drops the sites in the code that grows the stack, which has the line of the function's name.
pub(super) fn avoid_stack_checks(finder: Finder<'_>, sites: Vec<Site>) -> Result<Vec<Site>> {
    if !sites.iter().any(Site::is_in_go) {
        return Ok(sites);
    }
    let mut kept = Vec::with_capacity(sites.len());
    for mut site in sites {
        let address = site.point.address;
        match stack_check_around(finder.target, address)? {
            Some(check) if check.growth.contains(address) => continue,
            Some(check) if check.test.contains(address) => {
                site.placement = Placement::LocalEntry(check.test.end);
                if matches!(site.obstacle, None | Some(SiteReason::Refused(_))) {
                    site.obstacle = finder.rules.refusal_at(check.test.end)?.map(SiteReason::Refused);
                }
            }
            _ => {}
        }
        kept.push(site);
    }
    Ok(kept)
}
