//! Functions in which GCC has tracked no variable.
//!
//! It gives up on a few optimised functions, and on all of them with `-fno-var-tracking`. Each variable then has
//! one register for its whole scope, though it is there only for a while. From Debian's Linux 6.12:
//!
//! ```text
//! ip_rt_update_pmtu:       `skb` is said to be in %rbx throughout, and `confirm_neigh` in %r8
//!   test %rdx,%rdx
//!   je   1f
//!   mov  %rdx,%rbx         `skb` gets there only now, and only on this path
//!   mov  0xe0(%rax),%r8d   `confirm_neigh` is gone
//!   ...
//! 1: mov (%rsi),%ebx
//! ```
//!
//! The DWARF does not say which functions these are. The sign is a parameter that starts in a register in which
//! no argument can arrive.

use probedex_schema::{
    AddressRange, Arch, Base, Chain, Codegen, Instance, Location, LocationRange, Point, Register, Type,
    TypeKind, Variable,
};

use super::pieces::{MISPLACED, register_of};
use crate::error::Result;
use crate::site::Scope;
use crate::target::Target;
use crate::values::context::SiteContext;
use crate::values::convention::argument_register;
use crate::values::locate::covers_body;
use crate::values::outcome::Outcome;
use crate::values::types::is_indirect;

fn general_register(target: &Target<'_>, location: &Location) -> Option<Register> {
    register_of(location).filter(|&register| target.arch().fetch(register).is_some())
}

/// Whether `location` is the one register of `variable`, in an untracked function or in a copy inlined there.
pub(super) fn is_untracked_register(
    context: &SiteContext<'_>,
    location: &Location,
    variable: &Variable,
    scope: &Scope,
) -> Result<bool> {
    let target = context.target;
    let mut places = context.ranges_of(variable.position).iter().map(|range| range.location);
    // Reading the unit and the body doubles the cost of an inlined site.
    let is_plainly_tracked = || {
        variable.parameter
            && scope.instance.is_inlined()
            && !has_one_place_for_its_scope(context, variable, &scope.instance)
    };
    let is_suspect = matches!(target.index.image().arch, Arch::X86_64 | Arch::Arm64)
        && general_register(target, location).is_some()
        && places.next().is_some_and(|first| places.all(|other| other == first))
        && !is_plainly_tracked()
        && target.codegen(&scope.instance)? == Codegen::StatementMarkers;
    match scope.instance.body {
        Some(body) if is_suspect && scope.instance.is_inlined() => target.is_untracked(body, || {
            let body = target.instance(body)?;
            has_impossible_parameter(target, &body, body.locations())
        }),
        Some(body) if is_suspect => target.is_untracked(body, || {
            has_impossible_parameter(target, &scope.instance, context.whereabouts.all().iter().copied())
        }),
        _ => Ok(false),
    }
}

/// Whether `variable` has a location from the first view of all the code of `instance`, as an untracked one does.
/// A tracked one mostly gets its location at a later view.
fn has_one_place_for_its_scope(context: &SiteContext<'_>, variable: &Variable, instance: &Instance) -> bool {
    let is_given = |code: AddressRange| {
        let first = context.whereabouts.range_at(variable.position, Point::first(code.start));
        first.is_some_and(|range| code.end <= range.end.address)
    };
    instance.ranges().filter(|code| code.start < code.end).all(is_given)
}

/// Whether `ranges` keep a parameter of `body`, from its first instruction on, where no argument arrives.
fn has_impossible_parameter(
    target: &Target<'_>,
    body: &Instance,
    ranges: impl Iterator<Item = LocationRange>,
) -> Result<bool> {
    let carries_no_argument = |register: Register| !target.arch().argument_registers.contains(&register.0);
    for range in ranges.filter(|range| range.start.address == body.address && covers_body(body, range)) {
        if general_register(target, &*target.location(range.location)?).is_some_and(carries_no_argument) {
            let variables = target.variables(&*target.declaration(body.declaration)?)?;
            if variables.get(range.variable as usize).is_some_and(|variable| variable.parameter) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Where an untracked `variable` of the type `found` is, if the calling convention tells. It does so only at the
/// first instruction, and not for a clone such as `f.isra.0`, which has a convention of its own.
pub(super) fn place_by_convention(
    context: &SiteContext<'_>,
    claimed: &Location,
    variable: &Variable,
    found: &Type,
    scope: &Scope,
) -> Outcome<Location> {
    let (target, entry) = (context.target, scope.instance.address);
    let has_just_arrived =
        variable.parameter && !scope.instance.is_inlined() && context.site.point.address == entry;
    if !has_just_arrived
        || found.size > Some(target.arch().word_size.into())
        || target.holder(entry)?.is_none_or(|(symbol, _)| symbol.contains('.'))
    {
        return Ok(MISPLACED);
    }
    // A float, or a struct that has one, arrives in another kind of register.
    let is_integer = matches!(found.kind, TypeKind::Integer | TypeKind::Enum) || is_indirect(found);
    Ok(match argument_register(context, scope, variable)? {
        Some(register) if is_integer || register_of(claimed) == Some(register) => {
            Location::Value(Chain::new(Base::Register(register), 0))
        }
        _ => MISPLACED,
    })
}
