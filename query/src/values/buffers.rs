//! Telling a string from a buffer, where the type alone does not.

use probedex_schema::{Type, TypeKind};

use super::context::SiteContext;
use super::value::Value;
use crate::error::Result;

/// Whether `expression`, of the type `bare_type`, is a name that is kept in bytes, as the kernel's `d_name.name` and
/// `d_iname` are. Most other arrays of `unsigned char` hold binary data, such as a hardware address.
pub(crate) fn is_name_in_bytes(
    context: &SiteContext<'_>,
    bare_type: &Type,
    expression: &str,
) -> Result<bool> {
    let is_named =
        expression.ends_with("name") && matches!(bare_type.kind, TypeKind::Pointer | TypeKind::Array);
    let element = context.target.stripped_type(bare_type.target.filter(|_| is_named))?;
    Ok(element.is_some_and(|found| matches!(found.name.as_deref(), Some("unsigned char" | "signed char"))))
}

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
