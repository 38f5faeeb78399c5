//! From the place in a spec to the sites that it means.
//!
//! | The spec names | See |
//! |---|---|
//! | A function, or its `%return` | `functions` finds it, and `entries` its bodies and inlined copies |
//! | `FUNC+OFFSET`, or an address | `addresses` |
//! | A line, or a pattern | `lines` |
//! | An SDT marker | `markers` |
//!
//! A site that can get no probe is still returned, with its obstacle, so that the answer can say why.

mod addresses;
mod entries;
mod functions;
mod lines;
mod markers;
mod rules;
mod shared_code;

use self::addresses::{offset_sites, site_at_number};
pub(crate) use self::entries::entry_sites;
pub(crate) use self::lines::{Outline, Passage, SourceFunction, source_functions};
use self::lines::{line_of_file, lines_of_function, pattern_in_file};
use self::markers::marker_sites;
pub(crate) use self::rules::Finder;
pub use self::rules::ProbeRules;
pub use self::shared_code::shared_with;
pub(crate) use self::shared_code::{Description, description_of, keep_one_of_folded};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::site::Site;
use crate::spec::{Glob, PlaceSpec, Position, Spec};
use crate::target::{Target, glob_matches, inline_chain};

/// Every site that the place of `spec` means, in a fixed order.
pub(crate) fn find_sites(finder: Finder<'_>, spec: &Spec, options: &Options) -> Result<Vec<Site>> {
    let sites = match &spec.place {
        PlaceSpec::Function(function, Position::Entry | Position::Return | Position::Line(0)) => {
            entry_sites(finder, function, options.inlines)?
        }
        PlaceSpec::Function(function, Position::Offset(offset)) => offset_sites(finder, function, *offset)?,
        PlaceSpec::Function(function, position) => lines_of_function(finder, function, position)?,
        PlaceSpec::File(file, Position::Pattern(pattern)) => pattern_in_file(finder, file, pattern)?,
        PlaceSpec::File(file, Position::Line(line)) => line_of_file(finder, file, *line)?,
        PlaceSpec::File(..) => return Err(Error::Unsupported("a file needs a line or a pattern")),
        PlaceSpec::Address { value, .. } => vec![site_at_number(finder, *value)?],
        PlaceSpec::Marker { provider, name, .. } => marker_sites(finder, provider.as_ref(), name)?,
    };
    if options.inside.is_empty() {
        return Ok(sites);
    }
    let mut kept = Vec::new();
    for site in sites {
        if is_inside(finder.target, &site, &options.inside)? {
            kept.push(site);
        }
    }
    if kept.is_empty() { Err(Error::NotInside(spec.place_text().into())) } else { Ok(kept) }
}

/// Whether `site` is inside a function that one of `globs` matches. An inlined copy is inside its callers.
/// A body is inside no function but itself.
fn is_inside(target: &Target<'_>, site: &Site, globs: &[Glob]) -> Result<bool> {
    let Some(scope) = &site.scope else { return Ok(false) };
    for caller in inline_chain(target, &scope.instance)?.iter().skip(scope.instance.is_inlined().into()) {
        let declaration = target.declaration(caller.declaration)?;
        if globs.iter().any(|glob| glob_matches(glob, &declaration.qualified_name())) {
            return Ok(true);
        }
    }
    Ok(false)
}
