//! From the place in a spec to the sites that it means.
//!
//! | The spec names | See |
//! |---|---|
//! | A function, or its `%return` | `functions` finds it, and `entries` its bodies and inlined copies |
//! | `FUNC%call` | `calls` |
//! | `FUNC+OFFSET`, or an address | `addresses` |
//! | A line, a range of lines or a pattern | `lines` |
//! | An SDT marker | `markers` |
//!
//! A site that can get no probe is still returned, with its obstacle, so that the answer can say why.

mod addresses;
mod calls;
mod entries;
mod functions;
mod go_copies;
mod go_vanished;
mod inside;
mod lines;
mod markers;
mod rules;
mod shared_code;
mod stack_checks;
mod suggestions;
mod unscoped;
mod without_dwarf;

use std::borrow::Cow;

use self::addresses::{offset_sites, site_at_number};
pub(crate) use self::calls::{call_sites, calls_of, nodes_at};
pub(crate) use self::entries::{entry_of, entry_sites, site_at_symbol};
use self::go_vanished::add_vanished_calls;
use self::inside::{hosted, keep_inside};
pub(crate) use self::lines::{
    Outline, Passage, SourceFunction, line_sites_in, passages_on, source_functions,
};
use self::lines::{
    leave_out_inexact_lines, line_of_file, lines_of_function, pattern_in_file, range_of_file,
    range_of_function,
};
use self::markers::marker_sites;
pub(crate) use self::rules::Finder;
use self::rules::Hosted;
pub use self::rules::ProbeRules;
pub use self::shared_code::shared_with;
pub(crate) use self::shared_code::{Description, description_of, keep_one_of_folded};
pub(crate) use self::suggestions::{each_name_to_suggest, misspelt_functions, with_suggestions};
use self::unscoped::unscoped_sites;
use self::without_dwarf::blame_missing_dwarf;
pub(crate) use self::without_dwarf::{LINES, needs_dwarf};
use crate::error::{Error, Result};
use crate::languages::go::names::means_function;
use crate::options::Options;
use crate::site::Site;
use crate::spec::{PlaceSpec, Position, Spec};
use crate::target::Target;

/// Every site that the place of `spec` means, in a fixed order.
pub(crate) fn find_sites(finder: Finder<'_>, spec: &Spec, options: &Options) -> Result<Vec<Site>> {
    let explain = |error| if options.suggestions { with_suggestions(finder.target, error) } else { error };
    let hosted = hosted_for(finder.target, spec, options)?;
    // If the shortcut finds nothing, the whole search has to say why.
    let in_hosts = |hosted| sites_of_place(Finder { hosted: Some(hosted), ..finder }, spec, options).ok();
    let mut sites = match hosted.as_ref().and_then(in_hosts) {
        Some(sites) => sites,
        None => sites_of_place(finder, spec, options)
            .map_err(|error| blame_missing_dwarf(finder.target, explain(error)))?,
    };
    if !options.inside.is_empty() {
        sites = keep_inside(finder.target, sites, spec, &options.inside, hosted)?;
    }
    if spec.place.is_range() {
        if sites.is_empty() {
            return Err(Error::NoProbeableLine(spec.place_text().into()));
        }
        sites.retain(|site| options.inlines || !site.is_inlined());
        if sites.is_empty() {
            return Err(Error::OnlyInlined { name: spec.place_text().into() });
        }
        leave_out_inexact_lines(finder, &mut sites)?;
    }
    Ok(sites)
}

/// The place that `spec` means in `target`. Only that shows whether `main.split:1` names a file or a function.
pub(crate) fn place_in<'s>(target: &Target<'_>, spec: &'s Spec) -> Result<Cow<'s, PlaceSpec>> {
    let is_function = matches!(&spec.place, PlaceSpec::File(name, _) if means_function(target, name)?);
    let function = if is_function { spec.place_in_function() } else { None };
    Ok(function.map_or(Cow::Borrowed(&spec.place), Cow::Owned))
}

/// A shortcut for a spec such as `*` when [`Options::inside`] names few functions: only their bodies need be searched.
fn hosted_for(target: &Target<'_>, spec: &Spec, options: &Options) -> Result<Option<Hosted>> {
    let PlaceSpec::Function(function, position) = &spec.place else { return Ok(None) };
    // The calls in a body are sites of functions that it does not hold.
    if options.inside.is_empty() || matches!(position, Position::Call | Position::Offset(_)) {
        return Ok(None);
    }
    let for_lines = !matches!(position, Position::Entry | Position::Return | Position::Line(0));
    hosted(target, &options.inside, function, for_lines)
}

fn sites_of_place(finder: Finder<'_>, spec: &Spec, options: &Options) -> Result<Vec<Site>> {
    let place = place_in(finder.target, spec)?;
    let mut sites = match &*place {
        PlaceSpec::Function(function, Position::Entry | Position::Return | Position::Line(0)) => {
            entry_sites(finder, function, options.inlines)?
        }
        PlaceSpec::Function(function, Position::Call) => call_sites(finder, function, options.inlines)?,
        PlaceSpec::Function(function, Position::Offset(offset)) => offset_sites(finder, function, *offset)?,
        PlaceSpec::Function(function, Position::Lines(span)) => range_of_function(finder, function, *span)?,
        PlaceSpec::Function(function, position) => lines_of_function(finder, function, position)?,
        PlaceSpec::File(file, Position::Pattern(pattern)) => pattern_in_file(finder, file, pattern)?,
        PlaceSpec::File(file, Position::Line(line)) => line_of_file(finder, file, *line)?,
        PlaceSpec::File(file, Position::Lines(span)) => range_of_file(finder, file, *span)?,
        PlaceSpec::File(..) => return Err(Error::Unsupported("a file needs a line or a pattern")),
        PlaceSpec::Address { value, .. } => vec![site_at_number(finder, *value)?],
        PlaceSpec::Marker { provider, name, .. } => marker_sites(finder, provider.as_ref(), name)?,
    };
    if let PlaceSpec::Function(function, position) = &*place
        && matches!(position, Position::Entry | Position::Return | Position::Call | Position::Line(0))
        && options.inlines
    {
        add_vanished_calls(
            finder.target,
            &mut sites,
            matches!(position, Position::Entry | Position::Line(0)),
        )?;
        if let Some(name) = function.name.as_literal() {
            sites.extend(unscoped_sites(finder, name)?);
        }
    }
    Ok(sites)
}
