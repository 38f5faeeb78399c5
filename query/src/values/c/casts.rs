//! Casts, `container_of`, `offsetof` and `sizeof`.

use probedex_schema::{BinaryOp, Expr, Numeric, Type, TypeId, TypeKind};

use super::numbers::{Number, kind_of};
use super::pointers::{decayed, moved};
use super::setting::{Setting, blame};
use crate::spec::{Cast, Element, FetchType, Format, MemberOf, Scalar, TypeName};
use crate::target::TypeRecipe;
use crate::values::outcome::{Outcome, mismatch};
use crate::values::path::Walk;
use crate::values::storage::Storage;
use crate::values::type_names::{is_same_type, named_type, pointer_to, record_tagged};
use crate::values::types::{bare_type, is_record, type_size};
use crate::values::value::Value;

/// The type that `name` means. A failure points at the name.
pub(super) fn written_type(setting: Setting<'_>, name: &TypeName) -> Outcome<Option<TypeId>> {
    blame(named_type(setting.target, name), &name.span)
}

/// `(type_id)value`.
pub(super) fn cast(setting: Setting<'_>, value: Value, type_id: Option<TypeId>) -> Outcome<Value> {
    let Some(wanted) = bare_type(setting.target, type_id, setting.unit())? else {
        return mismatch("a cast to void leaves no value".into());
    };
    let Some(kind) = kind_of(&wanted) else {
        let name = setting.target.type_name(type_id)?;
        let hint = if is_record(&wanted) { format!("; write ({name} *)") } else { String::new() };
        return mismatch(format!(
            "only a pointer or a number of up to 64 bits can be the type of a cast{hint}"
        ));
    };
    let (value, found) = decayed(setting, value)?;
    let Some(own) = kind_of(&found) else {
        let hint = if is_record(&found) { "; put & before it for its address" } else { "" };
        return mismatch(format!(
            "{} cannot be cast, since it is not a pointer or a number{hint}",
            found.spelling
        ));
    };
    let number = Number::promoted(setting, value.clone(), &found)?;
    let is_pointer = wanted.kind == TypeKind::Pointer;
    if !is_pointer && matches!(number.computed, Ok(Expr::TaskName)) {
        return mismatch("the task's name is text, so it cannot be cast to a number".into());
    }
    if is_pointer && (!own.is_integer() || own.bits() < kind.bits() && number.as_constant().is_none()) {
        return mismatch(format!(
            "{} cannot hold an address, so it cannot be cast to a pointer",
            found.spelling
        ));
    }
    let dropped = own
        .bits()
        .checked_sub(kind.bits())
        .filter(|_| own.is_integer() && kind.is_integer() && value.bit_size.is_none());
    let storage = if is_boolean(&wanted) {
        let zero = Expr::Constant(0);
        number.computed.map(|expr| Storage::of(Expr::binary(BinaryOp::NotEqual, number.kind, expr, zero)))
    } else if let Some(dropped) = dropped {
        let skipped = if setting.target.arch().big_endian { dropped } else { 0 };
        value.storage.map(|whole| whole.part(skipped.into(), Some(own.bits().into())))
    } else {
        number.converted(kind).computed.map(Storage::of)
    };
    // A cast does not move what a pointer points to, so a device's memory stays out of reach.
    let type_id = match found.address_space.filter(|_| is_pointer && wanted.address_space.is_none()) {
        Some(space) => Some(pointer_to(setting.target, wanted.target, Some(space))?),
        None => type_id,
    };
    Ok(Value { storage, type_id, unit: setting.unit(), bit_size: None, ..value })
}

fn is_boolean(found: &Type) -> bool {
    matches!(found.name.as_deref(), Some("_Bool" | "bool"))
}

/// Like [`cast`], for the cast that is all of an argument. One that only widens an integer leaves its value as
/// it is, so the narrow integer is recorded. That takes no arithmetic, which a kprobe cannot do.
/// `shown` is what follows the argument's `:`.
pub(super) fn last_cast(
    setting: Setting<'_>,
    value: Value,
    type_id: Option<TypeId>,
    shown: Option<Cast>,
) -> Outcome<Value> {
    let (value, found) = decayed(setting, value)?;
    let wanted =
        bare_type(setting.target, type_id, setting.unit())?.filter(|wanted| wanted.kind == TypeKind::Integer);
    match (kind_of(&found), wanted.as_deref().and_then(kind_of)) {
        (Some(own @ Numeric::Unsigned(_)), Some(wide))
        | (Some(own @ Numeric::Signed(_)), Some(wide @ Numeric::Signed(_)))
            if own.bits() < wide.bits() && looks_the_same_unwidened(own, shown) =>
        {
            let recipe = TypeRecipe {
                kind: TypeKind::Integer,
                spelling: setting.target.type_name(type_id)?,
                size: u64::from(own.bits() / 8),
                signed: found.signed,
                target: None,
                address_space: None,
            };
            Ok(Value { type_id: Some(setting.target.make_type(recipe)), ..value })
        }
        _ => cast(setting, value, type_id),
    }
}

/// Whether an integer of the kind `own` is `shown` as it would be after widening. An `int` of -1 is not in hex,
/// where it lacks the upper ones, and an `unsigned int` is not with `:s`, where its top bit becomes a sign.
fn looks_the_same_unwidened(own: Numeric, shown: Option<Cast>) -> bool {
    let is_signed = matches!(own, Numeric::Signed(_));
    match shown {
        Some(Cast::Format(format)) => is_signed == (format == Format::Signed),
        Some(Cast::Type(FetchType { element: Element::Integer(format, bits), length: None })) => {
            !is_signed || format == Format::Signed || bits <= own.bits()
        }
        _ => true,
    }
}

/// `(record *)value`.
pub(super) fn cast_to_pointer(setting: Setting<'_>, value: Value, record: TypeId) -> Outcome<Value> {
    cast(setting, value, Some(pointer_to(setting.target, Some(record), None)?))
}

/// A member of a struct, found by its name.
pub(super) struct Placed {
    record: TypeId,
    pub(super) offset: u64,
    type_id: Option<TypeId>,
}

/// Finds `member`. The kernel's form of a cast names the struct by its tag alone, even if a typedef shares that.
pub(super) fn place_member(setting: Setting<'_>, member: &MemberOf, prefers_tag: bool) -> Outcome<Placed> {
    let name = &member.record;
    let tag = name.as_word().filter(|_| prefers_tag).map(|word| record_tagged(setting.target, word));
    let type_id = match blame(tag.transpose(), &name.span)?.flatten() {
        None => written_type(setting, name)?,
        tagged => tagged,
    };
    let found = blame(bare_type(setting.target, type_id, setting.unit()), &name.span)?;
    let Some(record) = type_id.filter(|_| found.is_some_and(|found| is_record(&found))) else {
        return blame(mismatch(format!("{name} is not a struct or a union")), &name.span);
    };
    // As in the old definition of `offsetof`, the struct lies at address 0.
    let mut part = Value::new(Ok(Storage::at(Expr::Constant(0), false)), type_id, setting.unit());
    let (mut walk, mut offset) = (Walk::new(setting.context, false), 0);
    for (step, span) in &member.steps {
        part = blame(walk.step(part, step, None), span)?;
        let address = part.storage.clone().and_then(|storage| storage.address()).ok();
        offset = match address.and_then(|address| address.as_constant()).filter(|_| part.bit_size.is_none()) {
            Some(offset) => offset,
            None => return blame(mismatch("it does not start at a fixed byte of the struct".into()), span),
        };
    }
    Ok(Placed { record, offset, type_id: part.type_id })
}

/// The pointer to the struct whose `member` is at `pointer`.
pub(super) fn container(setting: Setting<'_>, pointer: Value, member: &Placed) -> Outcome<Value> {
    let inner = cast_to_pointer(setting, pointer, member.record)?;
    Ok(moved(setting, inner, (member.offset as i64).wrapping_neg()))
}

/// The check that the kernel's `container_of` makes: `pointer` points to the member's type, or to `void`.
pub(super) fn check_points_to(setting: Setting<'_>, pointer: Value, member: &Placed) -> Outcome<()> {
    let (target, (_, found)) = (setting.target, decayed(setting, pointer)?);
    let array =
        bare_type(target, member.type_id, setting.unit())?.filter(|found| found.kind == TypeKind::Array);
    for allowed in [None, member.type_id, array.and_then(|array| array.target)] {
        if found.kind == TypeKind::Pointer && is_same_type(target, found.target, allowed)? {
            return Ok(());
        }
    }
    let wanted = target.type_name(member.type_id)?;
    mismatch(format!(
        "the member is {wanted}, and this is {}; if that is meant, cast it to (void *)",
        found.spelling
    ))
}

/// `sizeof value`. Only its type matters.
pub(super) fn size_of(setting: Setting<'_>, value: &Value) -> Outcome<Value> {
    if value.bit_size.is_some() {
        return mismatch("a bitfield has no size in bytes".into());
    }
    let referent = bare_type(setting.target, value.type_id, value.unit)?
        .filter(|found| found.kind == TypeKind::Reference);
    let type_id = referent.map_or(value.type_id, |reference| reference.target);
    match type_size(setting.target, type_id, value.unit)? {
        Some(size) => setting.constant(size, Scalar::Long(false)),
        None => mismatch(format!("{} has no size", setting.target.type_name(type_id)?)),
    }
}
