//! From a spec to its clauses: make the plan, then lower it.

use std::cell::RefCell;
use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use foldhash::HashSet;
use probedex_schema::Arch;

use super::attach::attach_point;
use super::clause::{BpftraceVariable, Clause};
use super::code::Coder;
use super::values::show;
use crate::backend::tracefs::{
    Omission, Probe, ProbeContext, Setup, adjust_function_start, argument_name, check_probe,
    needs_return_instruction, place_of, place_sites, with_nearest_live,
};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::plan::{NamedValue, Plan, Reading, ValueName};
use crate::reason::{BpftraceLimit, SiteReason, Unavailable};
use crate::site::{Site, Skipped};
use crate::sites::keep_one_of_folded;
use crate::spec::Spec;
use crate::target::Target;
use crate::values::Stop;

/// The stack of a BPF program.
const STACK_BYTES: usize = 512;
/// What bpftrace needs of it for itself: a string as it is read, and a few words.
const STACK_KEPT_FREE: usize = 96;

/// Answers `spec` with the clauses of a bpftrace program. Each sets a variable for every argument, and then
/// runs `action`, or else prints them. It fails as [`Request::resolve`](crate::Request::resolve) does.
///
/// Of `options`, those about events, fields and the boot do not count.
pub fn resolve_for_bpftrace(
    target: &Target<'_>,
    spec: &Spec,
    options: &Options,
    action: Option<&str>,
) -> Result<Probe<Clause>> {
    if !matches!(target.index.image().arch, Arch::X86_64 | Arch::Arm64) {
        return Err(Error::Unsupported("bpftrace programs can be made for x86-64 and arm64 only"));
    }
    let options = Options { at_boot: false, fprobes: false, clash_proof: false, ..options.clone() };
    let setup = Setup::new(target, spec, &options)?;
    let mut probe = lower(&setup, Plan::new(target, spec, &options, &setup.rules)?)?;
    check_probe(target, spec, &options, &mut probe)?;
    if let Some(action) = action {
        give_action(&mut probe, action.into());
        check_probe(target, spec, &options, &mut probe)?;
    }
    Ok(probe)
}

fn lower(setup: &Setup<'_>, mut plan: Plan<'_>) -> Result<Probe<Clause>> {
    let target = plan.target;
    let mut sites = place_sites(setup, std::mem::take(&mut plan.sites), |site| {
        Ok(variables_at(setup, &plan, site)?
            .1
            .iter()
            .any(|omission| needs_return_instruction(&omission.reason)))
    })?;
    keep_one_of_folded(target, &mut sites)?;
    let (mut probe, mut seen) = (Probe::default(), HashSet::default());
    for planned in sites {
        let mut site = planned.clone();
        adjust_function_start(setup, &plan, &mut site)?;
        // Some builds of bpftrace take no offset in a program, so unoptimised code is probed at its first
        // instruction, and not after its prologue, if every value is to be had there.
        let mut later_omissions = None;
        if site.point != planned.point {
            let (later, omitted) = variables_at(setup, &plan, &site)?;
            if variables_at(setup, &plan, &planned)?.0.len() == later.len() {
                // What is left out even after the prologue has a better reason than an empty slot.
                (site, later_omissions) = (planned, Some(omitted));
            }
        }
        let is_return_probe = setup.mode.is_return && !site.is_on_return_instruction();
        let attached = match place_of(setup, &site)? {
            Ok(place) => attach_point(target, &site, place, is_return_probe)?,
            Err(reason) => Err(reason),
        };
        let attach_point = match attached {
            Ok(attach_point) => attach_point,
            Err(reason) => {
                probe.skipped.push(Skipped { site, reason });
                continue;
            }
        };
        let (variables, omitted) = variables_at(setup, &plan, &site)?;
        let omitted = later_omissions.unwrap_or(omitted);
        let event = setup.event_stem(&site)? + if setup.mode.is_return { "__return" } else { "" };
        if seen.insert((attach_point.clone(), event.clone(), variables.clone())) {
            let is_at_offset =
                target.holder(site.address())?.is_some_and(|(_, start)| start != site.address());
            probe.sites.push(Clause {
                site,
                event,
                variables,
                omitted,
                attach_point,
                action: None,
                is_at_offset,
            });
        } else {
            probe.skipped.push(Skipped { site, reason: SiteReason::Duplicate });
        }
    }
    Ok(probe)
}

/// The variables that `site` has, and the arguments that it lacks.
fn variables_at(
    setup: &Setup<'_>,
    plan: &Plan<'_>,
    site: &Site,
) -> Result<(Vec<BpftraceVariable>, Vec<Omission>)> {
    let context = plan.context(site)?;
    let probe = ProbeContext::new(&context, setup.mode);
    let (mut variables, mut omitted) = (Vec::<BpftraceVariable>::new(), Vec::new());
    // A value that is left out keeps its name, so that a name means the same in every clause.
    let mut taken: Vec<CompactString> =
        plan.spec.arguments.iter().filter_map(|argument| Some(argument.name.as_ref()?.into())).collect();
    let mut room = STACK_BYTES - STACK_KEPT_FREE;
    for (number, NamedValue { name, expression, position, reading, failed_step, .. }) in
        (1..).zip(plan.values(&context)?)
    {
        let saved = RefCell::default();
        let coder = Coder::new(&context, setup.mode.is_return, &saved);
        let shown = reading.map_err(|reason| Stop::Unavailable(reason, failed_step)).and_then(|reading| {
            if position.is_some_and(|position| plan.spec.arguments[position].ip_version.is_some()) {
                return Err(Unavailable::BeyondBpftrace(BpftraceLimit::IpAddress).into());
            }
            let local = if let Reading::Typed(typed) = &reading { typed.value.local } else { None };
            with_nearest_live(&probe, local, show(&probe, coder, reading))
        });
        let is_taken = |name: &str| taken.iter().any(|other| other == name);
        let name = match name {
            ValueName::Given(name) => name,
            // `count $params` asks for `count` twice.
            ValueName::Derived(name)
                if variables
                    .iter()
                    .any(|other| other.name == name && shown.as_ref().ok() == Some(&other.shown)) =>
            {
                continue;
            }
            ValueName::Derived(name) => argument_name(&name, is_taken),
            ValueName::Numbered => argument_name(&format_compact!("arg{number}"), is_taken),
        };
        taken.push(name.clone());
        let fitting = shown.and_then(|shown| {
            let full = Unavailable::BeyondBpftrace(BpftraceLimit::Stack { limit: STACK_BYTES });
            room = room.checked_sub(shown.stack_bytes()).ok_or(full)?;
            Ok(shown)
        });
        match fitting {
            Ok(shown) => variables.push(BpftraceVariable { name, shown, registers: saved.take() }),
            Err(Stop::Failed(error)) => return Err(*error),
            Err(Stop::Unavailable(reason, span)) => {
                omitted.push(Omission {
                    expression,
                    reason: context.reason_at_shared_code(reason),
                    position,
                    span,
                });
            }
        }
    }
    Ok((variables, omitted))
}

/// Gives each clause `action`, and leaves out those that lack a variable that it uses. bpftrace would refuse the
/// whole program for one of those.
fn give_action(probe: &mut Probe<Clause>, action: Arc<str>) {
    let is_set_in =
        |clause: &Clause, name: &str| clause.variables.iter().any(|variable| variable.name == name);
    let words = action
        .split('$')
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next());
    // Any other variable is the action's own.
    let used: Vec<&str> =
        words.filter(|name| probe.sites.iter().any(|clause| is_set_in(clause, name))).collect();
    for clause in std::mem::take(&mut probe.sites) {
        if used.iter().all(|name| is_set_in(&clause, name)) {
            probe.sites.push(Clause { action: Some(action.clone()), ..clause });
        } else {
            probe.skipped.push(Skipped { site: clause.site, reason: SiteReason::ActionLacksValue });
        }
    }
}
