//! Sites on a jump label, which takes no probe, and the places that can stand in for them.

use probedex_schema::{Address, Point, Refusal};

use super::refusals::Refusals;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::{Placement, Site};
use crate::target::Graph;

/// How many labels in a row are stepped past.
const LABELS_IN_A_ROW: usize = 4;

/// Sites of which exactly one is hit each time that `label` runs, however the branch is set.
/// There are none if no such places take a probe.
pub(super) fn past_jump_label(refusals: &Refusals<'_>, label: &Site) -> Result<Vec<Site>> {
    let address = label.point.address;
    let Some(body) = refusals.target.code_at(address)?.and_then(|code| code.body) else {
        return Ok(Vec::new());
    };
    let graph = refusals.target.graph(body)?;
    let places = match graph.rejoining_point(address) {
        // The other arm may have run, so variables are looked up afresh.
        Some(next) => vec![(Point::first(next), next)],
        // No instruction has run since the label, so every variable is where it was.
        None => arm_starts(refusals, &graph, address, LABELS_IN_A_ROW)?
            .into_iter()
            .map(|arm| (label.point, arm))
            .collect(),
    };
    let mut sites = Vec::new();
    for (point, place) in places {
        let obstacle = match refusals.at(place)? {
            refusal @ (None | Some(Refusal::InitText)) => refusal.map(SiteReason::Refused),
            _ => return Ok(Vec::new()),
        };
        sites.push(Site { point, placement: Placement::Neighbour(place), obstacle, ..label.clone() });
    }
    Ok(sites)
}

/// Where the separate arms of `label` start. An arm that starts with a label gives its own arms.
fn arm_starts(refusals: &Refusals<'_>, graph: &Graph, label: Address, depth: usize) -> Result<Vec<Address>> {
    let mut starts = Vec::new();
    for arm in graph.separate_arms(label).into_iter().flatten() {
        let is_label = depth > 1 && refusals.at(arm)? == Some(Refusal::JumpLabel);
        let inner = if is_label { arm_starts(refusals, graph, arm, depth - 1)? } else { Vec::new() };
        if inner.is_empty() { starts.push(arm) } else { starts.extend(inner) }
    }
    Ok(starts)
}
