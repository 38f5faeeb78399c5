//! The inlined copies whose namespace or class is unknown. Thin debuginfo has only the last part of a function's
//! name, and a copy has no symbol to give the rest.

use std::sync::Arc;

use probedex_schema::{Declaration, split_scope};

use super::entries::entry_of;
use super::rules::Finder;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::{Scope, Site};
use crate::target::Target;

/// The copies that may be of the function `name`, or of a namesake in another scope.
pub(super) fn unscoped_copies(target: &Target<'_>, name: &str) -> Result<Vec<Scope>> {
    let ((Some(_), last), mut copies) = (split_scope(name), Vec::new()) else { return Ok(Vec::new()) };
    let is_unknown = |found: &Declaration| {
        found.object == target.object.id
            && found.scope.is_none()
            && found.linkage_name.is_none()
            && found.bodies == 0
    };
    for declaration in
        target.index.declarations_with_generics(last)?.into_iter().filter(is_unknown).map(Arc::new)
    {
        for instance in target.index.instances_of(&declaration, true)? {
            if target.unit(instance.unit())?.lacks_variables == Some(true) {
                copies.push(Scope { declaration: declaration.clone(), instance: instance.into() });
            }
        }
    }
    Ok(copies)
}

/// A site for each of those copies, which says why it is left out.
pub(super) fn unscoped_sites(finder: Finder<'_>, name: &str) -> Result<Vec<Site>> {
    let left_out = |copy| Site { obstacle: Some(SiteReason::UnknownScope), ..entry_of(finder, copy) };
    Ok(unscoped_copies(finder.target, name)?.into_iter().map(left_out).collect())
}
