//! Go's strings and slices. No one fetch holds a pointer and its length, and a string does not end in a NUL.

use compact_str::{CompactString, format_compact};

use super::probe_context::ProbeContext;
use crate::error::Result;
use crate::languages::go::types::sequence_of;
use crate::plan::{NamedValue, Reading, ValueName};
use crate::spec::Step;
use crate::values::{Walk, answer};

/// The members of `whole`, if it is a string or a slice: `name` gives `name_str` and `name_len`. `stem` is
/// the name that the whole would have.
pub(super) fn members_of_sequence<'v>(
    probe: &ProbeContext<'_>,
    whole: &NamedValue<'v>,
    stem: impl Fn() -> CompactString,
) -> Result<Option<Vec<NamedValue<'v>>>> {
    let Ok(Reading::Typed(typed)) = &whole.reading else { return Ok(None) };
    // A reader that knows the type shows the whole.
    let is_plain = !probe.mode.computes && typed.cast.is_none() && typed.value.storage.is_ok();
    let Some(kind) = sequence_of(probe.target, &typed.bare_type)?.filter(|_| is_plain) else {
        return Ok(None);
    };
    let (mut walk, stem, mut members) = (Walk::new(probe.context, typed.user), stem(), Vec::new());
    for &name in kind.members() {
        let member = walk.step(typed.value.clone(), &Step::Dot(name.into()), None);
        let reading = answer(member.and_then(|member| walk.finish(member, None)))?.map(Reading::Typed);
        members.push(NamedValue {
            name: ValueName::Derived(format_compact!("{stem}_{name}")),
            expression: format_compact!("{}.{name}", whole.expression),
            reading,
            ..whole.clone()
        });
    }
    Ok(Some(members))
}
