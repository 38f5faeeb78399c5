//! C's operators on numbers, and its comparisons.

use probedex_schema::{BinaryOp, Expr, Numeric, TypeKind, UnaryOp};

use super::numbers::{INT, Number, common_kind};
use super::pointers::{advanced, decayed, stride};
use super::setting::Setting;
use crate::reason::Unavailable;
use crate::spec::Infix;
use crate::values::outcome::{Outcome, mismatch};
use crate::values::storage::Storage;
use crate::values::type_names::is_same_type;
use crate::values::types::{is_byte_swapped, type_size};
use crate::values::value::Value;

pub(super) fn operation_of(operator: Infix) -> BinaryOp {
    match operator {
        Infix::Multiply => BinaryOp::Multiply,
        Infix::Divide => BinaryOp::Divide,
        Infix::Remainder => BinaryOp::Remainder,
        Infix::Add => BinaryOp::Add,
        Infix::Subtract => BinaryOp::Subtract,
        Infix::ShiftLeft => BinaryOp::ShiftLeft,
        Infix::ShiftRight => BinaryOp::ShiftRight,
        Infix::Less => BinaryOp::Less,
        Infix::LessOrEqual => BinaryOp::LessOrEqual,
        Infix::Greater => BinaryOp::Greater,
        Infix::GreaterOrEqual => BinaryOp::GreaterOrEqual,
        Infix::Equal => BinaryOp::Equal,
        Infix::NotEqual => BinaryOp::NotEqual,
        Infix::BitAnd => BinaryOp::And,
        Infix::BitXor => BinaryOp::Xor,
        Infix::BitOr => BinaryOp::Or,
        Infix::And => BinaryOp::LogicalAnd,
        Infix::Or => BinaryOp::LogicalOr,
    }
}

/// `value` as a number. A pointer is one only with `takes_pointers`.
pub(super) fn number(setting: Setting<'_>, value: Value, takes_pointers: bool) -> Outcome<Number> {
    let (value, found) = decayed(setting, value)?;
    if found.kind == TypeKind::Pointer && !takes_pointers {
        return mismatch(format!(
            "{} is a pointer, where a number is needed; cast it to unsigned long",
            found.spelling
        ));
    }
    Number::promoted(setting, value, &found)
}

/// An `int` that is 1 if `value` is not zero.
fn truth(setting: Setting<'_>, value: Value) -> Outcome<Number> {
    let Number { computed, kind, local } = number(setting, value, true)?;
    let test = |expr: Expr| {
        if expr.width() <= 1 { expr } else { Expr::binary(BinaryOp::NotEqual, kind, expr, Expr::Constant(0)) }
    };
    Ok(Number { computed: computed.map(test), kind: INT, local })
}

/// `-value`, `~value` or `!value`.
pub(super) fn unary(setting: Setting<'_>, operation: UnaryOp, value: Value) -> Outcome<Value> {
    let Number { computed, kind, local } = number(setting, value, operation == UnaryOp::Not)?;
    if operation == UnaryOp::Complement && !kind.is_integer() {
        return mismatch("~ takes an integer".into());
    }
    let computed = computed.map(|expr| Expr::unary(operation, kind, expr));
    Number { computed, kind: if operation == UnaryOp::Not { INT } else { kind }, local }.into_value(setting)
}

pub(super) fn binary(setting: Setting<'_>, operator: Infix, left: Value, right: Value) -> Outcome<Value> {
    use BinaryOp::{Add, LogicalAnd, LogicalOr, Subtract};
    let operation = operation_of(operator);
    let ((left, left_type), (right, right_type)) = (decayed(setting, left)?, decayed(setting, right)?);
    let result = match (operation, [&left_type, &right_type].map(|found| found.kind == TypeKind::Pointer)) {
        (LogicalAnd | LogicalOr, _) => logical(operation, truth(setting, left)?, truth(setting, right)?),
        (Add | Subtract, [true, false]) => {
            return advanced(setting, (left, &left_type), operation, number(setting, right, false)?);
        }
        (Add, [false, true]) => {
            return advanced(setting, (right, &right_type), Add, number(setting, left, false)?);
        }
        (Subtract, [true, true]) => {
            if !is_same_type(setting.target, left_type.target, right_type.target)? {
                return mismatch(format!(
                    "{} and {} point to different types",
                    left_type.spelling, right_type.spelling
                ));
            }
            let (size, kind) = (stride(setting, &left, &left_type)?, Numeric::Signed(setting.word_bits()));
            let [left, right] =
                [left, right].map(|pointer| Outcome::Ok(number(setting, pointer, true)?.converted(kind)));
            let size = Number { computed: Ok(Expr::Constant(size)), kind, local: None };
            arithmetic(Infix::Divide, arithmetic(operator, left?, right?)?, size)?
        }
        _ => arithmetic(
            operator,
            number(setting, left, operation.is_test())?,
            number(setting, right, operation.is_test())?,
        )?,
    };
    result.into_value(setting)
}

/// A left side that is known to decide makes the right side needless, so that may be unavailable.
fn logical(operation: BinaryOp, left: Number, right: Number) -> Number {
    match left.as_constant() {
        Some(known) if (known != 0) == (operation == BinaryOp::LogicalOr) => left,
        Some(_) => right,
        None => left.combined(right, INT, |left, right| Expr::binary(operation, INT, left, right)),
    }
}

fn arithmetic(operator: Infix, left: Number, right: Number) -> Outcome<Number> {
    use BinaryOp::{Add, Divide, Multiply, Remainder, ShiftLeft, ShiftRight, Subtract};
    let operation = operation_of(operator);
    let takes_floats = operation.is_test() || matches!(operation, Add | Subtract | Multiply | Divide);
    if !(takes_floats || left.kind.is_integer() && right.kind.is_integer()) {
        return mismatch(format!("{} takes integers", operator.text()));
    }
    let is_shift = matches!(operation, ShiftLeft | ShiftRight);
    let kind = if is_shift { left.kind } else { common_kind(left.kind, right.kind) };
    // These do not fail the whole expression, since a `?:` may pass over them.
    let undefined = match right.as_constant() {
        Some(0) if matches!(operation, Divide | Remainder) => Some("it divides by zero".into()),
        Some(distance) if is_shift && !(0..kind.bits().into()).contains(&distance) => {
            Some(format!("it shifts a number of {} bits by {distance}", kind.bits()))
        }
        _ => None,
    };
    let result_kind = if operation.is_test() { INT } else { kind };
    let result = left.converted(kind).combined(right.converted(kind), result_kind, |left, right| {
        Expr::binary(operation, kind, left, right)
    });
    Ok(match undefined {
        Some(text) => Number { computed: Err(Unavailable::Mismatch(text)), ..result },
        None => result,
    })
}

/// `condition ? then : otherwise`.
pub(super) fn choice(
    setting: Setting<'_>,
    condition: Value,
    then: Value,
    otherwise: Value,
) -> Outcome<Value> {
    let (condition, branches) =
        (truth(setting, condition)?, [decayed(setting, then)?, decayed(setting, otherwise)?]);
    // Of two pointers, the one that says more gives the type: `p ? p->name : NULL`.
    let pointers = branches.iter().filter(|(_, found)| found.kind == TypeKind::Pointer);
    let pointer = pointers.clone().find(|(_, found)| found.target.is_some()).or(pointers.clone().next());
    if let Some((_, chosen)) = pointer {
        for (_, other) in pointers.filter(|(_, other)| other.target.is_some()) {
            if other.address_space != chosen.address_space
                || !is_same_type(setting.target, other.target, chosen.target)?
            {
                return mismatch(format!(
                    "one branch is {} and the other {}",
                    chosen.spelling, other.spelling
                ));
            }
        }
    }
    let pointer = pointer.map(|(value, _)| value.clone());
    let [then, otherwise] = branches.map(|(value, found)| Number::promoted(setting, value, &found));
    let (then, otherwise) = (then?, otherwise?);
    let kind = if pointer.is_some() {
        Numeric::Unsigned(setting.word_bits())
    } else {
        common_kind(then.kind, otherwise.kind)
    };
    let (then, otherwise) = (then.converted(kind), otherwise.converted(kind));
    let result = match condition.as_constant() {
        Some(0) => otherwise,
        Some(_) => then,
        None => {
            let local = [&condition, &then, &otherwise]
                .iter()
                .find(|part| part.computed.is_err())
                .and_then(|part| part.local);
            let computed = condition
                .computed
                .and_then(|test| Ok(Expr::conditional(test, then.computed?, otherwise.computed?)));
            Number { computed, kind, local }
        }
    };
    match pointer {
        Some(pointer) => {
            Ok(Value { storage: result.computed.map(Storage::of), local: result.local, ..pointer })
        }
        None => result.into_value(setting),
    }
}

/// `value` as it is shown. A port that is shown as 443 should equal 443, though in C it would take `htons(443)`.
pub(super) fn in_host_order(setting: Setting<'_>, value: Value) -> Outcome<Value> {
    let is_in_network_order =
        !setting.target.arch().big_endian && is_byte_swapped(setting.target, value.type_id)?;
    match type_size(setting.target, value.type_id, value.unit)? {
        Some(bytes @ (2 | 4)) if is_in_network_order && value.bit_size.is_none() => {
            network_order(setting, value, bytes as u8)
        }
        _ => Ok(value),
    }
}

/// `ntohs(value)` or `ntohl(value)`, which are their own inverses.
pub(super) fn network_order(setting: Setting<'_>, value: Value, bytes: u8) -> Outcome<Value> {
    let kind = Numeric::Unsigned(bytes * 8);
    let mut number = number(setting, value, false)?.converted(kind);
    if !setting.target.arch().big_endian {
        number.computed = number.computed.and_then(|expr| {
            // Each byte has a copy of the whole, so nested calls would grow without bound.
            if expr.node_count() > SWAPPED_NODES {
                return Err(Unavailable::Mismatch(
                    "it is too long a computation to have its bytes swapped".into(),
                ));
            }
            let with = |operation, left, right: u8| {
                Expr::binary(operation, kind, left, Expr::Constant(right.into()))
            };
            let byte = |from: u8| {
                let lowest = with(BinaryOp::And, with(BinaryOp::ShiftRight, expr.clone(), from * 8), 0xff);
                with(BinaryOp::ShiftLeft, lowest, (bytes - 1 - from) * 8)
            };
            Ok((1..bytes)
                .fold(byte(0), |swapped, from| Expr::binary(BinaryOp::Or, kind, swapped, byte(from))))
        });
    }
    number.into_value(setting)
}

const SWAPPED_NODES: usize = 256;
