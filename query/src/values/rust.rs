//! The variables of a Rust function, where they differ from those of C.

use super::context::SiteContext;
use super::outcome::{Outcome, mismatch};
use super::path::Walk;
use super::types::bare_type;
use super::value::Value;
use crate::languages::rust::closures::NOT_STARTED;
use crate::languages::rust::types::paths_into;
use crate::spec::Step;

/// The parameter `name` of an `async fn`, as its body finds it in `future`, which is a `Pin<&mut …>`.
///
/// The DWARF gives it no location in optimised code. Elsewhere it gives one for every poll, though the first moves the
/// value out. As a field of the first state, it exists just while it is true.
pub(super) fn async_parameter(context: &SiteContext<'_>, future: Value, name: &str) -> Outcome<Value> {
    let Some(pin) = bare_type(context.target, future.type_id, future.unit)? else {
        return mismatch("its future has no type".into());
    };
    let members = context.target.members(pin.id)?;
    let is_there =
        |path: &&[&str]| members.iter().any(|member| member.name.as_deref() == path.first().copied());
    let mut steps =
        paths_into(&pin).find(is_there).unwrap_or_default().iter().copied().chain([NOT_STARTED, name]);
    let mut walk = Walk::new(context, false);
    steps.try_fold(future, |whole, name| walk.step(whole, &Step::Dot(name.into()), None))
}
