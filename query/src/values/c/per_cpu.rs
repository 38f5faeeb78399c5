//! The kernel's per-CPU data.
//!
//! A per-CPU variable stands for this CPU's copy, and so does what a `__percpu` pointer points to. Most
//! compilers drop that tag, and then only `this_cpu_ptr()` can say that a pointer is one.

use probedex_schema::{AddressSpace, BinaryOp, Expr, ImageKind, Numeric, TypeKind};

use super::pointers::{address_of, decayed, pointee};
use super::setting::Setting;
use crate::values::outcome::{Outcome, mismatch};
use crate::values::storage::Storage;
use crate::values::type_names::pointer_to;
use crate::values::value::Value;

/// The per-CPU pointer that leads to `address`, if that lies in this CPU's copy of something.
fn per_cpu_pointer(address: &Expr) -> Option<Expr> {
    match address {
        Expr::ThisCpu(pointer) => Some(Expr::clone(pointer)),
        Expr::Binary(BinaryOp::Add, kind @ Numeric::Unsigned(_), start, offset) => {
            Some(Expr::binary(BinaryOp::Add, *kind, per_cpu_pointer(start)?, Expr::clone(offset)))
        }
        _ => None,
    }
}

/// `&variable`. As in C, the address of a per-CPU variable is a per-CPU pointer, and not that of a copy.
pub(super) fn address_of_variable(setting: Setting<'_>, value: Value) -> Outcome<Value> {
    let address = value.storage.as_ref().ok().and_then(|storage| storage.address().ok());
    let (pointer, found) = setting.settled(address_of(setting, value)?)?;
    let Some(per_cpu) = address.as_ref().and_then(per_cpu_pointer) else { return Ok(pointer) };
    let type_id = Some(pointer_to(setting.target, found.target, Some(AddressSpace::PerCpu))?);
    Ok(Value { storage: Ok(Storage::of(per_cpu)), type_id, ..pointer })
}

/// `this_cpu_ptr(value)`.
pub(super) fn this_cpu_pointer(setting: Setting<'_>, value: Value) -> Outcome<Value> {
    if setting.target.kind() == ImageKind::Program {
        return mismatch("only the kernel has per-CPU data".into());
    }
    let (pointer, found) = decayed(setting, value)?;
    if found.kind != TypeKind::Pointer {
        return mismatch(format!(
            "this_cpu_ptr() takes a pointer, and this is {}; put & before it",
            found.spelling
        ));
    }
    let given =
        pointer.storage.and_then(|storage| storage.expr(setting.word_bits().into(), setting.target.arch()));
    if matches!(given, Ok(Expr::Address(..))) {
        return mismatch("this is an ordinary variable, of which no CPU has a copy".into());
    }
    // `&p->m` has led into this CPU's copy already, if `p` has the tag.
    let address = given.map(|given| per_cpu_pointer(&given).unwrap_or(given).this_cpu());
    Ok(Value {
        storage: address.map(Storage::of),
        type_id: Some(pointer_to(setting.target, found.target, None)?),
        ..pointer
    })
}

/// `this_cpu_read(value)`. In C it takes the per-CPU object, and in the kernel's probes a pointer to that.
pub(super) fn this_cpu_read(setting: Setting<'_>, value: Value) -> Outcome<Value> {
    let (value, found) = setting.settled(value)?;
    let pointer = match value.storage.as_ref().map(Storage::address) {
        Ok(Ok(address)) if per_cpu_pointer(&address).is_some() => return Ok(value),
        Err(_) => return Ok(value),
        _ if found.address_space == Some(AddressSpace::PerCpu) => value,
        _ if found.kind == TypeKind::Pointer => {
            return mismatch(
                "this pointer could be per-CPU data, or point to some; write *this_cpu_ptr(&P) or *this_cpu_ptr(P)".into(),
            );
        }
        _ => address_of(setting, value)?,
    };
    let (pointer, found) = setting.settled(this_cpu_pointer(setting, pointer)?)?;
    pointee(setting, pointer, &found)
}
