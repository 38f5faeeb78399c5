//! The values of a site's parameters and local variables.

use foldhash::{HashMap, HashSet};
use probedex_schema::{Address, AddressOwner, Base, Location, LocationRange, Member, Variable};
use smallvec::SmallVec;

use super::before_call::before_call;
use super::captures::Captures;
use super::context::SiteContext;
use super::go;
use super::locate::locate;
use super::misplaced::trusted;
use super::outcome::answer;
use super::path::dereference;
use super::rust::async_parameter;
use super::scopes::{is_declared, meant_among, variables_in_scope};
use super::storage::Storage;
use super::type_names::pointer_to;
use super::types::is_record;
use super::value::Value;
use crate::error::Result;
use crate::languages::rust::closures::is_async_parameter;
use crate::reason::Unavailable;

/// The value of `variable`, which is one of the site's.
pub(crate) fn local_value(context: &SiteContext<'_>, variable: &Variable) -> Result<Value> {
    if let Some(captures) = &context.captures
        && let Some(member) = captures.member_for(variable)
    {
        return captured_value(context, captures, member, variable);
    }
    let scope = context.site.scope.as_ref();
    if scope.is_some_and(|scope| is_async_parameter(&scope.declaration, variable))
        && let Some(future) = context.variables.first().filter(|first| first.parameter)
        && let Ok(value) = answer(async_parameter(context, local_value(context, future)?, &variable.name))?
    {
        return Ok(value);
    }
    let unit = scope.map(|scope| scope.instance.unit()).unwrap_or_default();
    let variable = go::current_copy(context, variable);
    let location = scope.ok_or(Unavailable::NoDebugInfo.into()).and_then(|scope| {
        match go::location_by_convention(context, variable)? {
            Some(location) => Ok(location),
            None => trusted(context, locate(context, variable)?, variable, scope),
        }
    });
    let storage =
        answer(location)?.map(|location| Storage::new(before_call(context, location), AddressOwner::Target));
    let value = Value { local: Some(variable.position), ..Value::new(storage, variable.type_id, unit) };
    if context.on_heap.contains(&variable.position) { go::on_heap(context, value) } else { Ok(value) }
}

/// The value of `variable`, which the closure holds as `member`.
fn captured_value(
    context: &SiteContext<'_>,
    captures: &Captures,
    member: &Member,
    variable: &Variable,
) -> Result<Value> {
    let mut closure = local_value(context, &context.variables[captures.holder as usize])?;
    if let Some(pointer) = &captures.pointer {
        closure = dereference(context, closure, pointer, false);
    }
    let offset = member.bit_offset.ok_or(Unavailable::Computed);
    let storage = closure.storage.and_then(|whole| Ok(whole.part(offset?, captures.width)));
    let value = Value { storage, type_id: member.type_id, ..closure };
    let found = context.target.stripped_type(member.type_id)?;
    if variable.name != "this" || !found.is_some_and(|found| is_record(&found)) {
        return Ok(value);
    }
    // After `[*this]` the member is a copy of the object, and `this` points to that.
    let storage = value.storage.and_then(|copy| copy.address().map(Storage::of));
    let type_id = Some(pointer_to(context.target, value.type_id, None)?);
    Ok(Value { storage, type_id, ..value })
}

/// What `$params` stands for or, with `locals`, what `$vars` does: each variable that its name means here,
/// if it has a location already or its declaration has been passed.
pub(crate) fn expansion<'c>(
    context: &'c SiteContext<'_>,
    locals: bool,
) -> Result<SmallVec<[&'c Variable; 8]>> {
    let closure = context.captures.as_ref().map(|captures| captures.holder);
    let named = |variable: &&Variable| !variable.name.is_empty() && Some(variable.position) != closure;
    if !locals {
        let function = context.site.scope.as_ref().map(|scope| &scope.declaration);
        let is_parameter = |variable: &&Variable| {
            variable.parameter || function.is_some_and(|own| is_async_parameter(own, variable))
        };
        return Ok(context.variables.iter().filter(is_parameter).filter(named).collect());
    }
    let (visible, mut found) = (variables_in_scope(context, None), SmallVec::new());
    let (mut by_name, mut seen) = (HashMap::<&str, SmallVec<[&Variable; 1]>>::default(), HashSet::default());
    visible.iter().for_each(|&variable| by_name.entry(&variable.name).or_default().push(variable));
    for variable in visible.iter().copied().filter(named) {
        // clang gives all the parameters of a pack one name.
        let is_meant = meant_among(context, &by_name[variable.name.as_str()]).is_some_and(|meant| {
            meant.position == variable.position || meant.parameter && variable.parameter
        });
        let has_begun = match go::is_result_at_hand(context, variable) {
            Some(is_at_hand) => is_at_hand,
            None => match answer(locate(context, variable))? {
                Ok(_) => true,
                Err(reason) => reason != Unavailable::NotYetDeclared && is_declared(context, variable),
            },
        };
        if is_meant && has_begun && seen.insert(variable.position) {
            found.push(variable);
        }
    }
    Ok(found)
}

/// The nearest address at which a probe could read the variable at `position`.
pub(crate) fn nearest_live(context: &SiteContext<'_>, position: u32) -> Result<Option<Address>> {
    let here = context.site.point.address;
    let distance = |range: &LocationRange| {
        let [to_start, to_end] = [range.start, range.end].map(|point| here.offset_from(point.address));
        to_start.unsigned_abs().min(to_end.unsigned_abs())
    };
    let mut nearest: Option<&LocationRange> = None;
    for range in context.ranges_of(position).iter().filter(|range| range.start.address < range.end.address) {
        if nearest.is_none_or(|nearest| distance(range) < distance(nearest))
            && is_usable(&*context.target.location(range.location)?)
        {
            nearest = Some(range);
        }
    }
    Ok(nearest.map(|range| range.start.address))
}

/// Whether a probe could read the location, or something through it, away from the function's entry.
pub(crate) fn is_usable(location: &Location) -> bool {
    match location {
        Location::Value(chain) | Location::Memory(chain) => !matches!(chain.base, Base::EntryRegister(_)),
        Location::Pieces(pieces) => pieces.iter().any(|piece| is_usable(&piece.location)),
        Location::ImplicitPointer(pointee) => is_usable(&pointee.location),
        Location::ComputedValue(_) | Location::ComputedMemory(_) | Location::Opaque(_) => false,
    }
}
