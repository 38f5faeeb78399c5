//! The kernel's rule against `$retval` in a function that returns nothing.

use probedex_schema::{Feature, TypeKind};

use crate::error::Result;
use crate::site::Site;
use crate::target::Target;

/// A kernel that finds the probed symbol in its BTF refuses `$retval` if the function returns void.
/// Only the DWARF of a compiled function can rule that out.
pub(crate) fn may_refuse_return_value(target: &Target<'_>, site: &Site) -> Result<bool> {
    let returns = site.scope.as_ref().and_then(|scope| scope.declaration.returns);
    let returns = returns.map(|id| target.type_(id)).transpose()?;
    Ok(target.has(Feature::BtfArguments) && returns.is_none_or(|returns| returns.kind == TypeKind::Other))
}
