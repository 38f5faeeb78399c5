//! `-F`: the functions that take a probe.

use probedex_schema::NameClues;

use crate::error::Result;
use crate::spec::Filter;
use crate::target::{Target, is_mangled};

/// Which functions to list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FunctionListing {
    /// Only the names that pass.
    pub filter: Option<Filter>,
    /// Whether to give C++ and Rust functions their symbols, and not their source names.
    pub mangled: bool,
    /// Whether to include init functions, which only a probe set at boot can reach.
    pub at_boot: bool,
    /// Whether to add the functions that exist only inlined, or that take no probe, as a second run.
    pub all: bool,
}

/// Calls `visit`, in sorted order, with the name of each function that has a body to probe.
pub fn list_functions(
    target: &Target<'_>,
    listing: &FunctionListing,
    mut visit: impl FnMut(&str),
) -> Result<()> {
    let filter = listing.filter.as_ref();
    Ok(target.index.each_function_name(
        target.object.id,
        NameClues { probeable: !listing.all, ..filter.map(Filter::clues).unwrap_or_default() },
        |name, uses| {
            let takes_probe = listing.all || uses.probeable || listing.at_boot && uses.probeable_at_boot;
            let is_other_form = || {
                if listing.mangled {
                    !uses.symbol && name.contains("::")
                } else {
                    !uses.source && is_mangled(name)
                }
            };
            if takes_probe && !is_other_form() && filter.is_none_or(|filter| filter.matches(name)) {
                visit(name);
            }
        },
    )?)
}
