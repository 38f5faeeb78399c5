//! The second probe that a return can need, at the entry of its function.

use compact_str::format_compact;

use super::definition::{Argument, Definition};
use super::fetches::{Arguments, ProbeContext};
use super::mode::Mode;
use super::placement::{adjust_function_start, place_of};
use super::probe::{EntryProbe, ProbedSite};
use super::setup::Setup;
use crate::error::Result;
use crate::languages::go::calls::stack_check_around;
use crate::plan::{NamedValue, Plan};
use crate::reason::SiteReason;
use crate::site::{Placement, Site};
use crate::sites::ProbeRules;
use crate::spec::{Pairing, Spec};

/// Whether `value` is one that `spec` reads as the call begins, though its event is the return.
pub(super) fn is_read_at_entry(spec: &Spec, value: &NamedValue<'_>) -> bool {
    spec.pairing == Pairing::ValuesAtEntry
        && value.position.is_some_and(|position| !spec.arguments[position].expression.reads_return_value())
}

/// Gives `probed`, a return, the probe on its entry if it needs one. `kept` are the fields that its recipes
/// want from there.
pub(super) fn add_entry_probe(
    setup: &Setup<'_>,
    plan: &Plan<'_>,
    probed: &mut ProbedSite,
    kept: Vec<Argument>,
) -> Result<std::result::Result<(), SiteReason>> {
    if kept.is_empty() && plan.spec.pairing == Pairing::AsNeeded {
        return Ok(Ok(()));
    }
    let site = entry_site(setup, plan, &probed.site)?;
    let place = match place_of(setup, &site)? {
        Ok(place) => place,
        Err(reason) => return Ok(Err(reason)),
    };
    let context = plan.context(&site)?;
    let mut values = plan.values(&context)?;
    values.retain(|value| is_read_at_entry(plan.spec, value));
    let probe = ProbeContext::new(&context, Mode { is_return: false, ..setup.mode });
    let mut own = Arguments::lower(&probe, plan.spec, values.into_iter(), place.text_length())?;
    probed.omitted.append(&mut own.omitted);

    let (mut arguments, address) = (own.fields.list, site.address());
    let first_kept = arguments.len();
    let renamed = |(number, field)| Argument { name: format_compact!("__kept{number}"), ..field };
    arguments.extend(kept.into_iter().enumerate().map(renamed));
    let definition = Definition {
        is_return: false,
        is_on_return_instruction: false,
        max_active: None,
        place,
        arguments,
        ..probed.definition.clone()
    };
    probed.entry = Some(Box::new(EntryProbe { definition, address, values: own.values, first_kept }));
    Ok(Ok(()))
}

/// A return probe is at the entry already. A probe on a return instruction is not.
fn entry_site(setup: &Setup<'_>, plan: &Plan<'_>, of_return: &Site) -> Result<Site> {
    let mut site = of_return.clone();
    if site.is_on_return_instruction() {
        site.placement = Placement::AtPoint;
        // Go runs its stack check again after it has grown the stack.
        if site.is_in_go()
            && let Some(check) = stack_check_around(setup.target, site.point.address)?
        {
            site.placement = Placement::LocalEntry(check.test.end);
        }
        site.obstacle = setup.rules.refusal_at(site.address())?.map(SiteReason::Refused);
        adjust_function_start(setup, plan, &mut site)?;
    }
    Ok(site)
}
