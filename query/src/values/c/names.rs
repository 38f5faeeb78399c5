//! The names that are no variable's: enumerators, `NULL`, `current` and `comm`.

use probedex_schema::{Enumerator, Expr, ImageKind, TypeKind, split_scope};

use super::setting::Setting;
use crate::error::Result;
use crate::reason::Unavailable;
use crate::spec::Scalar;
use crate::target::{Target, scope_matches};
use crate::values::outcome::{Outcome, mismatch};
use crate::values::type_names::{pointer_to, record_tagged, scalar_type};
use crate::values::value::Value;

pub(super) fn is_built_in(name: &str) -> bool {
    ["NULL", "nil", "true", "false", "current", "comm"].contains(&name)
}

/// Whether `name` can mean something at a site that has no such variable.
pub(crate) fn may_name_constant(target: &Target<'_>, name: &str) -> Result<bool> {
    Ok(is_built_in(name) || !target.enumerators_named(split_scope(name).1)?.is_empty())
}

/// What `name` means where no variable has it.
pub(super) fn constant(setting: Setting<'_>, name: &str) -> Outcome<Option<Value>> {
    Ok(Some(match name {
        "nil" if !setting.context.site.is_in_go() => return enumerator(setting, name),
        "NULL" | "nil" => setting.value(Ok(Expr::Constant(0)), pointer_to(setting.target, None, None)?),
        "true" | "false" => setting.constant((name == "true").into(), Scalar::Bool)?,
        "current" if setting.target.kind() != ImageKind::Program => current_task(setting)?,
        "comm" => task_name(setting)?,
        _ => return enumerator(setting, name),
    }))
}

pub(super) fn current_task(setting: Setting<'_>) -> Outcome<Value> {
    if setting.target.kind() == ImageKind::Program {
        return mismatch("$current is for the kernel only".into());
    }
    let unknown = || Unavailable::NoSuchType { name: "struct task_struct".into(), similar: Vec::new() };
    let task = record_tagged(setting.target, "task_struct")?.ok_or_else(unknown)?;
    Ok(setting.value(Ok(Expr::CurrentTask), pointer_to(setting.target, Some(task), None)?))
}

pub(super) fn task_name(setting: Setting<'_>) -> Outcome<Value> {
    let character = scalar_type(setting.target, Scalar::Char(None))?;
    Ok(setting.value(Ok(Expr::TaskName), pointer_to(setting.target, Some(character), None)?))
}

/// The constant that `path`, such as `TCP_CLOSE` or `Color::Red`, names. An index does not say which units
/// can see an enumeration, so the name has to have one value everywhere, unless the site's unit picks one.
fn enumerator(setting: Setting<'_>, path: &str) -> Outcome<Option<Value>> {
    let (target, (wanted_scope, name)) = (setting.target, split_scope(path));
    let all = target.enumerators_named(name)?;
    // A static of this name that the site cannot see is more likely meant.
    if all.is_empty() || !target.globals_named(name)?.is_empty() {
        return Ok(None);
    }
    let mut found = Vec::new();
    for constant in all.iter() {
        let owner = target.type_(constant.owner)?;
        let around = owner.name.as_deref().and_then(|name| split_scope(name).0);
        let is_meant =
            scope_matches(owner.name.as_deref(), wanted_scope) || scope_matches(around, wanted_scope);
        // The constants of a struct are the tags of a Rust enum's variants, which are no values of that enum.
        if is_meant && owner.kind == TypeKind::Enum {
            found.push((constant, owner));
        }
    }
    if found.iter().any(|(_, owner)| owner.units.contains(&setting.unit())) {
        found.retain(|(_, owner)| owner.units.contains(&setting.unit()));
    }
    let Some((&Enumerator { value, .. }, owner)) = found.first().cloned() else { return Ok(None) };
    if let Some((other, its_owner)) = found.iter().find(|(other, _)| other.value != value) {
        let (first, second) = (&owner.spelling, &its_owner.spelling);
        let text = format!("{path} is {value} in {first} and {} in {second}; write the number", other.value);
        return Err(Unavailable::Ambiguous(text).into());
    }
    // C gives an enumerator the type `int` if it fits, whatever the enumeration's own type is.
    Ok(Some(match i32::try_from(value) {
        Ok(small) if small >= 0 || owner.signed => {
            setting.constant((small as u32).into(), Scalar::Int(true))?
        }
        _ => setting.value(Ok(Expr::Constant(value as u64)), owner.id),
    }))
}
