//! Which local variables a site can see.

use probedex_schema::{LocationRange, Variable};

use super::context::SiteContext;
use crate::languages::rust::closures::is_captured;

/// The variables in scope, the outermost first.
pub(super) fn variables_in_scope<'c>(context: &'c SiteContext<'_>) -> Vec<&'c Variable> {
    let mut visible: Vec<&Variable> = context.variables.iter().filter(|variable| !variable.nested).collect();
    let address = context.site.point.address;
    for block in context.site.scope.iter().flat_map(|scope| scope.instance.blocks()) {
        let is_inside = block.ranges.iter().any(|range| range.contains(address));
        // A block's last statements can leave no instruction, and then only their views show it.
        let is_at_end = block.ranges.iter().any(|range| range.end == address);
        let is_visible = |position: &&u32| is_inside || is_at_end && lingers(context, **position);
        visible.extend(
            block
                .variables
                .iter()
                .filter(is_visible)
                .filter_map(|&position| context.variables.get(position as usize)),
        );
    }
    visible
}

/// Whether the variable at `position` still counts at the address where its block ends. Its location can
/// outlive the block, so one that goes on past here does not let it hide another variable of its name.
fn lingers(context: &SiteContext<'_>, position: u32) -> bool {
    let name = context.variables.get(position as usize).map(|variable| &variable.name);
    let has_namesake = || context.variables.iter().filter(|other| Some(&other.name) == name).count() > 1;
    range_here(context, position)
        .is_some_and(|range| range.end.address == context.site.point.address || !has_namesake())
}

/// The location that the DWARF gives the variable at `position`, at the site.
pub(super) fn range_here<'c>(context: &'c SiteContext<'_>, position: u32) -> Option<&'c LocationRange> {
    context.locations.iter().find(|range| range.variable == position && range.covers(context.site.point))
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
    let mut namesakes = variables_in_scope(context);
    namesakes.retain(|variable| variable.name == name);
    namesakes.iter().rfind(|variable| is_declared(context, variable)).or(namesakes.last()).copied()
}

/// The names that a misspelt one is compared with.
pub(super) fn names_in_scope<'c>(context: &'c SiteContext<'_>) -> impl Iterator<Item = &'c str> {
    variables_in_scope(context).into_iter().map(|variable| variable.name.as_str())
}
