//! `$retval`: a function's result, with its type.

use probedex_schema::{AddressOwner, Base, Chain, Location, Role, Type, TypeKind};

use super::context::SiteContext;
use super::go::first_result;
use super::outcome::Outcome;
use super::storage::Storage;
use super::types::{bare_type, is_indirect};
use super::value::Value;
use crate::reason::Unavailable;

/// Whether the debuginfo decides what `$retval` is. Otherwise it is taken to be the result register. An
/// assembler describes a function's code, and nothing of its types.
pub(crate) fn has_prototype(context: &SiteContext<'_>) -> Outcome<bool> {
    let Some(scope) = &context.site.scope else { return Ok(false) };
    // The functions that BTF leaves out are C all the same, and may return nothing.
    if let Some(has_btf) = context.target.object.has_btf {
        return Ok(has_btf || scope.instance.role == Role::CallWithoutResult);
    }
    if !context.has_dwarf() {
        return Ok(false);
    }
    if context.site.is_in_go() {
        return Ok(true);
    }
    let returns = bare_type(context.target, scope.declaration.returns, scope.instance.unit())?;
    Ok(returns.map_or(scope.declaration.file.is_some(), |returns| returns.kind != TypeKind::Other))
}

/// The result of the site's function, if it is in the architecture's result register.
pub(crate) fn return_value(context: &SiteContext<'_>) -> Outcome<Value> {
    let scope =
        context.site.scope.as_ref().filter(|_| context.has_dwarf()).ok_or_else(|| context.no_debug_info())?;
    if context.site.is_in_go() && context.site.is_on_return_instruction() {
        return first_result(context, scope);
    }
    let (type_id, unit) = (scope.declaration.returns, scope.instance.unit());
    let fits = |found: &Type| found.size <= Some(context.target.arch().word_size.into());
    let problem = match bare_type(context.target, type_id, unit)? {
        None => Some("the function returns void"),
        Some(found)
            if !(is_indirect(&found)
                || matches!(found.kind, TypeKind::Integer | TypeKind::Enum) && fits(&found)) =>
        {
            Some(
                "its result is not an integer or a pointer, so the register that $retval reads may not hold it",
            )
        }
        _ if scope.instance.role == Role::CallWithoutResult => {
            Some("the compiler may have removed this clone's result; $retval:x64 reads the register anyway")
        }
        _ => None,
    };
    let location = Location::Value(Chain::new(Base::ReturnValue, 0));
    let value = Value::new(Ok(Storage::new(location, AddressOwner::Target)), type_id, unit);
    problem.map_or(Ok(value), |problem| Err(Unavailable::NoReturnValue(problem).into()))
}
