//! Telling a `char *` that points to a string from one that points to a buffer.

use super::context::SiteContext;
use super::value::Value;
use crate::error::Result;

/// Whether `value`, written as `expression`, is a parameter whose length is the next one, as in `write(fd, buf,
/// count)`. Such a buffer need not hold text, nor end in a NUL, and may be yet to be filled.
pub(crate) fn is_counted_buffer(context: &SiteContext<'_>, value: &Value, expression: &str) -> Result<bool> {
    let pair = value.local.and_then(|position| context.variables.get(position as usize..)?.first_chunk());
    let Some([_, next]) =
        pair.filter(|[own, next]| own.name == expression && own.parameter && next.parameter)
    else {
        return Ok(false);
    };
    let has_name_of_length =
        ["len", "length", "size", "count", "bytes"].iter().any(|end| next.name.ends_with(end));
    Ok(has_name_of_length || context.target.type_name(next.type_id)?.ends_with("size_t"))
}
