//! Which local variables a site can see.

use probedex_schema::{LocationRange, Variable};
use smallvec::SmallVec;

use super::context::SiteContext;
use crate::languages::rust::closures::is_captured;

/// The variables in scope that have `name`, or else all of them, the outermost first.
pub(super) fn variables_in_scope<'c>(
    context: &'c SiteContext<'_>,
    name: Option<&str>,
) -> SmallVec<[&'c Variable; 8]> {
    let visibility = context.visibility(name);
    // A block's last statements can leave no instruction, and then only their views show it.
    let inner = visibility.blocks_at(context.site.point.address).flat_map(|block| {
        block.variables.iter().filter(move |&&position| !block.has_ended || lingers(context, position))
    });
    let positions = visibility.outermost.iter().chain(inner);
    positions.filter_map(|&position| context.variables.get(position as usize)).collect()
}

/// Whether the variable at `position` still counts at the address where its block ends. Its location can
/// outlive the block, so one that goes on past here does not let it hide another variable of its name.
fn lingers(context: &SiteContext<'_>, position: u32) -> bool {
    let variable = context.variables.get(position as usize);
    let has_namesake =
        || variable.is_some_and(|own| context.whereabouts.is_repeated(&context.variables, &own.name));
    range_here(context, position)
        .is_some_and(|range| range.end.address == context.site.point.address || !has_namesake())
}

/// The location that the DWARF gives the variable at `position`, at the site.
pub(super) fn range_here<'c>(context: &'c SiteContext<'_>, position: u32) -> Option<&'c LocationRange> {
    context.whereabouts.range_at(position, context.site.point)
}

/// Whether `variable` has its value as the function starts: it is a parameter, or a Rust closure has captured it.
pub(super) fn is_given(context: &SiteContext<'_>, variable: &Variable) -> bool {
    variable.parameter
        || context.site.scope.as_ref().is_some_and(|scope| is_captured(&scope.declaration, variable))
}

/// Whether the site comes after the declaration of `variable`, as far as lines show.
pub(super) fn is_declared(context: &SiteContext<'_>, variable: &Variable) -> bool {
    let file = context.site.scope.as_ref().and_then(|scope| scope.declaration.file);
    let is_after = |(site_file, line)| Some(site_file) == file && line > variable.line;
    let is_member = context.located_by(variable) != variable.position;
    is_given(context, variable)
        || is_member
        || !context.site.is_entry && context.site.line.is_some_and(is_after)
}

/// The variable that `name` means here. Until its declaration, an inner one hides no outer one.
pub(super) fn find_local<'c>(context: &'c SiteContext<'_>, name: &str) -> Option<&'c Variable> {
    meant_among(context, &variables_in_scope(context, Some(name)))
}

/// The same, given the `namesakes` that are in scope.
pub(super) fn meant_among<'c>(context: &SiteContext<'_>, namesakes: &[&'c Variable]) -> Option<&'c Variable> {
    namesakes.iter().rfind(|variable| is_declared(context, variable)).or(namesakes.last()).copied()
}

/// The names that a misspelt one is compared with.
pub(super) fn names_in_scope<'c>(context: &'c SiteContext<'_>) -> impl Iterator<Item = &'c str> {
    variables_in_scope(context, None).into_iter().map(|variable| variable.name.as_str())
}
