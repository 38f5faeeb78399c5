//! The variables of a Go function, where they differ from those of C.

use probedex_schema::{AddressOwner, Location, Variable};

use super::context::SiteContext;
use super::globals::find_global;
use super::outcome::Outcome;
use super::scopes::{is_declared, range_here};
use super::storage::Storage;
use super::value::Value;
use crate::error::Result;
use crate::languages::go::calls::stack_check_around;
use crate::languages::go::convention::Signature;
use crate::languages::go::names::package_of;
use crate::reason::Unavailable;
use crate::site::Scope;

/// The function of the site, if it is written in Go.
pub(super) fn go_scope<'c>(context: &'c SiteContext<'_>) -> Option<&'c Scope> {
    context.site.scope.as_ref().filter(|_| context.site.is_in_go())
}

/// The variable `name` of the package that the site's function is in.
pub(super) fn own_global(context: &SiteContext<'_>, name: &str) -> Outcome<Option<Value>> {
    let Some(scope) = go_scope(context) else { return Ok(None) };
    find_global(context, &format!("{}.{name}", package_of(&scope.declaration.name)))
}

/// The number of the result that `variable` is. Go 1.26 can declare a result twice, so its name decides.
fn result_number(variables: &[Variable], scope: &Scope, variable: &Variable) -> Option<usize> {
    let mut results = scope.declaration.signature().filter(|item| item.is_result);
    let is_namesake = |result: &Variable| !variable.nested && result.name == variable.name;
    results.position(|item| variables.get(item.position as usize).is_some_and(is_namesake))
}

/// Whether `$vars` has `variable`, if that is a result. At a return it has them all, and elsewhere none that
/// the source gives no name.
pub(super) fn is_result_at_hand(context: &SiteContext<'_>, variable: &Variable) -> Option<bool> {
    let scope = go_scope(context)?;
    if context.site.is_on_return_instruction() {
        return result_number(&context.variables, scope, variable).map(|_| true);
    }
    let number = result_number(&context.variables, scope, variable)?;
    (variable.name == format!("ret{number}")).then_some(false)
}

/// `variable`, or its copy on the heap if it is a parameter that has been moved there by now.
pub(super) fn current_copy<'c>(context: &'c SiteContext<'_>, variable: &'c Variable) -> &'c Variable {
    let mut moved = context.on_heap.iter().filter_map(|&position| context.variables.get(position as usize));
    let is_copy = |copy: &&Variable| {
        variable.parameter && !copy.nested && copy.name == variable.name && is_declared(context, copy)
    };
    moved.find(is_copy).unwrap_or(variable)
}

/// The variable on the heap that `pointer` leads to. At a return, a result has been copied back from there.
pub(super) fn on_heap(context: &SiteContext<'_>, pointer: Value) -> Result<Value> {
    let found = context.target.stripped_type(pointer.type_id)?;
    let variable = pointer.local.and_then(|position| context.variables.get(position as usize));
    let is_returned = variable.is_some_and(|variable| is_result_at_hand(context, variable) == Some(true));
    let storage = if is_returned {
        pointer.storage
    } else {
        pointer.storage.and_then(|storage| storage.pointee(false, context.target.arch()))
    };
    Ok(Value { storage, type_id: found.and_then(|found| found.target), ..pointer })
}

/// Where the calling convention has `variable`, if it is a result at a return or a parameter at the entry.
/// `None` leaves the answer to the DWARF.
pub(super) fn location_by_convention(
    context: &SiteContext<'_>,
    variable: &Variable,
) -> Outcome<Option<Location>> {
    let Some(scope) = go_scope(context).filter(|scope| !scope.instance.is_inlined()) else { return Ok(None) };
    let (target, address) = (context.target, context.site.point.address);
    if context.site.is_on_return_instruction()
        && let Some(number) = result_number(&context.variables, scope, variable)
    {
        return result_location(context, scope, number).map(Some);
    }
    let check = stack_check_around(target, address)?;
    // The DWARF takes this code for the end of the function, though it runs before the start.
    if check.is_some_and(|check| check.growth.contains(address)) {
        return Err(Unavailable::Misplaced.into());
    }
    let has_not_begun = address <= check.map_or(scope.instance.address, |check| check.test.end);
    let Some(signature) =
        (variable.parameter && has_not_begun).then(|| Signature::of(target, scope)).transpose()?.flatten()
    else {
        return Ok(None);
    };
    if let Some(location) = signature.parameter(variable) {
        return Ok(Some(location));
    }
    let stated =
        range_here(context, variable.position).map(|range| target.location(range.location)).transpose()?;
    if matches!(stated.as_deref(), Some(Location::Memory(_))) && signature.may_be_in_registers(variable) {
        return Err(Unavailable::NotYetStored.into());
    }
    Ok(None)
}

fn result_location(context: &SiteContext<'_>, scope: &Scope, number: usize) -> Outcome<Location> {
    let location = Signature::of(context.target, scope)?.and_then(|signature| signature.result(number));
    Ok(location.ok_or(Unavailable::NoReturnValue(
        "the DWARF does not show where Go's convention puts this result",
    ))?)
}

/// `$retval` at a return instruction of a Go function, which is its first result.
pub(super) fn first_result(context: &SiteContext<'_>, scope: &Scope) -> Outcome<Value> {
    if scope.declaration.returns.is_none() {
        let is_compiled = Signature::of(context.target, scope)?.is_some();
        let why = if is_compiled {
            "the function has no result"
        } else {
            "the DWARF describes no result of this function"
        };
        return Err(Unavailable::NoReturnValue(why).into());
    }
    let storage = Storage::new(result_location(context, scope, 0)?, AddressOwner::Target);
    Ok(Value::new(Ok(storage), scope.declaration.returns, scope.instance.unit()))
}
