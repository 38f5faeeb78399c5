//! Expressions on a string or a slice that is a pointer and a length: `len`, a subscript, and a comparison.

use probedex_schema::{BinaryOp, Expr, Numeric, TypeKind};

use super::numbers::INT;
use super::setting::{Computed, Setting};
use crate::languages::sequence::Holds;
use crate::languages::{go, rust};
use crate::spec::Step;
use crate::values::outcome::{Outcome, mismatch};
use crate::values::path::{Walk, referent};
use crate::values::sequences::{LENGTH, POINTER, Sequence, sequence_of};
use crate::values::types::known_type;
use crate::values::value::Value;

/// The sequence that `value` is or refers to.
pub(super) fn as_sequence(setting: Setting<'_>, value: &Value) -> Outcome<Option<(Value, Sequence)>> {
    let whole = referent(setting.context, value.clone(), setting.user)?;
    Ok(sequence_of(setting.target, whole.type_id, whole.unit)?.map(|sequence| (whole, sequence)))
}

/// What a subscript of `container` applies to: the pointer of a string or a slice, the array behind a Rust
/// reference, or else `container` itself. `index` is the subscript, if that is a constant.
pub(super) fn elements(setting: Setting<'_>, container: Value, index: Option<i64>) -> Outcome<Value> {
    let type_of = |value: &Value| known_type(setting.target, value.type_id, value.unit);
    if let Some((whole, sequence)) = as_sequence(setting, &container)? {
        return Ok(match index {
            Some(index) => sequence.pointer_for(setting.target, whole, index),
            None => sequence.word(whole, POINTER),
        });
    }
    if type_of(&container)?.is_some_and(|found| rust::types::is_reference(&found)) {
        let array = referent(setting.context, container.clone(), setting.user)?;
        if type_of(&array)?.is_some_and(|found| found.kind == TypeKind::Array) {
            return Ok(array);
        }
    }
    Ok(container)
}

/// `len(value)` or `cap(value)`, as `name` says.
pub(super) fn size(setting: Setting<'_>, value: &Value, name: &str) -> Outcome<Value> {
    if let Some(member) = go_size_member(setting, value, name)? {
        return Walk::new(setting.context, setting.user).step(
            value.clone(),
            &Step::Arrow(member.into()),
            None,
        );
    }
    match as_sequence(setting, value)?.and_then(|(whole, sequence)| sequence.word_named(whole, name)) {
        Some(size) => Ok(size),
        None if name == "len" => {
            mismatch("len() takes a slice, a string that has a length, or a Go map or channel".into())
        }
        None => mismatch(format!("{name}() takes a Go slice or channel")),
    }
}

/// The member that has the `len` or the `cap` of `value`, if that is a Go map or channel.
fn go_size_member(setting: Setting<'_>, value: &Value, name: &str) -> Outcome<Option<&'static str>> {
    let stripped = |id| setting.target.stripped_type(id);
    let pointer = stripped(value.type_id)?
        .filter(|found| found.kind == TypeKind::Pointer && setting.context.site.is_in_go());
    Ok(stripped(pointer.and_then(|pointer| pointer.target))?
        .and_then(|header| go::types::size_member(&header, name)))
}

/// Whether `value` is `text`, or `None` unless it is a string with a length. No byte past that length is read.
pub(super) fn is_text(setting: Setting<'_>, value: &Value, text: &[u8]) -> Outcome<Option<Computed>> {
    let found = as_sequence(setting, value)?.filter(|(_, sequence)| sequence.form.holds == Holds::Text);
    Ok(found.map(|(whole, sequence)| {
        let arch = setting.target.arch();
        let bytes = sequence.word(whole.clone(), POINTER).storage?.pointee(false, arch)?;
        let length = sequence.word(whole, LENGTH).storage?.expr(setting.word_bits().into(), arch)?;
        let equals = |own, number| Expr::binary(BinaryOp::Equal, Numeric::U64, own, Expr::Constant(number));
        let (mut all, mut done) = (equals(length, text.len() as u64), 0);
        while done < text.len() {
            let run = &text[done..done + (1 << (text.len() - done).min(arch.word_size.into()).ilog2())];
            let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
            let number = if arch.big_endian { run.iter().fold(0, push) } else { run.iter().rfold(0, push) };
            let own = bytes.clone().element(done as i64, None)?.expr(run.len() as u64 * 8, arch)?;
            (all, done) =
                (Expr::binary(BinaryOp::LogicalAnd, INT, all, equals(own, number)), done + run.len());
        }
        Ok(all)
    }))
}
