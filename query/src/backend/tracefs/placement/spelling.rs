//! How a definition names the place of a site.

use probedex_schema::{Feature, Refusal};

use super::kernel_returns::kernel_return_obstacle;
use crate::backend::tracefs::anchors::{code_anchor, fprobe_place, kernel_place};
use crate::backend::tracefs::definition::ProbeKind;
use crate::backend::tracefs::mode::Mode;
use crate::backend::tracefs::place::Place;
use crate::backend::tracefs::setup::Setup;
use crate::backend::tracefs::void_results::may_refuse_return_value;
use crate::error::{Error, Result};
use crate::reason::SiteReason;
use crate::site::Site;

/// The place of the probe for `site`, or why it gets none.
pub(crate) fn place_of(setup: &Setup<'_>, site: &Site) -> Result<std::result::Result<Place, SiteReason>> {
    let (target, Mode { kind, is_return, .. }) = (setup.target, setup.mode);
    let needs_entry = is_return || kind == ProbeKind::Fprobe;
    let name = site.scope.as_ref().map_or("", |scope| &scope.declaration.name);
    let name = site.alias.as_deref().unwrap_or(name);
    let obstacle = match site.obstacle {
        Some(SiteReason::Continuation | SiteReason::Wrapper | SiteReason::Folded) => site.obstacle,
        _ if needs_entry && site.is_inlined() => Some(SiteReason::Inlined),
        None if needs_entry && !site.is_function_start() => Some(SiteReason::NotAnEntry),
        None if is_return && kind != ProbeKind::Uprobe => kernel_return_obstacle(target, site, name)?,
        obstacle => obstacle,
    };
    if let Some(obstacle) = obstacle {
        return Ok(Err(obstacle));
    }
    if kind == ProbeKind::Uprobe {
        let semaphore = site
            .marker
            .as_ref()
            .and_then(|marker| marker.semaphore)
            .map(|address| target.file_offset(address));
        return Ok(match (target.file_offset(site.address()), semaphore) {
            (_, Some(_)) if !target.has(Feature::Semaphores) => Err(SiteReason::Lacks(Feature::Semaphores)),
            (None, _) | (_, Some(None)) => Err(SiteReason::Refused(Refusal::NoCode)),
            (Some(offset), semaphore) => {
                let unusable = || Error::UnusablePath(target.path.clone().unwrap_or_default());
                Ok(Place::Program {
                    path: setup.path.clone().ok_or_else(unusable)?,
                    offset,
                    semaphore: semaphore.flatten(),
                })
            }
        });
    }
    if kind == ProbeKind::Fprobe {
        return Ok(fprobe_place(target, site.point.address)?
            .map(Place::Function)
            .ok_or(SiteReason::NoAnchor));
    }
    // At an offset from another symbol, the kernel does not ask what the function returns.
    let may_be_void = setup.reads_return_value && may_refuse_return_value(target, site)?;
    let anchor = code_anchor(target, site.address(), name, setup.options.clash_proof || may_be_void)?;
    Ok(match anchor {
        None => Err(SiteReason::NoAnchor),
        Some(anchor) if is_return && anchor.offset != 0 && !target.has(Feature::ReturnAtOffset) => {
            Err(SiteReason::Lacks(Feature::ReturnAtOffset))
        }
        Some(anchor) => Ok(kernel_place(target, anchor)?),
    })
}
