//! All the lines of a function, in some of the bodies that have its code.

use std::collections::BTreeSet;

use probedex_schema::{Declaration, InstanceId};

use super::outline::Outline;
use super::passage::Passage;
use crate::error::Result;
use crate::site::Site;
use crate::sites::rules::Finder;

/// The sites of each statement of `function` in `bodies`, with the body that each is in. The doubtful places
/// are among them, with their obstacles.
pub(crate) fn line_sites_in(
    finder: Finder<'_>,
    function: &Declaration,
    bodies: &BTreeSet<InstanceId>,
) -> Result<Vec<(InstanceId, Site)>> {
    let Some(file) = function.file else { return Ok(Vec::new()) };
    let outline = Outline::new(finder, file)?;
    let mut declarations = outline.declarations_on(&(function.line..=function.line));
    declarations.retain(|other| other.id == function.id);
    Passage::of_function(&outline, &declarations)?.sites_in_bodies(bodies)
}
