//! From a spec to its definitions.

mod answer;
mod failures;
mod kernel_returns;
mod max_active;
mod options;
mod placement;
mod program_returns;
mod resolver;

use foldhash::HashSet;
use probedex_schema::Feature;

pub use self::answer::{Probe, Site, Skipped, Spot};
pub(crate) use self::failures::no_site_left;
pub use self::max_active::share_max_active;
pub use self::options::Options;
pub(crate) use self::program_returns::needs_return_instruction;
pub(crate) use self::resolver::Resolver;
use crate::definition::Definition;
use crate::error::{Error, Result};
use crate::events::{self, EventNames};
use crate::{SiteReason, Spec, Target};

/// Specs that are answered together, so that their events get distinct names.
#[derive(Default)]
pub struct Request {
    options: Options,
    names: EventNames,
}

impl Request {
    /// A request with no events yet.
    pub fn new(options: Options) -> Self {
        Self { options, names: EventNames::default() }
    }

    /// Keeps later specs from using the event name `name`, in any group.
    pub fn reserve(&mut self, name: &str) {
        self.names.reserved.insert(name.into());
    }

    /// Answers `spec`. It fails if no site is left, or if every site lacks an argument that it names.
    pub fn resolve(&mut self, target: &Target<'_>, spec: &Spec) -> Result<Probe> {
        let resolver = Resolver::new(target, spec, &self.options)?;
        let (mut probe, mut seen) = (Probe::default(), HashSet::default());
        let mut candidates = resolver.candidates()?;
        target.keep_one_of_folded(&mut candidates)?;
        probe.sites.reserve(candidates.len());
        for candidate in candidates {
            let spot = resolver.spot(candidate)?;
            match resolver.place(&spot)? {
                Ok(place) => {
                    let site = resolver.site(spot, place)?;
                    match seen.insert(line_hash(&site.definition)) {
                        true => probe.sites.push(site),
                        false => {
                            probe.skipped.push(Skipped { spot: site.spot, reason: SiteReason::Duplicate })
                        }
                    }
                }
                Err(reason) => probe.skipped.push(Skipped { spot, reason }),
            }
        }
        if probe.sites.is_empty() {
            return Err(no_site_left(spec, probe.skipped));
        }
        let sites = counted_sites(&probe.sites);
        if sites > self.options.max_sites {
            return Err(Error::TooManySites { sites, limit: self.options.max_sites });
        }
        target.check_arguments(spec, &probe.sites)?;
        if self.options.fill && target.has(Feature::Immediates) {
            events::fill(&mut probe.sites, target.arch().word_size);
        }
        self.names.assign(&mut probe.sites, target.has(Feature::SharedEvents));
        share_max_active([&mut probe]);
        Ok(probe)
    }
}

/// The return instructions of a function stand for one return probe, so they count as one site.
fn counted_sites(sites: &[Site]) -> usize {
    let share_a_function = |a: &Site, b: &Site| {
        a.definition.is_on_return_instruction && a.spot.candidate.point == b.spot.candidate.point
    };
    sites.chunk_by(share_a_function).count()
}

/// Equal for two lines that the kernel would take for the same probe.
fn line_hash(definition: &Definition) -> u64 {
    use std::hash::{BuildHasher, Hash, Hasher};
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    (&definition.event, &definition.place).hash(&mut hasher);
    definition
        .arguments
        .iter()
        .for_each(|argument| (&argument.name, &argument.fetch, argument.fetch_type).hash(&mut hasher));
    hasher.finish()
}
