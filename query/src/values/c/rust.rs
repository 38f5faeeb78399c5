//! The expressions that mean more in Rust than in C: a `.` that looks through wrappers, the comparison of an
//! enum with the name of a variant, and the captured part of a variable.

use probedex_schema::{Expr, Member, TypeKind, split_scope};

use super::numbers::Number;
use super::sequences::as_sequence;
use super::setting::{Setting, Suffixes};
use crate::languages::rust::closures::{is_closure, name_of_part};
use crate::languages::rust::enums::tag_and_variants;
use crate::languages::rust::types::{is_reference, paths_into};
use crate::reason::Unavailable;
use crate::spec::{Root, Step, Suffix, Term};
use crate::values::locals::local_value;
use crate::values::outcome::{Outcome, Stop, answer};
use crate::values::path::{Walk, dereference, referent, variant_guard};
use crate::values::scopes::find_local;
use crate::values::types::known_type;
use crate::values::value::Value;

/// How many references and wrappers one `.` looks through.
const LAYERS: usize = 8;

/// What `value.name` means in Rust, where `value` itself has no such member, as `failure` says.
pub(super) fn inner_member(
    setting: Setting<'_>,
    mut value: Value,
    name: &str,
    mut failure: Stop,
) -> Outcome<Value> {
    if !matches!(failure, Stop::Unavailable(Unavailable::NoSuchMember(_) | Unavailable::Mismatch(_), _)) {
        return Err(failure);
    }
    for _ in 0..LAYERS {
        if let Some(word) =
            as_sequence(setting, &value)?.and_then(|(whole, found)| found.word_named(whole, name))
        {
            return Ok(word);
        }
        if is_enum_of_format_1(setting, &value)? {
            return Err(Unavailable::OldIndex.into());
        }
        let Some(inner) = unwrapped(setting, value)? else { break };
        match member(setting, inner.clone(), name) {
            Err(Stop::Unavailable(Unavailable::Mismatch(_), _)) => {}
            Err(unknown @ Stop::Unavailable(Unavailable::NoSuchMember(_), _)) => failure = unknown,
            found => return found,
        }
        value = inner;
    }
    Err(failure)
}

fn member(setting: Setting<'_>, whole: Value, name: &str) -> Outcome<Value> {
    Walk::new(setting.context, setting.user).step(whole, &Step::Dot(name.into()), None)
}

/// What `value` holds, if it is a reference or a wrapper such as `Arc`.
fn unwrapped(setting: Setting<'_>, value: Value) -> Outcome<Option<Value>> {
    let Some(found) = known_type(setting.target, value.type_id, value.unit)? else {
        return Ok(None);
    };
    if is_reference(&found) {
        return Ok(Some(dereference(setting.context, value, &found, setting.user)));
    }
    for path in paths_into(&found) {
        if let Ok(inner) =
            answer(path.iter().try_fold(value.clone(), |outer, name| member(setting, outer, name)))?
        {
            return Ok(Some(inner));
        }
    }
    Ok(None)
}

/// Format 1 has an enum as a struct with bytes and no members.
fn is_enum_of_format_1(setting: Setting<'_>, value: &Value) -> Outcome<bool> {
    if !setting.target.has_old_index() || !setting.context.is_written_in(&["rs"])? {
        return Ok(false);
    }
    let Some(found) = known_type(setting.target, value.type_id, value.unit)? else {
        return Ok(false);
    };
    Ok(found.kind == TypeKind::Struct && found.size > Some(0) && setting.target.members(found.id)?.is_empty())
}

/// The name of the variant that `term` may be, as in `None` or `Pay::Card`.
pub(super) fn variant_named(term: &Term) -> Option<&str> {
    let Some(Root::Variable(path)) = term.ungrouped().as_root() else { return None };
    Some(split_scope(path).1).filter(|name| name.starts_with(char::is_uppercase))
}

/// `value == name`, or `value != name` if not `wants_equal`. It is `None` unless `value` is an enum with such a
/// variant, or refers to one.
pub(super) fn compare_variant(
    setting: Setting<'_>,
    value: Value,
    name: &str,
    wants_equal: bool,
) -> Outcome<Option<Value>> {
    let value = referent(setting.context, value, setting.user)?;
    let found = known_type(setting.target, value.type_id, value.unit)?;
    let Some(found) = found.filter(|found| found.kind == TypeKind::Struct) else { return Ok(None) };
    let members = setting.target.members(found.id)?;
    let is_named = |variant: &Member| variant.name.as_deref() == Some(name);
    if !tag_and_variants(&members).is_some_and(|(_, variants)| variants.iter().any(is_named)) {
        return Ok(None);
    }
    let is_active = answer(variant_guard(setting.context, &value, &found, &members, name))?
        .and_then(|guard| guard.map_or(Ok(Expr::Constant(1)), |guard| guard.test(setting.target.arch())));
    Number::of_equality(is_active, wants_equal, value.local).into_value(setting).map(Some)
}

/// The variable that `term` starts with if a closure has captured only that part of it, and the rest of the term.
pub(super) fn captured_part<'t>(
    setting: Setting<'_>,
    term: &'t Term,
) -> Outcome<Option<(Value, Suffixes<'t>)>> {
    let Root::Variable(first) = &term.root else { return Ok(None) };
    if !setting.context.site.scope.as_ref().is_some_and(|scope| is_closure(&scope.declaration))
        || find_local(setting.context, first).is_some()
    {
        return Ok(None);
    }
    let mut place = first.clone();
    for (position, (suffix, _)) in term.suffixes.iter().enumerate() {
        let Suffix::Step(Step::Dot(name) | Step::Arrow(name)) = suffix else { break };
        place = name_of_part(&place, name);
        if let Some(variable) = find_local(setting.context, &place) {
            return Ok(Some((local_value(setting.context, variable)?, &term.suffixes[position + 1..])));
        }
    }
    Ok(None)
}
