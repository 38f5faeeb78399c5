//! The answer to a spec: the sites that get a probe, and those that do not.

use super::definition::{Argument, Definition};
use super::fetches::Omission;
use super::recipe::RecordedValue;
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
    /// What those need a second probe to record at the function's entry. A return probe needs one for its
    /// parameters in a program, and in a kernel that does not keep them.
    pub entry_arguments: Vec<Argument>,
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
