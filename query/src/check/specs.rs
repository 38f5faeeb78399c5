//! What a spec comes to on one build.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use compact_str::{CompactString, format_compact};
use probedex_schema::Refusal;

use super::finding::{Detail, Finding, Status};
use super::objects::Objects;
use super::observation::{Observation, clone_symbol, inlining};
use super::prototypes::{Prototype, ValueType};
use crate::backend::tracefs::{
    Omission, Probe, ProbedSite, TracefsRules, check_site_count, lower_spec, missing_everywhere,
};
use crate::error::{Error, Home, Result};
use crate::options::Options;
use crate::reason::{SiteReason, Unavailable};
use crate::site::{Site, Skipped};
use crate::sites::{Finder, entry_sites};
use crate::spec::{PlaceSpec, Source, Spec};
use crate::target::Target;
use crate::values::similar_members;

/// The sites of one function.
#[derive(Default)]
struct Sites<'p> {
    probed: Vec<&'p ProbedSite>,
    skipped: Vec<&'p Skipped>,
}

/// Whether calls that a probe should see run there. Init code is over before any probe is added.
pub(super) fn misses_calls(reason: SiteReason) -> bool {
    use Refusal::{InitText, OutsideFunction, Overridden};
    reason.loses_calls()
        && !matches!(
            reason,
            SiteReason::Duplicate | SiteReason::Refused(InitText | OutsideFunction | Overridden)
        )
}

/// Whether a site is left out just because it is an inlined copy.
fn needs_body(reason: SiteReason) -> bool {
    matches!(reason, SiteReason::Inlined | SiteReason::InlinedCall)
}

pub(super) fn observe_spec(objects: &Objects<'_>, spec: &Spec, options: &Options) -> Result<Observation> {
    let mut module = objects.chosen_module().map(String::from);
    let observe_in = |module: Option<&str>| {
        let target = objects.target(module)?;
        observe_probe(&target, spec, &lower_spec(&target, spec, options)?, options)
    };
    let mut observed = observe_in(module.as_deref());
    if let Err(Error::InAnotherObject { homes, .. }) = &observed
        && let Some(home) = homes.first()
    {
        module = if let Home::Module(name) = home { Some(name.clone()) } else { None };
        observed = observe_in(module.as_deref());
    }
    match observed {
        Ok(observation) => Ok(Observation { module, ..observation }),
        Err(error @ Error::Index(_)) => Err(error),
        Err(Error::NoSuchFunction { name, .. }) => Ok(Observation::failure(objects.gone(&name))),
        Err(error) => {
            let detail = match error {
                Error::OnlyInlined { .. } | Error::OffsetInInlined { .. } => {
                    only_inlined(&*objects.target(module.as_deref())?, spec)?
                }
                _ => None,
            };
            let has_function = detail.is_some();
            let failure = Observation::failure(detail.unwrap_or(Detail::Unanswered(error.into())));
            Ok(Observation { module, has_function, ..failure })
        }
    }
}

/// Where the function of `spec` is inlined, for a spec that wants its body.
fn only_inlined(target: &Target<'_>, spec: &Spec) -> Result<Option<Detail>> {
    let PlaceSpec::Function(function, _) = &spec.place else { return Ok(None) };
    let rules = TracefsRules::new(target, &Options::default());
    let entries = entry_sites(Finder::new(target, &rules), function, true)?;
    inlining(&function.text, false, entries.iter().map(|site| (target, site)))
}

fn observe_probe(target: &Target<'_>, spec: &Spec, probe: &Probe, options: &Options) -> Result<Observation> {
    let name = |site: &Site| site.function().unwrap_or_else(|| spec.place_text().into());
    let mut by_function = BTreeMap::<CompactString, Sites<'_>>::new();
    probe
        .sites
        .iter()
        .for_each(|probed| by_function.entry(name(&probed.site)).or_default().probed.push(probed));
    // Where nothing is probed, even a reason that loses no calls is the reason.
    let has_loss = !probe.sites.is_empty() || probe.skipped.iter().any(|site| misses_calls(site.reason));
    for skipped in probe.skipped.iter().filter(|site| !has_loss || misses_calls(site.reason)) {
        by_function.entry(name(&skipped.site)).or_default().skipped.push(skipped);
    }

    let mut seen = Observation { has_function: true, sites: probe.sites.len(), ..Observation::default() };
    let loss = if probe.sites.is_empty() { Status::Fails } else { Status::Misses };
    let fatal: Vec<usize> = missing_everywhere(spec, &probe.sites).collect();
    for (function, sites) in &by_function {
        add_shape(target, function, sites, loss, &mut seen.findings)?;
        add_refusals(function, sites, loss, &mut seen.findings);
        add_omissions(target, function, sites, &fatal, &mut seen.findings)?;
        seen.functions.insert(function.clone(), value_types(target, sites)?);
    }
    if let Err(error) = check_site_count(&probe.sites, options) {
        seen.findings.push(Finding::new(Status::Fails, Detail::Unanswered(error.into())));
    }
    Ok(seen)
}

/// Adds how the function was compiled. A spec follows it into copies and clones, so that alone does no harm,
/// but a return probe cannot follow it into a copy.
fn add_shape(
    target: &Target<'_>,
    function: &str,
    sites: &Sites<'_>,
    loss: Status,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let all =
        || sites.probed.iter().map(|probed| &probed.site).chain(sites.skipped.iter().map(|left| &left.site));
    let copies = all()
        .filter(|site| site.is_inlined() && site.obstacle != Some(SiteReason::VanishedCalls))
        .map(|site| (target, site));
    if let Some(detail) = inlining(function, all().any(|site| !site.is_inlined()), copies)? {
        let misses_copies = sites.skipped.iter().any(|site| needs_body(site.reason));
        findings.push(Finding::new(if misses_copies { loss } else { Status::Ok }, detail));
    }
    let mut symbols = Vec::new();
    for site in all() {
        symbols.extend(
            clone_symbol(target, site)?.filter(|symbol| symbol != function && !symbols.contains(symbol)),
        );
    }
    if !symbols.is_empty() {
        findings.push(Finding::new(Status::Ok, Detail::Clone { function: function.into(), symbols }));
    }
    Ok(())
}

fn add_refusals(function: &str, sites: &Sites<'_>, loss: Status, findings: &mut Vec<Finding>) {
    let mut counts = BTreeMap::new();
    for skipped in sites.skipped.iter().filter(|site| !needs_body(site.reason)) {
        counts.entry(skipped.reason.label()).or_insert((skipped.reason, 0)).1 += 1;
    }
    let refused = |(reason, sites)| Detail::Refused { function: function.into(), sites, reason };
    findings.extend(counts.into_values().map(|count| Finding::new(loss, refused(count))));
}

/// Adds a finding for each value that some site lacks. The spec's arguments at the `fatal` positions fail it.
fn add_omissions(
    target: &Target<'_>,
    function: &str,
    sites: &Sites<'_>,
    fatal: &[usize],
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let mut counts = BTreeMap::<_, (&Omission, usize)>::new();
    for omission in sites.probed.iter().flat_map(|probed| &probed.omitted) {
        counts.entry((omission.position, &omission.expression)).or_insert((omission, 0)).1 += 1;
    }
    for (omission, count) in counts.into_values() {
        let expression = omission.expression.to_string();
        let detail = match &omission.reason {
            Unavailable::NoSuchMember(unknown) => Detail::MemberGone {
                expression,
                record: unknown.spelling.to_string(),
                member: unknown.name.to_string(),
                likely: similar_members(target, unknown)?,
            },
            reason => Detail::ArgumentLost {
                function: function.into(),
                expression,
                sites: count,
                of_sites: sites.probed.len(),
                reason: Some(reason.clone()),
            },
        };
        let is_fatal = omission.position.is_some_and(|position| fatal.contains(&position));
        findings.push(Finding::new(if is_fatal { Status::Fails } else { Status::Misses }, detail));
    }
    Ok(())
}

fn value_types(target: &Target<'_>, sites: &Sites<'_>) -> Result<BTreeMap<CompactString, ValueType>> {
    let mut types = BTreeMap::new();
    for probed in &sites.probed {
        for argument in &probed.definition.arguments {
            if argument.source_type.is_some() {
                if !types.contains_key(&argument.expression) {
                    types.insert(argument.expression.clone(), ValueType::of(target, argument.source_type)?);
                }
            } else if let (&Source::Argument(number), Some(scope)) =
                (argument.fetch.source(), &probed.site.scope)
                && let Entry::Vacant(entry) = types.entry(format_compact!("$arg{number}"))
            {
                // A raw `$arg2` has no type. When a parameter is added before it, only the prototype shows that.
                let parameters = Prototype::of(target, &scope.declaration)?.parameters;
                if let Some((_, found)) = (1..).zip(parameters).find(|(position, _)| *position == number) {
                    entry.insert(found.1);
                }
            }
        }
    }
    Ok(types)
}
