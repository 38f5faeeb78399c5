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

/// The answer to one spec.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Probe {
    /// The sites that get a probe.
    pub sites: Vec<ProbedSite>,
    /// The sites that are left out.
    pub skipped: Vec<Skipped>,
}

impl Probe {
    /// The answer to a spec whose every site is left out.
    pub fn without_sites(skipped: Vec<Skipped>) -> Self {
        Self { sites: Vec::new(), skipped }
    }
}
