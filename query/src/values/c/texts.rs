//! Comparing a string with a literal. C would compare their addresses, which nobody who writes this wants.

use probedex_schema::{BinaryOp, Expr, TypeKind};

use super::numbers::{INT, Number};
use super::pointers::pointee;
use super::sequences::is_text;
use super::setting::{Computed, Setting};
use crate::values::outcome::{Outcome, mismatch};
use crate::values::storage::Storage;
use crate::values::types::bare_type;
use crate::values::value::Value;

/// `value == "text"`, or `value != "text"` if not `wants_equal`.
pub(super) fn compare_text(
    setting: Setting<'_>,
    value: Value,
    text: &[u8],
    wants_equal: bool,
) -> Outcome<Value> {
    let answer = |is_equal, local| Number::of_equality(is_equal, wants_equal, local).into_value(setting);
    if let Some(is_equal) = is_text(setting, &value, text)? {
        return answer(is_equal, value.local);
    }
    let (value, found) = setting.settled(value)?;
    let element = bare_type(setting.target, found.target, value.unit)?;
    let has_chars =
        element.is_some_and(|element| element.kind == TypeKind::Integer && element.size == Some(1));
    let first = match found.kind {
        TypeKind::Array if has_chars && found.stride.is_none() => value,
        TypeKind::Pointer if has_chars => pointee(setting, value, &found)?,
        _ => {
            let spelling = &found.spelling;
            return mismatch(format!(
                "a string compares with a pointer to char or an array of char, and this is {spelling}"
            ));
        }
    };
    // Older code gives a flexible array a length of 0 or 1.
    let room = found.count.filter(|&count| count > 1).unwrap_or(u64::MAX);
    let is_equal = first.storage.and_then(|storage| match storage.address() {
        _ if text.len() as u64 > room => Ok(Expr::Constant(0)),
        Ok(address) if (text.len() as u64) < room => {
            Ok(Expr::IsText { address: address.into(), user: storage.is_user(), text: text.into() })
        }
        _ => compare_bytes(setting, &storage, text, room),
    });
    answer(is_equal, first.local)
}

/// For an array that is in registers, or that `text` fills so that no NUL follows. `room` is its length.
fn compare_bytes(setting: Setting<'_>, array: &Storage, text: &[u8], room: u64) -> Computed {
    let mut all = None;
    for (position, &byte) in (0..room).zip(text.iter().chain(&[0])) {
        let own = array.clone().part(position * 8, room.checked_mul(8)).expr(8, setting.target.arch())?;
        let test = Expr::binary(BinaryOp::Equal, INT, own, Expr::Constant(byte.into()));
        all = Some(match all {
            Some(earlier) => Expr::binary(BinaryOp::LogicalAnd, INT, earlier, test),
            None => test,
        });
    }
    Ok(all.unwrap_or(Expr::Constant(0)))
}
