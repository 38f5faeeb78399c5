//! The values that take more than one field when the reader of the trace knows no types. No one fetch holds a pointer
//! and its length, and the kernel cannot tell whether the field of a variant exists.

use compact_str::{CompactString, format_compact};
use probedex_schema::{BinaryOp, TypeKind};

use super::probe_context::ProbeContext;
use crate::backend::tracefs::limits;
use crate::backend::tracefs::names::{as_identifier, fitted};
use crate::error::Result;
use crate::languages::cxx::types::is_method_pointer;
use crate::languages::rust::enums::tag_and_variants;
use crate::languages::rust::types::{is_tuple, tuple_field};
use crate::plan::{NamedValue, Reading, ValueName};
use crate::spec::Step;
use crate::values::{Decider, Guard, TypedValue, Value, Walk, answer, sequence_of, tag_of};

/// The parts that stand for `typed`, each with its name: the words of a string or a slice, the fields of a tuple
/// or of a pointer to a method, or the tag of an enum.
pub(crate) fn plain_parts(
    probe: &ProbeContext<'_>,
    typed: &TypedValue,
) -> Result<Vec<(CompactString, Value)>> {
    let TypedValue { value, bare_type: found, .. } = typed;
    // A reader that knows the type shows the whole.
    if found.kind != TypeKind::Struct || probe.mode.computes || typed.cast.is_some() || value.storage.is_err()
    {
        return Ok(Vec::new());
    }
    if let Ok(Some(sequence)) = answer(sequence_of(probe.target, value.type_id, value.unit))? {
        let words = sequence.form.words.iter().enumerate();
        return Ok(words
            .map(|(position, word)| (word.name.into(), sequence.word(value.clone(), position)))
            .collect());
    }
    let members = probe.target.members(found.id)?;
    if is_tuple(found) || is_method_pointer(found) {
        let mut fields = Vec::new();
        for name in
            members.iter().filter(|member| member.size != Some(0)).filter_map(|member| member.name.as_ref())
        {
            let field =
                Walk::new(probe.context, typed.user).step(value.clone(), &Step::Dot(name.clone()), None);
            let own = if is_tuple(found) { tuple_field(name) } else { Some(name.as_str()) };
            fields.extend(own.map(Into::into).zip(answer(field)?.ok()));
        }
        return Ok(fields);
    }
    let tag = tag_and_variants(&members).and_then(|(tag, _)| tag_of(value, found, tag));
    Ok(tag.map(|tag| (word_for(Decider::Tag).into(), tag)).into_iter().collect())
}

/// The [`plain_parts`] of `whole`, if it has any: `name` gives `name_ptr` and `name_len`. `stem` is the name that
/// the whole would have.
pub(super) fn named_parts<'v>(
    probe: &ProbeContext<'_>,
    whole: &NamedValue<'v>,
    stem: impl Fn() -> CompactString,
) -> Result<Vec<NamedValue<'v>>> {
    let Ok(Reading::Typed(typed)) = &whole.reading else { return Ok(Vec::new()) };
    let named = |(name, part): (CompactString, Value)| {
        Ok(NamedValue {
            name: ValueName::Derived(part_name(&stem(), &name)),
            expression: format_compact!("{}.{name}", whole.expression),
            reading: answer(Walk::new(probe.context, typed.user).finish(part, None))?.map(Reading::Typed),
            ..whole.clone()
        })
    };
    plain_parts(probe, typed)?.into_iter().map(named).collect()
}

pub(super) fn part_name(stem: &str, part: &str) -> CompactString {
    fitted(&as_identifier(stem), &format!("_{part}"), limits::ARGUMENT_NAME)
}

pub(super) fn word_for(decider: Decider) -> &'static str {
    match decider {
        Decider::Tag => "tag",
        Decider::Length => "bound",
    }
}

/// Whether `guard` holds, as the filter of an event says it. `field` has the guard's number.
pub(super) fn as_filter(guard: &Guard, field: &str) -> Vec<String> {
    let any = |list: Vec<(BinaryOp, i128)>| {
        let tests: Vec<_> =
            list.iter().map(|(sign, bound)| format!("{field} {} {bound}", sign.symbol())).collect();
        if tests.len() > 1 { format!("({})", tests.join(" || ")) } else { tests.concat() }
    };
    guard.values.comparisons(guard.kind).into_iter().map(any).collect()
}
