//! Where a local variable is at a site.
//!
//! Compilers often give a variable one location for a whole function, though it is right only between the
//! prologue and the epilogue. Each function here finds one way in which that goes wrong.

use probedex_schema::{
    AddressRange, Base, Chain, Codegen, Expr, FlowKind, Instance, Location, LocationRange, Opaque, Register,
    Variable,
};

use super::context::SiteContext;
use super::convention::{is_passed_in_slot, register_by_convention};
use super::outcome::Outcome;
use super::scopes::{is_declared, is_given, range_here};
use crate::error::Result;
use crate::reason::{Gap, Unavailable};
use crate::site::Scope;
use crate::target::{after, first_statement_end, prologue_end};

/// Whether it is a static's, which is there before and after any call.
fn is_static(location: &Location) -> bool {
    match location {
        Location::Memory(chain) => chain.base == Base::Image,
        Location::ComputedMemory(address) => matches!(**address, Expr::ThisCpu(_)),
        other => *other == Location::Opaque(Opaque::PerCpu),
    }
}

/// Whether `range` is all of a function body, or all of its hot or its cold part.
pub(super) fn covers_body(instance: &Instance, range: &LocationRange) -> bool {
    let whole = AddressRange { start: range.start.address, end: range.end.address };
    !instance.is_inlined() && instance.ranges().any(|code| code == whole)
}

/// The register that a slot is given from for a whole body, though only the prologue sets it. A
/// function that realigns its stack uses one in place of its frame base.
fn fixed_base(scope: &Scope, range: &LocationRange, location: &Location) -> Option<Register> {
    let Location::Memory(Chain { base: Base::Register(base), .. }) = location else { return None };
    covers_body(&scope.instance, range).then_some(*base)
}

/// The range that gives `variable` its location at the site.
///
/// GCC binds some parameters of an inlined copy one view after its entry, still before its first
/// statement. Any later view can follow an assignment.
fn range_of<'c>(
    context: &'c SiteContext<'_>,
    variable: &Variable,
    scope: &Scope,
) -> Option<&'c LocationRange> {
    let point = context.site.point;
    let is_fresh = variable.parameter && context.site.is_entry && point == scope.instance.entry();
    let bound_next = || context.whereabouts.range_at(variable.position, after(point)).filter(|_| is_fresh);
    range_here(context, variable.position).or_else(bound_next)
}

/// The location of `variable` at the site, if the variable is really there by now and still is. For a
/// parameter whose stack slot is not filled yet, it is the register that the calling convention gives.
pub(super) fn locate(context: &SiteContext<'_>, variable: &Variable) -> Outcome<Location> {
    let Some(scope) = &context.site.scope else { return Err(Unavailable::NoDebugInfo.into()) };
    let Some(range) = range_of(context, variable, scope) else {
        let is_anywhere = !context.ranges_of(variable.position).is_empty();
        return Err(if is_anywhere {
            Unavailable::NotLiveHere { nearest: None }
        } else {
            context.needs_dwarf(Gap::Place).unwrap_or(Unavailable::OptimizedOut)
        }
        .into());
    };
    let location = Location::clone(&*context.target.location(range.location)?);
    if is_static(&location) || is_in_go_closure(context, variable, &location) {
        return Ok(location);
    }
    // A slot for the whole function comes in two forms: one that the index lists as fixed, and one that
    // is given from some register, `base`.
    let is_in_frame = context.whereabouts.is_in_fixed_slot(variable.position);
    let base = fixed_base(scope, range, &location).filter(|_| !is_in_frame);
    if base.is_some_and(|base| is_lost_scratch_base(context, variable, base)) {
        return Err(Unavailable::UnknownFrame.into());
    }
    // Whether it has one stack slot for its whole life.
    let is_in_slot =
        is_in_frame || base.is_some() && context.target.codegen(&scope.instance)? == Codegen::Unoptimized;
    let needs_frame = is_in_slot || base.is_some_and(|base| !is_argument_register(context, base));
    if needs_frame && ignores_epilogue(context, scope, range)? {
        return Err(Unavailable::UnknownFrame.into());
    }
    if is_uninitialized(context, variable, is_in_slot) {
        return Err(Unavailable::NotYetDeclared.into());
    }
    if is_given(context, variable) && is_in_slot && !is_slot_filled(context, scope, variable)? {
        return Ok(register_by_convention(context, scope, variable)?.ok_or(Unavailable::NotYetStored)?);
    }
    if context.overwrites_below_stack && is_below_stack(&location, context.target.arch().stack_pointer) {
        return Err(Unavailable::BelowStack.into());
    }
    Ok(location)
}

/// Whether `variable` is one that a Go closure has captured, and the site is the closure's entry. No other local
/// has a place there but a stack slot.
fn is_in_go_closure(context: &SiteContext<'_>, variable: &Variable, location: &Location) -> bool {
    let stack_pointer = context.target.arch().stack_pointer;
    context.site.is_in_go()
        && !variable.parameter
        && context.site.sees_arguments()
        && location.uses_register(&|register, offset| register != stack_pointer && offset > 0)
}

/// Whether arguments are passed in `register`, so that any call may overwrite it.
fn is_argument_register(context: &SiteContext<'_>, register: Register) -> bool {
    context.target.arch().argument_registers.contains(&register.0)
}

/// For an over-aligned local, GCC 12 can give one location for the whole body, from a register that any call
/// may overwrite. Nothing says where in the body that register really has the address.
fn is_lost_scratch_base(context: &SiteContext<'_>, variable: &Variable, base: Register) -> bool {
    !variable.parameter && !context.site.is_entry && is_argument_register(context, base)
}

/// Whether a local's location still holds whatever was there before. No local has a value at the entry, and
/// a stack slot is described from the start of the function:
///
/// ```text
/// prepare();      the slot of `n` has a location here too
/// int n = 5;
/// ```
fn is_uninitialized(context: &SiteContext<'_>, variable: &Variable, is_in_slot: bool) -> bool {
    !is_given(context, variable) && (context.site.is_entry || is_in_slot && !is_declared(context, variable))
}

/// Whether any of `location` is below the stack pointer, as a slot is once the epilogue has released it.
fn is_below_stack(location: &Location, stack_pointer: Register) -> bool {
    location.uses_register(&|register, offset| register == stack_pointer && offset < 0)
}

/// Whether the site may be in the epilogue, and `range` goes on through it as if the frame were still there:
///
/// ```text
/// add $0x28,%rsp    one row of the line table starts here and runs up to the return
/// pop %rbx          from here on a slot that is given from %rbx, or by clang from %rsp, is wrong
/// ret
/// ```
///
/// Call-frame information says nothing of a third register that slots are given from, and clang's can leave
/// out the epilogue. So any site that is inside the last row, and not at its start, is in doubt.
fn ignores_epilogue(context: &SiteContext<'_>, scope: &Scope, range: &LocationRange) -> Result<bool> {
    let address = context.site.point.address;
    if context.site.is_entry || scope.instance.is_inlined() {
        return Ok(false);
    }
    let rows = context.target.rows_near(address)?;
    let mut spans = rows.iter().map(|(_, row)| row.range());
    let Some(row) = spans.find(|row| row.start < address && row.contains(address)) else {
        return Ok(false);
    };
    let next = context.target.code_at(address)?.and_then(|code| code.flows().find(|flow| flow.end > address));
    let exit = next.filter(|flow| flow.kind == FlowKind::Leave).map(|flow| flow.end);
    let exit = exit.or_else(|| Some(scope.instance.ranges().find(|body| body.contains(address))?.end));
    Ok(range.start.address <= row.start && exit.is_some_and(|exit| exit <= row.end.min(range.end.address)))
}

/// Whether the stack slot of `parameter` has its value yet. The DWARF gives the slot for the whole function,
/// though only the prologue fills it:
///
/// ```text
/// push %rbp
/// mov  %rsp,%rbp
/// mov  %edi,-0x14(%rbp)    the parameter is said to be at -0x14(%rbp) before this too
/// ```
fn is_slot_filled(context: &SiteContext<'_>, scope: &Scope, parameter: &Variable) -> Result<bool> {
    let (target, instance, address) = (context.target, &scope.instance, context.site.point.address);
    let is_unoptimized = || Result::Ok(target.codegen(instance)? == Codegen::Unoptimized);
    if instance.is_inlined() {
        return Ok(!context.site.is_entry || is_unoptimized()?);
    }
    let is_passed_in_slot = is_passed_in_slot(context, scope, parameter)?;
    if address == instance.address {
        return Ok(is_passed_in_slot);
    }
    let Some(end) = prologue_end(target, instance)? else { return Ok(false) };
    if address < end {
        // Code below the entry is a `.cold` part, which runs after the prologue.
        return Ok(address < instance.address);
    }
    // An optimiser moves the store in among the instructions of the first statement.
    Ok(is_passed_in_slot || is_unoptimized()? || address >= first_statement_end(target, instance, end)?)
}
