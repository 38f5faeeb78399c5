//! `&`, `*`, subscripts, and arithmetic on pointers.

use std::sync::Arc;

use probedex_schema::{AddressSpace, BinaryOp, Expr, Numeric, Type, TypeId, TypeKind};

use super::numbers::Number;
use super::setting::Setting;
use crate::reason::Unavailable;
use crate::values::outcome::{Outcome, mismatch};
use crate::values::path::dereference;
use crate::values::storage::Storage;
use crate::values::type_names::pointer_to;
use crate::values::types::{is_indirect, type_size};
use crate::values::value::Value;

/// A pointer to `pointee`, which is the type of `value` or of its elements, that holds the address of `value`.
fn pointer_at(setting: Setting<'_>, value: Value, pointee: Option<TypeId>) -> Outcome<Value> {
    let is_user = value.storage.as_ref().is_ok_and(Storage::is_user);
    let type_id = Some(pointer_to(setting.target, pointee, is_user.then_some(AddressSpace::User))?);
    let storage = value.storage.and_then(|storage| match storage.address() {
        Err(Unavailable::ImplicitPointer) => Err(Unavailable::NoAddress),
        address => address.map(Storage::of),
    });
    Ok(Value { storage, type_id, ..value })
}

/// `&value`.
pub(super) fn address_of(setting: Setting<'_>, value: Value) -> Outcome<Value> {
    let (mut value, found) = setting.settled(value)?;
    if found.kind == TypeKind::Reference {
        value = dereference(setting.context, value, &found, setting.user);
    }
    if value.bit_size.is_some() {
        return mismatch("a bitfield has no address".into());
    }
    let pointee = value.type_id;
    pointer_at(setting, value, pointee)
}

/// `value` as an operand, with its bare type. An array stands for the address of its first element.
pub(super) fn decayed(setting: Setting<'_>, value: Value) -> Outcome<(Value, Arc<Type>)> {
    match setting.settled(value)? {
        (_, array) if array.stride.is_some() || array.first_index.is_some() => {
            Err(Unavailable::Layout.into())
        }
        (value, array) if array.kind == TypeKind::Array => {
            setting.settled(pointer_at(setting, value, array.target)?)
        }
        other => Ok(other),
    }
}

/// `*value`, where `found` is its bare type.
pub(super) fn pointee(setting: Setting<'_>, value: Value, found: &Type) -> Outcome<Value> {
    if !is_indirect(found) {
        return mismatch(format!("{} is not a pointer", found.spelling));
    }
    if setting.target.stripped_type(found.target)?.is_none() {
        return mismatch(format!("{} points to nothing that has a size; cast it first", found.spelling));
    }
    Ok(dereference(setting.context, value, found, setting.user))
}

/// The bytes by which adding 1 moves `pointer`. As in GNU C, that is one for a pointer to `void`.
pub(super) fn stride(setting: Setting<'_>, pointer: &Value, found: &Type) -> Outcome<u64> {
    if setting.target.stripped_type(found.target)?.is_none() {
        return Ok(1);
    }
    match type_size(setting.target, found.target, pointer.unit)? {
        Some(size) => Ok(size),
        None => mismatch(format!("the elements of {} have no size", found.spelling)),
    }
}

/// `pointer`, moved by a constant number of bytes.
pub(super) fn moved(setting: Setting<'_>, pointer: Value, bytes: i64) -> Value {
    let arch = setting.target.arch();
    // Going by what it points to keeps a chain of loads whole, even where a pointer has only 32 bits.
    let address = |storage: Storage| {
        let pointee = storage.pointee(false, arch).and_then(|pointee| pointee.address());
        pointee.or_else(|_| storage.expr(setting.word_bits().into(), arch))
    };
    if bytes == 0 {
        return pointer;
    }
    Value {
        storage: pointer.storage.and_then(address).map(|start| Storage::of(start.plus(bytes))),
        ..pointer
    }
}

/// `pointer + count`, or with `BinaryOp::Subtract` `pointer - count`.
pub(super) fn advanced(
    setting: Setting<'_>,
    (pointer, found): (Value, &Type),
    operation: BinaryOp,
    count: Number,
) -> Outcome<Value> {
    if !count.kind.is_integer() {
        return mismatch("only an integer can move a pointer".into());
    }
    let (stride, word) = (stride(setting, &pointer, found)?, Numeric::Unsigned(setting.word_bits()));
    if let Some(count) = count.as_constant() {
        let bytes = (count as i64).wrapping_mul(stride as i64);
        return Ok(moved(
            setting,
            pointer,
            if operation == BinaryOp::Add { bytes } else { bytes.wrapping_neg() },
        ));
    }
    let sum = Number::promoted(setting, pointer.clone(), found)?.combined(
        count.converted(word),
        word,
        |start, count| {
            Expr::binary(
                operation,
                word,
                start,
                Expr::binary(BinaryOp::Multiply, word, count, Expr::Constant(stride)),
            )
        },
    );
    Ok(Value { storage: sum.computed.map(Storage::of), local: sum.local, ..pointer })
}

/// `container[index]`, for an index that is not a constant.
pub(super) fn element(setting: Setting<'_>, container: Value, index: Number) -> Outcome<Value> {
    let (pointer, found) = decayed(setting, container)?;
    if found.kind != TypeKind::Pointer {
        return mismatch(format!("{} is neither an array nor a pointer", found.spelling));
    }
    pointee(setting, advanced(setting, (pointer, &found), BinaryOp::Add, index)?, &found)
}
