//! `-V`: the variables that a probe at a place can read.

use std::rc::Rc;

use probedex_schema::{AddressRange, GlobalId, ImageKind, Refusal, TypeKind, UnitId};

use crate::backend::tracefs::{
    ProbeContext, Setup, adjust_function_start, check_subscripts, lower_reading, needs_return_instruction,
    no_site_left, place_of, place_sites, plain_parts,
};
use crate::error::{Error, Result};
use crate::languages::go::names::package_of;
use crate::options::Options;
use crate::plan::{Plan, Reading};
use crate::reason::{SiteReason, Unavailable};
use crate::site::{Placement, Site, Skipped};
use crate::sites::needs_dwarf;
use crate::spec::{Filter, Spec, Step, is_identifier};
use crate::target::{Cache, Target};
use crate::values::{
    Outcome, SiteContext, TypedValue, Value, Walk, all_members, answer, expansion, find_variable, is_usable,
    known_type, local_value, unit_globals,
};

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
    pub site: Site,
    /// Why it takes no probe. Such sites are listed only for a place that has no others.
    pub refusal: Option<SiteReason>,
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

/// The variables at each site of `spec` that takes a probe, and the sites that are left out.
pub fn list_variables(
    target: &Target<'_>,
    spec: &Spec,
    listing: &VariableListing,
    options: &Options,
) -> Result<(Vec<SiteVariables>, Vec<Skipped>)> {
    let setup = Setup::new(target, spec, options)?;
    let mut plan = Plan::new(target, spec, options, &setup.rules)?;
    plan.reads_variables = true;
    let planned = std::mem::take(&mut plan.sites);
    let globals = OfferedGlobals::default();
    let variables_at =
        |site: &Site| visible(&ProbeContext::new(&plan.context(site)?, setup.mode), listing, &globals);
    let lacks_globals = |site: &Site| {
        let mut reasons = variables_at(site)?.into_iter().filter_map(|variable| variable.unavailable);
        Ok(reasons.any(|reason| needs_return_instruction(&reason)))
    };
    let listed = |site: Site, refusal| {
        let ranges = site.scope.iter().flat_map(|scope| scope.instance.ranges());
        let (extent, variables) = (joined(ranges.collect()), variables_at(&site)?);
        Result::Ok(SiteVariables { site, refusal, extent, variables })
    };
    let (mut sites, mut skipped) = (Vec::new(), Vec::new());
    for mut site in place_sites(&setup, planned, lacks_globals)? {
        adjust_function_start(&setup, &plan, &mut site)?;
        if let Err(reason) = place_of(&setup, &site)? {
            skipped.push(Skipped { site, reason });
            continue;
        }
        sites.push(listed(site, None)?);
    }
    // An oops can happen where no probe can go, and its reader still wants to know what is in scope there.
    if sites.is_empty() {
        for Skipped { site, reason } in skipped.extract_if(.., |skipped| is_real_place(skipped.reason)) {
            sites.push(listed(site, Some(reason))?);
        }
    }
    // An empty list would say that the function has no parameters.
    let is_bare =
        |listed: &SiteVariables| listed.site.scope.as_ref().is_none_or(|scope| scope.instance.body.is_none());
    if !sites.is_empty() && sites.iter().all(is_bare) {
        needs_dwarf(target, "the variables of a function without a sure prototype in BTF")
            .map_or(Ok(()), Err)?;
    }
    if let Some(first) = sites.first().filter(|_| sites.iter().all(|listed| listed.variables.is_empty())) {
        let context = plan.context(&first.site)?;
        if let (false, Unavailable::ThinDebugInfo(why)) = (context.has_dwarf(), context.no_debug_info()) {
            return Err(Error::Unsupported(why));
        }
    }
    if sites.is_empty() { Err(no_site_left(spec, skipped)) } else { Ok((sites, skipped)) }
}

/// Whether a site that is left out for `reason` is an instruction that runs, and only takes no probe.
fn is_real_place(reason: SiteReason) -> bool {
    use Refusal::{InsideInstruction, OutsideFunction, Overridden, Padding};
    matches!(reason, SiteReason::Refused(refusal)
        if !matches!(refusal, InsideInstruction | OutsideFunction | Overridden | Padding))
}

/// What is listed for a global at the sites of a unit.
type OfferedGlobals = Cache<(UnitId, GlobalId), Rc<[VisibleVariable]>>;

/// The unit of the site, if a global that no local hides is there what it is at the unit's other such sites. That
/// is not so in a program, whose data a probe reaches from its own address, nor for a probe that has been moved.
fn unit_of_plain_site(context: &SiteContext<'_>) -> Option<UnitId> {
    let site = context.site;
    let is_plain = context.target.kind() != ImageKind::Program
        && site.placement == Placement::AtPoint
        && site.call.is_none()
        && !context.declares("this");
    let scope = site.scope.as_ref().filter(|scope| is_plain && scope.declaration.scope.is_none());
    scope.map(|scope| scope.instance.unit())
}

fn visible(
    probe: &ProbeContext<'_>,
    listing: &VariableListing,
    globals: &OfferedGlobals,
) -> Result<Vec<VisibleVariable>> {
    let context = probe.context;
    let passes = |name: &str| listing.filter.as_ref().is_none_or(|filter| filter.matches(name));
    let (locals, mut found) = (expansion(context, true)?, Vec::new());
    for variable in locals.iter().filter(|variable| passes(&variable.name)) {
        let mut ranges = Vec::new();
        for range in context.ranges_of(context.located_by(variable)) {
            let code = AddressRange { start: range.start.address, end: range.end.address };
            if is_usable(&*context.target.location(range.location)?) {
                ranges.push(code);
            }
        }
        let value = local_value(context, variable)?;
        offer(probe, variable.name.to_string(), value, &Some(joined(ranges)), 0, &mut found)?;
    }
    let unit = unit_of_plain_site(context);
    for global in if listing.externs { unit_globals(context)? } else { Default::default() }.iter() {
        let name =
            global.scope.as_ref().map_or(global.name.clone(), |scope| format!("{scope}::{}", global.name));
        let own = if context.site.is_in_go() { name.get(package_of(&name).len() + 1..) } else { None };
        let can_be_typed = own.unwrap_or(&name).split("::").all(is_identifier);
        if !can_be_typed || !passes(&name) || locals.iter().any(|local| local.name == name) {
            continue;
        }
        let offered = || {
            let mut offered = Vec::new();
            if let Ok(value) = answer(find_variable(context, &name))? {
                offer(probe, name.clone(), value, &None, 0, &mut offered)?;
            }
            Result::Ok(Rc::from(offered))
        };
        found.extend_from_slice(&match unit.filter(|_| !context.declares(&name)) {
            Some(unit) => globals.get((unit, global.id), offered)?,
            None => offered()?,
        });
    }
    found.sort_by(|a, b| (&a.type_name, &a.name).cmp(&(&b.type_name, &b.name)));
    found.dedup_by(|a, b| a.name == b.name);
    found.shrink_to_fit();
    Ok(found)
}

/// Lists `value`, or the parts of it that can be read where the whole cannot.
fn offer(
    probe: &ProbeContext<'_>,
    name: String,
    value: Value,
    ranges: &Option<Vec<AddressRange>>,
    depth: usize,
    found: &mut Vec<VisibleVariable>,
) -> Result<()> {
    let context = probe.context;
    let typed = Walk::new(context, false).finish(value.clone(), None);
    let unavailable = answer(typed.and_then(|typed| check_readable(probe, typed)))?.err();
    let before = found.len();
    if matches!(unavailable, Some(Unavailable::Aggregate | Unavailable::Split)) && depth < MEMBER_DEPTH {
        let steps = match known_type(context.target, value.type_id, value.unit)? {
            Some(array) if array.kind == TypeKind::Array => vec![(Step::Index(0), "[0]".to_owned())],
            Some(record) => {
                let members = answer(all_members(context.target, &record, value.unit))?.unwrap_or_default();
                let names = members
                    .iter()
                    .filter_map(|member| member.name.as_ref())
                    .filter(|name| is_identifier(name));
                names.take(MEMBERS_TRIED).map(|name| (Step::Dot(name.clone()), format!(".{name}"))).collect()
            }
            None => Vec::new(),
        };
        for (step, text) in steps {
            let mut walk = Walk::new(context, false);
            if found.len() - before < MEMBERS_SHOWN
                && let Ok(part) = answer(walk.step(value.clone(), &step, None))?
                && check_subscripts(&walk.subscripts).is_ok()
            {
                offer(probe, name.clone() + &text, part, ranges, depth + 1, found)?;
            }
        }
    }
    if found.len() == before && (depth == 0 || unavailable.is_none()) {
        found.push(VisibleVariable {
            name,
            type_name: context.target.type_name(value.type_id)?,
            unavailable,
            ranges: ranges.clone(),
        });
    }
    Ok(())
}

/// Fails unless a definition can record `typed`, as one field or as the several that stand for it.
fn check_readable(probe: &ProbeContext<'_>, typed: TypedValue) -> Outcome<()> {
    let lower = |typed| lower_reading(probe, Reading::Typed(typed)).map(drop);
    let parts = plain_parts(probe, &typed)?;
    if parts.is_empty() {
        return lower(typed);
    }
    let (count, mut reasons) = (parts.len(), Vec::new());
    for (_, part) in parts {
        reasons.extend(answer(Walk::new(probe.context, false).finish(part, None).and_then(lower))?.err());
    }
    match reasons.len() {
        0 => Ok(()),
        // The parts that can be read are then listed.
        lacking if lacking < count => Err(Unavailable::Split.into()),
        _ => Err(reasons.swap_remove(0).into()),
    }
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
