//! Where the calling convention puts a parameter, for the cases in which the DWARF does not say or is wrong.

use probedex_schema::{Arch, Base, Chain, Codegen, Location, Register, TypeId, TypeKind, Variable};

use super::context::SiteContext;
use super::outcome::Outcome;
use super::types::bare_type;
use crate::error::Result;
use crate::languages::go::names::is_go;
use crate::site::Scope;

/// Whether the slot of `parameter` is one that the caller filled.
pub(super) fn is_passed_in_slot(
    context: &SiteContext<'_>,
    scope: &Scope,
    parameter: &Variable,
) -> Result<bool> {
    let (arch, entry) = (context.target.arch(), scope.instance.entry());
    let first = context.whereabouts.range_at(parameter.position, entry);
    let location = first.map(|range| context.target.location(range.location)).transpose()?;
    Ok(matches!(location.as_deref(), Some(Location::Memory(chain) | Location::Value(chain))
        if chain.base == Base::Register(arch.stack_pointer) && chain.offset >= arch.first_stack_argument))
}

/// At the entry of an unoptimised C function whose parameters are plain integers and pointers,
/// the calling convention says which register has each.
pub(super) fn register_by_convention(
    context: &SiteContext<'_>,
    scope: &Scope,
    variable: &Variable,
) -> Outcome<Option<Location>> {
    let is_plain_c = scope.declaration.linkage_name.is_none()
        && !is_go(&scope.declaration)
        && context.target.codegen(&scope.instance)? == Codegen::Unoptimized;
    let is_integer = is_integer_within(context, variable.type_id, 8, scope)?;
    if !(is_plain_c && is_integer && context.site.sees_arguments()) {
        return Ok(None);
    }
    let register = argument_register(context, scope, variable)?;
    Ok(register.map(|register| Location::Value(Chain::new(Base::Register(register), 0))))
}

/// Whether the type is `void`, or an integer or a pointer of at most `size` bytes.
fn is_integer_within(
    context: &SiteContext<'_>,
    type_id: Option<TypeId>,
    size: u64,
    scope: &Scope,
) -> Outcome<bool> {
    Ok(bare_type(context.target, type_id, scope.instance.unit())?.is_none_or(|found| {
        matches!(found.kind, TypeKind::Integer | TypeKind::Pointer | TypeKind::Enum)
            && found.size <= Some(size)
    }))
}

/// The next free argument register at `parameter`, if those before it are plain integers and pointers.
pub(super) fn argument_register(
    context: &SiteContext<'_>,
    scope: &Scope,
    parameter: &Variable,
) -> Outcome<Option<Register>> {
    // A struct that is returned can take a register for its address.
    if !matches!(context.target.index.image().arch, Arch::X86_64 | Arch::Arm64)
        || !is_integer_within(context, scope.declaration.returns, 16, scope)?
    {
        return Ok(None);
    }
    let earlier = context.variables.iter().take(parameter.position as usize).filter(|other| other.parameter);
    for other in earlier.clone() {
        if !is_integer_within(context, other.type_id, 8, scope)? {
            return Ok(None);
        }
    }
    Ok(context.target.arch().argument_registers.get(earlier.count()).copied().map(Register))
}
