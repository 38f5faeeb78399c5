//! The answer to a spec: the sites that get a probe, and those that do not.

use compact_str::CompactString;
use probedex_schema::{Address, Point};

use crate::arguments::Omission;
use crate::definition::Definition;
use crate::error::Result;
use crate::frames::Frame;
use crate::sites::Candidate;
use crate::{SiteReason, Target};

/// Where in the code and the source a site is.
#[derive(Clone, Debug)]
pub struct Spot {
    pub(crate) address: Address,
    pub(crate) candidate: Candidate,
}

/// A site that gets a probe.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Site {
    /// Where it is.
    pub spot: Spot,
    /// The line for the kernel.
    pub definition: Definition,
    /// The arguments that it lacks.
    pub omitted: Vec<Omission>,
}

/// A site that gets none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// Where it is.
    pub spot: Spot,
    /// Why it is left out.
    pub reason: SiteReason,
}

/// The answer to one spec.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Probe {
    /// The sites that get a probe.
    pub sites: Vec<Site>,
    /// The sites that are left out.
    pub skipped: Vec<Skipped>,
}

impl Spot {
    /// The address of the probe.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The entry of the body or inlined copy that it is in.
    pub fn entry(&self) -> Option<Point> {
        self.candidate.scope.as_ref().map(|scope| scope.instance.entry())
    }

    /// Whether it is in an inlined copy.
    pub fn is_inlined(&self) -> bool {
        self.candidate.scope.as_ref().is_some_and(|scope| scope.instance.is_inlined())
    }

    /// The name of its function, as the spec matched it.
    pub fn function(&self) -> Option<CompactString> {
        self.candidate.function_name()
    }

    /// The other functions that run the same code, because a compiler or a linker folded them into one.
    /// Their calls are hits too.
    pub fn shared_with(&self, target: &Target<'_>) -> Result<Vec<String>> {
        target.sharers_of(&self.candidate)
    }

    /// Its function and line, then each function that it is inlined in, with the line of the call.
    pub fn frames(&self, target: &Target<'_>) -> Result<Vec<Frame>> {
        let Some(scope) = &self.candidate.scope else { return Ok(Vec::new()) };
        let line = match self.candidate.return_instruction {
            Some(address) => target.line_in(&scope.instance, address)?.or(self.candidate.line),
            None => self.candidate.line,
        };
        target.frames(&scope.instance, line)
    }
}
