//! `-F`: the functions that take a probe.

use std::sync::Arc;

use probedex_schema::{Declaration, InstanceId, NameClues, NameUses, is_mangled};

use crate::backend::tracefs::TracefsRules;
use crate::error::Result;
use crate::options::Options;
use crate::site::Scope;
use crate::sites::{Finder, entry_of, needs_dwarf};
use crate::spec::{Filter, TypeName};
use crate::target::{SourceNames, Target};
use crate::values::WantedParameter;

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
    /// Whether to include the functions that can be probed only where they are inlined.
    pub inlined: bool,
    /// Only the functions that have a parameter of this type, qualifiers and typedefs aside.
    pub with: Option<TypeName>,
    /// Whether to add the functions that exist only inlined, or that take no probe, as a second run.
    pub all: bool,
}

/// Calls `visit`, in sorted order, with the name of each function that has a body to probe, or that `listing`
/// asks for.
pub fn list_functions(
    target: &Target<'_>,
    listing: &FunctionListing,
    mut visit: impl FnMut(&str),
) -> Result<()> {
    if listing.inlined {
        needs_dwarf(target, "inlined functions").map_or(Ok(()), Err)?;
    }
    let has_body =
        |uses: NameUses| listing.all || uses.probeable || listing.at_boot && uses.probeable_at_boot;
    if !listing.inlined && listing.with.is_none() {
        return each_name(target, listing, |name, uses| {
            if has_body(uses) {
                visit(name);
            }
        });
    }
    // The list of names knows neither copies nor types, so these questions look each function up.
    let wanted = listing.with.as_ref().map(|name| WantedParameter::new(target, name)).transpose()?;
    let rules = TracefsRules::new(target, &Options { at_boot: listing.at_boot, ..Options::default() });
    let is_listed = |function: &Arc<Declaration>| {
        let has_parameter = wanted
            .as_ref()
            .map_or(Ok(true), |wanted| wanted.position_in(function).map(|found| found.is_some()))?;
        Result::Ok(
            has_parameter
                && (listing.all || takes_probe(Finder::new(target, &rules), function, listing.inlined)?),
        )
    };
    let mut names = Vec::new();
    each_name(target, listing, |name, uses| names.push((name.to_owned(), uses)))?;
    names.sort_by(|a, b| a.0.cmp(&b.0));
    let mut source_names = SourceNames::default();
    for (name, uses) in names {
        let mut is_shown = wanted.is_none() && has_body(uses);
        let functions = match is_shown {
            true => Vec::new(),
            false if uses.source => source_names.functions(target, &name)?,
            false => functions_of_symbol(target, &name, uses)?,
        };
        for function in functions {
            is_shown = is_shown || is_listed(&function)?;
        }
        if is_shown {
            visit(&name);
        }
    }
    Ok(())
}

/// Calls `visit` with the names that pass the filter of `listing`, and have the form that it asks for.
fn each_name(
    target: &Target<'_>,
    listing: &FunctionListing,
    mut visit: impl FnMut(&str, NameUses),
) -> Result<()> {
    let filter = listing.filter.as_ref();
    let clues = NameClues {
        probeable: !listing.all && !listing.inlined,
        ..filter.map(Filter::clues).unwrap_or_default()
    };
    Ok(target.index.each_function_name(target.object.id, clues, |name, uses| {
        let is_other_form = if listing.mangled {
            !uses.symbol && name.contains("::")
        } else {
            !uses.source && is_mangled(name)
        };
        if !is_other_form && filter.is_none_or(|filter| filter.matches(name)) {
            visit(name, uses);
        }
    })?)
}

/// The functions whose symbol is `name`. That of code that takes no probe, such as `foo.part.0`, gives none.
fn functions_of_symbol(target: &Target<'_>, name: &str, uses: NameUses) -> Result<Vec<Arc<Declaration>>> {
    let mut found = Vec::new();
    if uses.probeable || uses.probeable_at_boot {
        let symbols =
            target.index.symbols_named(name)?.into_iter().filter(|symbol| symbol.object == target.object.id);
        for address in symbols.filter_map(|symbol| symbol.address) {
            let body = target.function_entered_at(address)?;
            found.extend(body.map(|body| target.declaration(body.declaration)).transpose()?);
        }
    }
    Ok(found)
}

/// Whether a body of `function` takes a probe or, with `inlined`, a copy does. The first nearly always does, so
/// they are read one at a time.
fn takes_probe(finder: Finder<'_>, function: &Arc<Declaration>, inlined: bool) -> Result<bool> {
    let count = function.bodies.saturating_add(if inlined { function.inlines } else { 0 });
    for id in (function.first_instance.0..=u32::MAX).take(count as usize) {
        let instance = finder.target.index.instance(InstanceId(id))?.into();
        let entry = entry_of(finder, Scope { declaration: function.clone(), instance });
        if finder.rules.avoid_obstacles(vec![entry])?.iter().any(|site| site.obstacle().is_none()) {
            return Ok(true);
        }
    }
    Ok(false)
}
