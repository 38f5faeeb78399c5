//! What the first name of a path means at a site.

use super::context::SiteContext;
use super::globals::find_global;
use super::go::own_global;
use super::locals::local_value;
use super::outcome::{Outcome, answer};
use super::path::Walk;
use super::scopes::{find_local, names_in_scope};
use super::value::Value;
use crate::reason::{Gap, Unavailable, similar};
use crate::spec::{IT, Step};

/// Looks from the innermost block outward, then among the members of `this`, then the globals.
pub(crate) fn find_variable(context: &SiteContext<'_>, name: &str) -> Outcome<Value> {
    let wanted = context.site.wanted_parameter.filter(|_| name == IT);
    let wanted = wanted.and_then(|position| context.variables.get(position as usize));
    if let Some(local) = wanted.or_else(|| find_local(context, name)) {
        return Ok(local_value(context, local)?);
    }
    if let Some(this) = find_local(context, "this") {
        let member =
            Walk::new(context, false).step(local_value(context, this)?, &Step::Arrow(name.into()), None);
        if let Ok(member) = answer(member)? {
            return Ok(member);
        }
    }
    if let Some(global) = own_global(context, name)? {
        return Ok(global);
    }
    if let Some(global) = find_global(context, name)? {
        return Ok(global);
    }
    if !context.has_dwarf() {
        return Err(context.no_debug_info().into());
    }
    let similar = similar(name, names_in_scope(context));
    Err(context
        .needs_dwarf(Gap::Variable(similar.clone()))
        .unwrap_or(Unavailable::NoSuchVariable { similar })
        .into())
}
