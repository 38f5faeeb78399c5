//! `-V`: the variables that a probe at a place can read.

use probedex_schema::{AddressRange, TypeKind};

use crate::arguments::scope::is_usable;
use crate::arguments::value::Value;
use crate::arguments::{Here, answer};
use crate::error::Result;
use crate::probe::{Resolver, Skipped, Spot, needs_return_instruction, no_site_left};
use crate::spec::Step;
use crate::{Filter, Options, Spec, Target, Unavailable};

/// A struct that no one fetch can hold is offered as its first members, down to this depth.
const MEMBER_DEPTH: usize = 2;
const MEMBERS_SHOWN: usize = 12;
const MEMBERS_TRIED: usize = 128;

/// Which variables to list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VariableListing {
    /// Whether to add the statics and globals of the site's unit.
    pub externs: bool,
    /// Only the variables whose names pass.
    pub filter: Option<Filter>,
}

/// The variables at one site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SiteVariables {
    /// The site.
    pub spot: Spot,
    /// The code of its function, or of its inlined copy.
    pub extent: Vec<AddressRange>,
    /// The variables in scope, sorted by type and name.
    pub variables: Vec<VisibleVariable>,
}

/// A variable, or a member of one, that is in scope at a site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VisibleVariable {
    /// The argument that reads it.
    pub name: String,
    /// Its type.
    pub type_name: String,
    /// Why it cannot be read here.
    pub unavailable: Option<Unavailable>,
    /// Where in the function it has a location. A global has one everywhere, and no list.
    pub ranges: Option<Vec<AddressRange>>,
}

impl Target<'_> {
    /// The variables at each site of `spec` that takes a probe, and the sites that take none.
    pub fn variables_at(
        &self,
        spec: &Spec,
        listing: &VariableListing,
        options: &Options,
    ) -> Result<(Vec<SiteVariables>, Vec<Skipped>)> {
        let mut resolver = Resolver::new(self, spec, options)?;
        resolver.wants_variables = true;
        let (mut sites, mut skipped) = (Vec::new(), Vec::new());
        let lacks_globals = |here: &Here<'_>| {
            let mut reasons = visible(here, listing)?.into_iter().filter_map(|variable| variable.unavailable);
            Ok(reasons.any(|reason| needs_return_instruction(&reason)))
        };
        for candidate in resolver.candidates_for(lacks_globals)? {
            let spot = resolver.spot(candidate)?;
            if let Err(reason) = resolver.place(&spot)? {
                skipped.push(Skipped { spot, reason });
                continue;
            }
            let variables =
                visible(&Here::new(self, &spot.candidate, spot.address, resolver.mode, true)?, listing)?;
            let ranges = spot.candidate.scope.iter().flat_map(|scope| scope.instance.ranges());
            sites.push(SiteVariables { extent: joined(ranges.collect()), spot, variables });
        }
        if sites.is_empty() { Err(no_site_left(spec, skipped)) } else { Ok((sites, skipped)) }
    }
}

fn visible(here: &Here<'_>, listing: &VariableListing) -> Result<Vec<VisibleVariable>> {
    let passes = |name: &str| listing.filter.as_ref().is_none_or(|filter| filter.matches(name));
    let (locals, mut found) = (here.expansion(true)?, Vec::new());
    for variable in locals.iter().filter(|variable| passes(&variable.name)) {
        let mut ranges = Vec::new();
        for range in here.locations.iter().filter(|range| range.variable == variable.position) {
            let code = AddressRange { start: range.start.address, end: range.end.address };
            ranges.extend(is_usable(&*here.target.location(range.location)?).then_some(code));
        }
        if let Ok(value) = answer(here.local(variable))? {
            offer(here, variable.name.to_string(), value, &Some(joined(ranges)), 0, &mut found)?;
        }
    }
    for global in if listing.externs { here.unit_globals()? } else { Vec::new() } {
        let name = global.scope.map_or(global.name.clone(), |scope| format!("{scope}::{}", global.name));
        let can_be_typed = name.split("::").all(crate::spec::is_identifier);
        if can_be_typed
            && passes(&name)
            && !locals.iter().any(|local| local.name == name)
            && let Ok(value) = answer(here.variable(&name))?
        {
            offer(here, name, value, &None, 0, &mut found)?;
        }
    }
    found.sort_by(|a, b| (&a.type_name, &a.name).cmp(&(&b.type_name, &b.name)));
    found.dedup_by(|a, b| a.name == b.name);
    Ok(found)
}

/// Lists `value`, or the parts of it that can be read where the whole cannot.
fn offer(
    here: &Here<'_>,
    name: String,
    value: Value,
    ranges: &Option<Vec<AddressRange>>,
    depth: usize,
    found: &mut Vec<VisibleVariable>,
) -> Result<()> {
    let unavailable =
        answer(here.fetch(value.clone(), None).and_then(|fetched| here.accepts(&fetched)))?.err();
    let before = found.len();
    if matches!(unavailable, Some(Unavailable::Aggregate | Unavailable::Split)) && depth < MEMBER_DEPTH {
        let steps = match answer(here.bare_type(value.type_id, value.unit))?.ok().flatten() {
            Some(array) if array.kind == TypeKind::Array => vec![(Step::Index(0), "[0]".to_owned())],
            Some(record) => {
                let members = answer(here.all_members(&record, value.unit))?.unwrap_or_default();
                let names = members
                    .iter()
                    .filter_map(|member| member.name.as_ref())
                    .filter(|name| crate::spec::is_identifier(name));
                names.take(MEMBERS_TRIED).map(|name| (Step::Dot(name.clone()), format!(".{name}"))).collect()
            }
            None => Vec::new(),
        };
        for (step, text) in steps {
            if found.len() - before < MEMBERS_SHOWN
                && let Ok(part) = answer(here.step(value.clone(), &step, false))?
            {
                offer(here, name.clone() + &text, part, ranges, depth + 1, found)?;
            }
        }
    }
    if found.len() == before && (depth == 0 || unavailable.is_none()) {
        found.push(VisibleVariable {
            name,
            type_name: here.target.type_name(value.type_id)?,
            unavailable,
            ranges: ranges.clone(),
        });
    }
    Ok(())
}

/// The ranges in order, with those that touch made one.
fn joined(mut ranges: Vec<AddressRange>) -> Vec<AddressRange> {
    ranges.retain(|range| range.size() > 0);
    ranges.sort_unstable();
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}
