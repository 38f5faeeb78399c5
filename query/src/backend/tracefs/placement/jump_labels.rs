//! Sites on a jump label, which takes no probe, and the places that can stand in for them.

use probedex_schema::{Address, Point, Refusal};

use super::Candidate;
use super::flow::Graph;
use crate::error::Result;
use crate::{SiteReason, Target};

/// How many labels in a row are stepped past.
const LABELS_IN_A_ROW: usize = 4;

impl Target<'_> {
    /// Candidates of which exactly one is hit each time that `label` runs, however the branch is set.
    /// There are none if no such places take a probe.
    pub(super) fn past_jump_label(&self, label: &Candidate) -> Result<Vec<Candidate>> {
        let address = label.point.address;
        let Some(body) = self.code_at(address)?.and_then(|code| code.body) else { return Ok(Vec::new()) };
        let graph = self.graph(body)?;
        let places = match graph.rejoining_point(address) {
            // The other arm may have run, so variables are looked up afresh.
            Some(next) => vec![(Point::first(next), next)],
            // No instruction has run since the label, so every variable is where it was.
            None => self
                .arm_starts(&graph, address, LABELS_IN_A_ROW)?
                .into_iter()
                .map(|arm| (label.point, arm))
                .collect(),
        };
        let mut candidates = Vec::new();
        for (point, place) in places {
            let obstacle = match self.refusal_at(place)? {
                refusal @ (None | Some(Refusal::InitText)) => refusal.map(SiteReason::Refused),
                _ => return Ok(Vec::new()),
            };
            candidates.push(Candidate { point, stand_in: Some(place), obstacle, ..label.clone() });
        }
        Ok(candidates)
    }

    /// Where the separate arms of `label` start. An arm that starts with a label gives its own arms.
    fn arm_starts(&self, graph: &Graph, label: Address, depth: usize) -> Result<Vec<Address>> {
        let mut starts = Vec::new();
        for arm in graph.separate_arms(label).into_iter().flatten() {
            let is_label = depth > 1 && self.refusal_at(arm)? == Some(Refusal::JumpLabel);
            let inner = if is_label { self.arm_starts(graph, arm, depth - 1)? } else { Vec::new() };
            if inner.is_empty() { starts.push(arm) } else { starts.extend(inner) }
        }
        Ok(starts)
    }
}
