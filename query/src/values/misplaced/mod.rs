//! Locations that compilers are known to get wrong. Each is put right where that is certain, and is
//! left out otherwise. `fixtures/programs/misplaced.c`, `untracked.c` and `pieces.go` show them.

mod arithmetic;
mod pieces;
mod untracked;

use probedex_schema::{Arch, Base, Chain, Codegen, Location, Pointee, Register, Type, TypeKind, Variable};

use self::arithmetic::Producer;
use self::pieces::{
    MISPLACED, has_part, is_register, register_of, with_padding, with_parts, without_shared_registers,
    without_untracked_pieces,
};
use self::untracked::{is_untracked_register, place_by_convention};
use super::context::SiteContext;
use super::convention::{argument_register, is_passed_in_slot};
use super::locate::covers_body;
use super::outcome::Outcome;
use super::types::{bare_type, is_indirect, scalars};
use crate::error::Result;
use crate::languages::go::names::is_go;
use crate::reason::Unavailable;
use crate::site::Scope;

/// Whether `location` is in memory at `register` plus a constant, or is computed from there.
fn is_slot_from(location: &Location, register: Register) -> bool {
    has_part(location, |part| !is_register(part) && part.uses_register(&|other, _| other == register))
}

/// What can be trusted of `location`, which the DWARF gives `variable` at the site.
pub(super) fn trusted(
    context: &SiteContext<'_>,
    location: Location,
    variable: &Variable,
    scope: &Scope,
) -> Outcome<Location> {
    if is_slot_beside_sized_array(context, &location, variable, scope)? {
        return Ok(MISPLACED);
    }
    if may_be_overwritten_for_tail_call(context, &location, variable, scope)? {
        return Err(Unavailable::OldIndex.into());
    }
    let Some(found) = bare_type(context.target, variable.type_id, scope.instance.unit())? else {
        return Ok(location);
    };
    let Some(size) = found.size else { return Ok(location) };
    let location = if has_part(&location, is_computed_or_implicit) {
        with_parts(location, size.saturating_mul(8), |part, bits| {
            trusted_part(context, part, bits, &found, scope)
        })?
    } else {
        location
    };
    if is_untracked_register(context, &location, variable, scope)? {
        return place_by_convention(context, &location, variable, &found, scope);
    }
    let is_wide = size > context.target.arch().word_size.into();
    let is_aggregate = matches!(found.kind, TypeKind::Struct | TypeKind::Union | TypeKind::Array);
    if !is_wide && !is_aggregate {
        return Ok(location);
    }
    let is_readable = |register| context.target.arch().fetch(register).is_some();
    // No general register holds more than a word, so the DWARF names only one part of the value.
    if is_wide && register_of(&location).is_some_and(is_readable) {
        return Ok(MISPLACED);
    }
    if is_go(&scope.declaration) {
        return trusted_from_go(context, location, variable, &found, scope);
    }
    Ok(match context.target.codegen(&scope.instance)? {
        Codegen::StatementMarkers if is_aggregate => {
            trusted_from_gcc(context, location, variable, &found, scope)?
        }
        Codegen::StatementMarkers if is_untracked_register_pair(context, &location, variable, scope)? => {
            MISPLACED
        }
        Codegen::Optimized if is_aggregate && is_copied_late(context, &location, variable, scope)? => {
            MISPLACED
        }
        _ => location,
    })
}

fn is_computed_or_implicit(location: &Location) -> bool {
    matches!(
        location,
        Location::ComputedValue(_) | Location::ComputedMemory(_) | Location::ImplicitPointer(_)
    )
}

/// What can be trusted of `part`, which has `bits` of a variable of the type `found`, or all of it.
fn trusted_part(
    context: &SiteContext<'_>,
    part: Location,
    bits: u64,
    found: &Type,
    scope: &Scope,
) -> Outcome<Location> {
    let word_bits = u64::from(context.target.arch().word_size) * 8;
    let is_gcc = context.target.codegen(&scope.instance)? == Codegen::StatementMarkers;
    let producer = Producer { is_gcc, word_bits };
    Ok(match &part {
        Location::ComputedValue(expr) if !producer.describes_truly(expr, bits) => MISPLACED,
        Location::ComputedMemory(address) if !producer.describes_truly(address, word_bits) => MISPLACED,
        Location::ImplicitPointer(pointee) => {
            let location = trusted_pointee(context, pointee, found, scope)?;
            Location::ImplicitPointer(Pointee { location, ..**pointee }.into())
        }
        _ => part,
    })
}

/// What can be trusted of the variable that an implicit pointer points into. `holder` is the pointer's type, or
/// that of a struct that has the pointer. The variable's own type is not known, so a register is trusted only if
/// the pointer's type shows that it holds one member.
fn trusted_pointee(
    context: &SiteContext<'_>,
    pointee: &Pointee,
    holder: &Type,
    scope: &Scope,
) -> Outcome<Location> {
    let unit = scope.instance.unit();
    let target = if is_indirect(holder) { bare_type(context.target, holder.target, unit)? } else { None };
    let Some((target, start)) = target.zip(u64::try_from(pointee.offset).ok()) else { return Ok(MISPLACED) };
    let (start, bits) = (start.saturating_mul(8), target.size.unwrap_or(0).saturating_mul(8));
    let mut location = pointee.location.clone();
    if pointee.is_parameter {
        location = without_untracked_pieces(location);
    }
    location = with_parts(location, bits, |part, bits| trusted_part(context, part, bits, &target, scope))?;
    if !has_part(&location, is_register) {
        return Ok(location);
    }
    let Some(members) = scalars(context.target, &target, unit)? else { return Ok(MISPLACED) };
    // Whatever comes before counts as one more member.
    let before = Some(0..start).filter(|_| start > 0);
    let moved = members.iter().map(|bits| bits.start.saturating_add(start)..bits.end.saturating_add(start));
    Ok(without_shared_registers(location, &before.into_iter().chain(moved).collect::<Vec<_>>()))
}

/// Whether the registers are still as the caller of a function body set them.
fn is_at_call(context: &SiteContext<'_>, scope: &Scope) -> bool {
    !scope.instance.is_inlined()
        && (context.site.is_entry || context.site.point.address == scope.instance.address)
}

/// Whether the caller has just put `variable`, or its start or its address, in `register`.
fn has_arrived_in(
    context: &SiteContext<'_>,
    register: Register,
    variable: &Variable,
    scope: &Scope,
) -> Outcome<bool> {
    Ok(variable.parameter
        && is_at_call(context, scope)
        && argument_register(context, scope, variable)? == Some(register))
}

/// Whether the variable has such a location anywhere in the function.
fn is_ever(context: &SiteContext<'_>, variable: &Variable, test: impl Fn(&Location) -> bool) -> Result<bool> {
    for range in context.ranges_of(variable.position) {
        if test(&*context.target.location(range.location)?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What can be trusted of the location that Go gives a struct, a string or a slice.
fn trusted_from_go(
    context: &SiteContext<'_>,
    location: Location,
    variable: &Variable,
    found: &Type,
    scope: &Scope,
) -> Outcome<Location> {
    let scalars = || scalars(context.target, found, scope.instance.unit());
    Ok(match &location {
        Location::Pieces(pieces) => {
            scalars()?.and_then(|scalars| with_padding(pieces, &scalars)).map_or(MISPLACED, Location::Pieces)
        }
        // Only a capture is given from another register than the stack pointer, and its closure has all of it.
        Location::Memory(Chain { base: Base::Register(base), .. })
            if *base != context.target.arch().stack_pointer =>
        {
            location
        }
        // If only one member is used, Go gives that member's register and slot as those of the whole.
        _ if is_ever(context, variable, is_register)? && scalars()?.is_none_or(|all| all.len() > 1) => {
            MISPLACED
        }
        _ => location,
    })
}

/// What can be trusted of the location that optimising GCC gives `found`, a struct or an array.
fn trusted_from_gcc(
    context: &SiteContext<'_>,
    mut location: Location,
    variable: &Variable,
    found: &Type,
    scope: &Scope,
) -> Outcome<Location> {
    if is_untracked_reference(context, &location, variable, scope)? {
        return Ok(MISPLACED);
    }
    if is_at_call(context, scope) {
        return Ok(location);
    }
    if variable.parameter && !scope.instance.is_inlined() {
        location = without_untracked_pieces(location);
    }
    if !has_part(&location, is_register) {
        return Ok(location);
    }
    let scalars = scalars(context.target, found, scope.instance.unit())?;
    Ok(scalars.map_or(MISPLACED, |scalars| without_shared_registers(location, &scalars)))
}

/// arm64 passes a large struct by its address, which GCC does not track. It names, for the whole body,
/// the register that the address has at some point:
///
/// ```text
/// mov x25, x4    the struct is said to be at x25 before this too
/// ```
fn is_untracked_reference(
    context: &SiteContext<'_>,
    location: &Location,
    variable: &Variable,
    scope: &Scope,
) -> Outcome<bool> {
    let Location::Memory(Chain { base: Base::Register(register), .. }) = *location else {
        return Ok(false);
    };
    let arch = context.target.arch();
    Ok(variable.parameter
        && context.target.index.image().arch != Arch::X86_64
        && ![arch.stack_pointer, arch.frame_pointer].contains(&register)
        && context.ranges_of(variable.position).iter().any(|range| covers_body(&scope.instance, range))
        && !has_arrived_in(context, register, variable, scope)?)
}

/// On x86-64, GCC does not track an `__int128` parameter that arrives in `%rdi` and `%rsi`, say. It names,
/// for the whole body, the pair that it chose for it and may never fill. Where it does track one, it
/// misses writes such as that of `mul` to `%rdx`. So only the convention's pair at the entry is right.
fn is_untracked_register_pair(
    context: &SiteContext<'_>,
    location: &Location,
    variable: &Variable,
    scope: &Scope,
) -> Outcome<bool> {
    let Location::Pieces(pieces) = location else { return Ok(false) };
    let Some(low_half) = pieces.first().and_then(|piece| register_of(&piece.location)) else {
        return Ok(false);
    };
    Ok(context.target.index.image().arch == Arch::X86_64
        && !has_arrived_in(context, low_half, variable, scope)?)
}

/// On arm64, clang puts a struct parameter in the registers that it will be copied to, and its scheduler
/// then moves the copies later. rustc passes the halves as two parameters, which are not affected.
///
/// ```text
/// mov x22, x0    from here on, the struct is said to be in x22 and x21
/// mov x0, xzr
/// mov x21, x1
/// ```
fn is_copied_late(
    context: &SiteContext<'_>,
    location: &Location,
    variable: &Variable,
    scope: &Scope,
) -> Result<bool> {
    Ok(context.target.index.image().arch == Arch::Arm64
        && matches!(location, Location::Pieces(_))
        && variable.parameter
        && !scope.instance.is_inlined()
        && !is_at_call(context, scope)
        && !context.is_written_in(&["rs"])?)
}

/// A variable-length array makes GCC address the frame through the frame pointer. On arm64 and ppc64le
/// the slots in its location lists are then off by the room that it added for spills:
///
/// ```text
/// stp x29, x30, [sp, #-128]!
/// mov x29, sp
/// str x1, [x29, #104]          the slot is at CFA-24, and the DWARF says CFA+8
/// ```
///
/// A variable with one slot for its whole scope is right, and so is a stack parameter at the entry.
fn is_slot_beside_sized_array(
    context: &SiteContext<'_>,
    location: &Location,
    variable: &Variable,
    scope: &Scope,
) -> Result<bool> {
    if !matches!(context.target.index.image().arch, Arch::Arm64 | Arch::Ppc64le) {
        return Ok(false);
    }
    let arch = context.target.arch();
    Ok((is_slot_from(location, arch.frame_pointer) || is_slot_from(location, arch.stack_pointer))
        && !is_at_call(context, scope)
        && context.target.codegen(&scope.instance)? == Codegen::StatementMarkers
        && !context.whereabouts.is_in_fixed_slot(variable.position)
        && is_ever(context, variable, |other| is_slot_from(other, arch.frame_pointer))?)
}

/// On arm64, LLVM keeps a stack parameter in its slot while it writes a tail call's arguments there.
/// The indexer finds those writes, and format 1 was made without that.
fn may_be_overwritten_for_tail_call(
    context: &SiteContext<'_>,
    location: &Location,
    variable: &Variable,
    scope: &Scope,
) -> Result<bool> {
    Ok(context.target.has_old_index()
        && context.target.index.image().arch == Arch::Arm64
        && matches!(location, Location::Memory(_))
        && !context.site.is_entry
        && context.target.codegen(&scope.instance)? == Codegen::Optimized
        && is_passed_in_slot(context, scope, variable)?)
}
