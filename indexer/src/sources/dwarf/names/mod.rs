//! The names of things in namespaces and classes.

use std::borrow::Cow;

use super::Result;
use super::catalog::Units;
use super::entry::Entry;
use super::templates::whole_name;
use crate::error::Fault;
use crate::input::text;
use crate::limits;

/// What an entry is inside of.
#[derive(Default, Hash, PartialEq, Eq)]
pub(super) struct Surroundings<'u> {
    /// The namespaces and classes, innermost first.
    pub(super) names: Vec<Cow<'u, [u8]>>,
    /// The function that it is local to.
    pub(super) function: Option<Cow<'u, [u8]>>,
}

pub(super) fn surroundings<'u>(entry: Entry<'u>, units: &'u dyn Units) -> Result<Surroundings<'u>> {
    let (mut names, mut inner) = (Vec::new(), entry);
    for _ in 0..limits::NESTING {
        let Some(outer) = inner.declaration(units)?.parent() else {
            return Ok(Surroundings { names, function: None });
        };
        let name = whole_name(outer.declaration(units)?, units)?;
        match outer.tag() {
            gimli::DW_TAG_subprogram => return Ok(Surroundings { names, function: name }),
            gimli::DW_TAG_lexical_block => {}
            _ => names.extend(name),
        }
        inner = outer;
    }
    Err(Fault::Cycle)
}

/// The namespaces and classes around `entry`, joined by `::`. Anonymous ones are left out.
pub(super) fn scope<'u>(entry: Entry<'u>, units: &'u dyn Units) -> Result<Option<String>> {
    if entry.declaration(units)?.parent().is_none() {
        return Ok(None);
    }
    let mut names = surroundings(entry, units)?.names;
    names.reverse();
    Ok((!names.is_empty()).then(|| text(&names.join(&b"::"[..]))))
}

/// The scope and the name in a mangled Rust or C++ function name.
pub(crate) fn demangle(symbol: &str) -> Option<(Option<String>, String)> {
    let path = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => format!("{rust:#}"),
        Err(_) if symbol.starts_with("_Z") => {
            let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
            cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()?
        }
        Err(_) => return None,
    };
    let (scope, name) = probedex_schema::split_scope(&path);
    Some((scope.map(Into::into), name.into()))
}
