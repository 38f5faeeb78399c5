//! The answer to a spec: the sites that get a probe, and those that do not.

use probedex_schema::Address;

use super::definition::Definition;
use super::fetches::Omission;
use super::recorded::RecordedValue;
use crate::site::{Site, Skipped};

/// A site that gets a probe.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProbedSite {
    /// Where it is.
    pub site: Site,
    /// The line for the kernel.
    pub definition: Definition,
    /// The arguments that it lacks.
    pub omitted: Vec<Omission>,
    /// With [`Options::computes`](crate::Options::computes), how to get each value from an event of this site.
    pub values: Vec<RecordedValue>,
    /// For a return, the second probe that it needs at the function's entry, if it needs one.
    pub entry: Option<Box<EntryProbe>>,
}

/// A probe that sees a call begin. A return needs one for its parameters in a program, and in a kernel that does
/// not keep them. The reader of the events pairs the two.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EntryProbe {
    /// The line for the kernel. Its event has yet to be given a name of its own.
    pub definition: Definition,
    /// Where it is.
    pub address: Address,
    /// The values of a [timed](crate::Spec::time_calls) spec that are read from its events.
    pub values: Vec<RecordedValue>,
    /// The first of its fields that are kept for the return's own values, which count from there.
    pub first_kept: usize,
}

/// A site that gets a probe, from any back end.
pub trait KeptSite {
    /// Where it is.
    fn site(&self) -> &Site;
    /// The arguments that it lacks.
    fn omitted(&self) -> &[Omission];
}

impl KeptSite for ProbedSite {
    fn site(&self) -> &Site {
        &self.site
    }

    fn omitted(&self) -> &[Omission] {
        &self.omitted
    }
}

/// The answer to one spec. `S` is what a back end makes of a site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe<S = ProbedSite> {
    /// The sites that get a probe.
    pub sites: Vec<S>,
    /// The sites that are left out.
    pub skipped: Vec<Skipped>,
}

impl<S> Default for Probe<S> {
    fn default() -> Self {
        Self::without_sites(Vec::new())
    }
}

impl<S> Probe<S> {
    /// The answer to a spec whose every site is left out.
    pub fn without_sites(skipped: Vec<Skipped>) -> Self {
        Self { sites: Vec::new(), skipped }
    }
}
