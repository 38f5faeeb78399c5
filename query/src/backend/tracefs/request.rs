//! From a spec to its definitions: make the plan, then lower it.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashSet;
use probedex_schema::Feature;

use super::definition::Definition;
use super::entries::{add_entry_probe, is_read_at_entry};
use super::events::EventNames;
use super::failures::{check_arguments, no_site_left, offer_calls};
use super::fetches::{Arguments, ProbeContext};
use super::fill::fill_in;
use super::max_active::share_max_active;
use super::obstacles::TracefsRules;
use super::placement::{adjust_function_start, needs_return_instruction, place_of, place_sites};
use super::probe::{KeptSite, Probe, ProbedSite};
use super::recorded::RecordedValue;
use super::setup::Setup;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::plan::Plan;
use crate::reason::SiteReason;
use crate::site::Skipped;
use crate::sites::{Finder, keep_one_of_folded};
use crate::spec::Spec;
use crate::target::Target;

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

    /// Turns off [`Options::suggestions`], once no more errors will be shown.
    pub fn stop_suggesting(&mut self) {
        self.options.suggestions = false;
    }

    /// Answers `spec`. It fails if no site is left, or if every site lacks an argument that it names.
    pub fn resolve(&mut self, target: &Target<'_>, spec: &Spec) -> Result<Probe> {
        let mut probe = lower_spec(target, spec, &self.options)?;
        check_probe(target, spec, &self.options, &mut probe)?;
        if self.options.fill && !self.options.computes && target.has(Feature::Immediates) {
            fill_in(&mut probe.sites, target.arch().word_size);
        }
        self.names.assign(&mut probe.sites, target.has(Feature::SharedEvents), self.options.computes);
        share_max_active([&mut probe]);
        Ok(probe)
    }
}

/// What `spec` comes to, whether or not that is an answer. The events have only their stems.
pub(crate) fn lower_spec(target: &Target<'_>, spec: &Spec, options: &Options) -> Result<Probe> {
    let setup = Setup::new(target, spec, options)?;
    lower(&setup, Plan::new(target, spec, options, &setup.rules)?)
}

pub(crate) fn check_site_count(sites: &[impl KeptSite], options: &Options) -> Result<()> {
    let (sites, limit) = (counted_sites(sites), options.max_sites);
    if sites > limit { Err(Error::TooManySites { sites, limit }) } else { Ok(()) }
}

/// A definition for each site of `plan` that can have one. The events have only their stems so far.
pub(super) fn lower(setup: &Setup<'_>, mut plan: Plan<'_>) -> Result<Probe> {
    let mut sites = place_sites(setup, std::mem::take(&mut plan.sites), |site| {
        let context = plan.context(site)?;
        let values = plan.values(&context)?.into_iter();
        let arguments = Arguments::lower(&ProbeContext::new(&context, setup.mode), plan.spec, values, 0)?;
        Ok(arguments.omitted.iter().any(|omission| needs_return_instruction(&omission.reason)))
    })?;
    keep_one_of_folded(setup.target, &mut sites)?;
    let mut probe = Probe { sites: Vec::with_capacity(sites.len()), skipped: Vec::new() };
    let (mut seen, mut values) = (HashSet::default(), Vec::new());
    for mut site in sites {
        adjust_function_start(setup, &plan, &mut site)?;
        let place = match place_of(setup, &site)? {
            Ok(place) => place,
            Err(reason) => {
                probe.skipped.push(Skipped { site, reason });
                continue;
            }
        };
        let arguments = {
            let context = plan.context(&site)?;
            plan.add_values(&context, &mut values)?;
            values.retain(|value| !is_read_at_entry(plan.spec, value));
            Arguments::lower(
                &ProbeContext::new(&context, setup.mode),
                plan.spec,
                values.drain(..),
                place.text_length(),
            )?
        };
        let definition = Definition {
            kind: setup.mode.kind,
            is_return: setup.mode.is_return,
            is_on_return_instruction: site.is_on_return_instruction(),
            max_active: setup.max_active,
            group: setup.group(&site),
            event: setup.event_stem(&site)?,
            place,
            arguments: arguments.fields.list,
        };
        if !seen.insert((line_hash(&definition), recipes_hash(&arguments.values))) {
            probe.skipped.push(Skipped { site, reason: SiteReason::Duplicate });
            continue;
        }
        let mut probed = ProbedSite {
            site,
            definition,
            omitted: arguments.omitted,
            values: arguments.values,
            entry: None,
        };
        match add_entry_probe(setup, &plan, &mut probed, arguments.fields.at_entry)? {
            Ok(()) => probe.sites.push(probed),
            Err(reason) => probe.skipped.push(Skipped { site: probed.site, reason }),
        }
    }
    Ok(probe)
}

/// Fails if `probe` has no site or too many, or if every site lacks an argument that the spec names.
pub(crate) fn check_probe(
    target: &Target<'_>,
    spec: &Spec,
    options: &Options,
    probe: &mut Probe<impl KeptSite>,
) -> Result<()> {
    if probe.sites.is_empty() {
        let (error, rules) =
            (no_site_left(spec, std::mem::take(&mut probe.skipped)), TracefsRules::new(target, options));
        return Err(if options.suggestions {
            offer_calls(Finder::new(target, &rules), spec, error)
        } else {
            error
        });
    }
    check_site_count(&probe.sites, options)?;
    check_arguments(target, spec, &probe.sites, options.suggestions)
}

/// The return instructions of a function stand for one return probe, so they count as one site.
fn counted_sites<S: KeptSite>(sites: &[S]) -> usize {
    let share_a_function =
        |a: &S, b: &S| a.site().is_on_return_instruction() && a.site().point == b.site().point;
    sites.chunk_by(share_a_function).count()
}

/// Equal for two lines that the kernel would take for the same probe.
fn line_hash(definition: &Definition) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    (&definition.event, &definition.place).hash(&mut hasher);
    definition
        .arguments
        .iter()
        .for_each(|argument| (&argument.name, &argument.fetch, argument.fetch_type).hash(&mut hasher));
    hasher.finish()
}

/// Two inlined copies at one address can record the same fields, and compute different values from them.
fn recipes_hash(values: &[RecordedValue]) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    values.iter().for_each(|value| (&value.recipe, &value.rest).hash(&mut hasher));
    hasher.finish()
}
