//! The answer to a spec: the sites that get a probe, and those that do not.

use super::definition::Definition;
use super::fetches::Omission;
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
