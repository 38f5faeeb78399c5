//! Where exactly the probe on the entry of a function goes.

use probedex_schema::{Arch, Codegen, Point};

use crate::backend::tracefs::definition::ProbeKind;
use crate::backend::tracefs::setup::Setup;
use crate::error::Result;
use crate::plan::Plan;
use crate::reason::SiteReason;
use crate::site::{Placement, Site};
use crate::sites::ProbeRules;
use crate::spec::{PlaceSpec, Position};
use crate::target::prologue_end;

/// Moves a site at the start of a function to where its probe belongs, unless the spec gave the address.
pub(crate) fn adjust_function_start(setup: &Setup<'_>, plan: &Plan<'_>, site: &mut Site) -> Result<()> {
    let (target, mode) = (setup.target, setup.mode);
    let is_exact =
        matches!(plan.spec.place, PlaceSpec::Address { .. } | PlaceSpec::Function(_, Position::Offset(_)));
    if is_exact || site.is_on_return_instruction() || !site.is_function_start() || site.obstacle.is_some() {
        return Ok(());
    }
    if starts_with_loop(setup, site)? {
        site.obstacle = Some(SiteReason::StartsWithLoop);
        return Ok(());
    }
    if target.index.image().arch == Arch::Ppc64le {
        let distance = target.code_at(site.point.address)?.map_or(0, |code| code.entry_offset.into());
        site.placement = Placement::LocalEntry(site.point.address.plus(distance));
    }
    // Unoptimised code describes its parameters by stack slots, which only the prologue fills.
    let reads_frame = plan.reads_variables && !mode.is_return && mode.kind != ProbeKind::Fprobe;
    if let Some(scope) = site.scope.as_ref().filter(|_| reads_frame && !site.is_in_go())
        && scope.instance.in_fixed_slots().next().is_some()
        && target.codegen(&scope.instance)? == Codegen::Unoptimized
        && let Some(end) = prologue_end(target, &scope.instance)?
        // A function that starts with a loop would fire on every round. The prologue of a variadic function has
        // a jump too, past the stores of its vector registers.
        && !target.graph(scope.instance.id)?.is_jumped_back_to(end)
        && setup.rules.refusal_at(end)?.is_none()
    {
        (site.placement, site.point) = (Placement::AtPoint, Point::first(end));
    }
    Ok(())
}

/// Whether a jump leads back to `entry`. A kernel function starts with its ftrace site, which no loop includes.
pub(super) fn starts_with_loop(setup: &Setup<'_>, entry: &Site) -> Result<bool> {
    let Some(scope) = entry.scope.as_ref().filter(|_| setup.mode.kind == ProbeKind::Uprobe) else {
        return Ok(false);
    };
    Ok(setup.target.graph(scope.instance.id)?.is_jump_target(entry.address()))
}
