//! The names of things in namespaces and classes.

pub(super) mod lambdas;
pub(super) mod spelling;
pub(super) mod templates;

use std::borrow::Cow;

use self::templates::whole_name;
use super::Result;
use super::reader::entry::{Entry, Units};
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
