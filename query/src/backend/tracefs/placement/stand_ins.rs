//! Moving a probe off an instruction on which it would do harm, to the neighbour that the index names.

use probedex_schema::{Changes, StandIn};

use super::Candidate;
use crate::error::Result;
use crate::fetch::{Fetch, Source};
use crate::{SiteReason, Target};

impl Target<'_> {
    /// Gives `candidate` its stand-in, if it needs one and there is one. Its variables are still looked up
    /// at its own point, and [`Self::survives_move`] tells which of them can be read.
    pub(super) fn move_to_stand_in(&self, candidate: &mut Candidate) -> Result<()> {
        if matches!(candidate.obstacle, Some(SiteReason::Refused(refusal)) if refusal.allows_stand_in())
            && let Some(StandIn { address, .. }) = self.stand_in_for(candidate)?
        {
            candidate.stand_in = Some(address);
            candidate.obstacle = self.refusal_at(address)?.map(SiteReason::Refused);
        }
        Ok(())
    }

    /// Whether `fetch`, which is right at the point of `candidate`, gives the same value where the probe is.
    pub(crate) fn survives_move(&self, candidate: &Candidate, fetch: &Fetch) -> Result<bool> {
        if candidate.stand_in.is_none() {
            return Ok(true);
        }
        let stand_in =
            self.stand_in_for(candidate)?.filter(|found| Some(found.address) == candidate.stand_in);
        Ok(stand_in.is_none_or(|stand_in| !self.reads_any(fetch, stand_in.changes)))
    }

    fn stand_in_for(&self, candidate: &Candidate) -> Result<Option<StandIn>> {
        let address = candidate.point.address;
        Ok(self.code_at(address)?.and_then(|code| code.stand_in_for(address)))
    }

    fn reads_any(&self, fetch: &Fetch, changes: Changes) -> bool {
        let arch = self.arch();
        let reads_register = match &fetch.source {
            // Nearly every instruction changes the flags.
            Source::Register(name) => {
                name == "%flags" || changes.registers().any(|register| arch.fetch(register) == Some(name))
            }
            Source::Stack(_) => changes.registers().any(|register| register == arch.stack_pointer),
            _ => false,
        };
        let reads_memory = fetch.reads_memory() || matches!(fetch.source, Source::Stack(Some(_)));
        reads_register || reads_memory && changes.has_memory()
    }
}
