//! Closures, `async` blocks and the bodies of `async fn`s, which rustc makes into functions called `{closure#0}`,
//! `{async_block#0}` and `{async_fn#0}`.

use std::sync::Arc;

use probedex_schema::{Declaration, Variable};

use super::paths::{name_and_arguments, split};
use super::types::tuple_field;
use crate::error::Result;
use crate::target::Target;

/// The state of an `async fn`'s future until its first poll has ended. Its fields are the function's parameters.
pub(crate) const NOT_STARTED: &str = "Unresumed";

pub(crate) fn is_closure(function: &Declaration) -> bool {
    function.name.starts_with("{closure#") || function.name.starts_with("{async_")
}

/// Whether `function` has captured `variable`, which then has its value from the start.
///
/// rustc describes a capture as a variable of the function itself, and puts all that the body declares in inner
/// blocks. The context of an `async` body is such a variable too, but is stored only when the body resumes.
pub(crate) fn is_captured(function: &Declaration, variable: &Variable) -> bool {
    !variable.parameter && !variable.nested && is_closure(function) && variable.name != "_task_context"
}

/// Whether the source has `variable` as a parameter of the `async fn` whose body is `function`.
pub(crate) fn is_async_parameter(function: &Declaration, variable: &Variable) -> bool {
    is_body_of_async_fn(function) && is_captured(function, variable)
}

fn is_body_of_async_fn(function: &Declaration) -> bool {
    function.name.starts_with("{async_fn#")
}

/// The functions that have the lines of `function`, if it is an `async fn`. It only makes a future itself.
pub(crate) fn async_bodies(target: &Target<'_>, function: &Declaration) -> Result<Vec<Arc<Declaration>>> {
    // Any function of Rust is in some crate, which spares those of C a look at their result.
    let (Some(file), Some(_)) = (function.file, &function.scope) else { return Ok(Vec::new()) };
    if !target.type_name(function.returns)?.contains("{async_fn_env#") {
        return Ok(Vec::new());
    }
    let own = name_and_arguments(&function.name).0;
    let is_named_after =
        |scope: &str| split(scope, "::").pop().is_some_and(|last| name_and_arguments(last).0 == own);
    let is_body = |other: &&Arc<Declaration>| {
        other.line >= function.line
            && is_body_of_async_fn(other)
            && other.scope.as_deref().is_some_and(is_named_after)
    };
    let all = target.file_contents.declarations(file)?;
    let line = all.iter().find(is_body).map(|first| first.line);
    Ok(all.iter().filter(is_body).filter(|body| Some(body.line) == line).cloned().collect())
}

/// A closure that uses only `till.cash.0` captures only that, as the variable `till__cash__0`. This is the name of
/// the capture of `member` of `place`.
pub(crate) fn name_of_part(place: &str, member: &str) -> String {
    format!("{place}__{}", tuple_field(member).unwrap_or(member))
}
