//! C++ lambdas, and the scope of a function that is written inside another.
//!
//! A lambda is a class without a name, whose `operator()` is the lambda's body. Compilers number these classes in
//! ways of their own, and GCC's DWARF often has no number at all. So each is named after its line:
//! `main::{lambda:12}::operator()`.

use probedex_schema::LAMBDA_PREFIX;

use super::templates::whole_name;
use crate::error::Fault;
use crate::input::text;
use crate::limits;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::{Entry, Units};

/// Whether `method` is the body of a lambda, if it is in a class without a name. GCC marks it as artificial. clang
/// does not, but its lambdas are the only `class` without a name that programs commonly have.
fn is_body(method: Entry<'_>, class: Entry<'_>) -> Result<bool> {
    Ok(method.tag() == gimli::DW_TAG_subprogram
        && (method.flag(At::Artificial) || class.tag() == gimli::DW_TAG_class_type)
        && method.string(At::Name)?.is_some_and(|name| name.starts_with(b"operator()")))
}

fn is_unnamed_class(entry: Entry<'_>) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type) && !entry.has(At::Name)
}

fn is_lambda(class: Entry<'_>) -> Result<bool> {
    if is_unnamed_class(class) {
        for method in class.children() {
            if is_body(method, class)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The class of the lambda whose body `function` is.
pub(crate) fn class_of<'u>(function: Entry<'u>, units: &'u dyn Units) -> Result<Option<Entry<'u>>> {
    let method = function.declaration(units)?;
    let Some(parent) = method.parent() else { return Ok(None) };
    let class = parent.declaration(units)?;
    Ok((is_unnamed_class(class) && is_body(method, class)?).then_some(class))
}

/// The namespaces, classes, functions and lambdas around the C++ `function`, joined by `::`.
pub(crate) fn scope_of_function<'u>(function: Entry<'u>, units: &'u dyn Units) -> Result<Option<String>> {
    let (mut names, mut inner) = (Vec::<String>::new(), function);
    for _ in 0..limits::NESTING {
        let Some(outer) = inner.declaration(units)?.parent() else { return Ok(joined(names)) };
        let declared = outer.declaration(units)?;
        let name = whole_name(declared, units)?.as_deref().map(text);
        match outer.tag() {
            gimli::DW_TAG_lexical_block => {}
            // The lambda's own name stands for its body.
            gimli::DW_TAG_subprogram if class_of(outer, units)?.is_some() => {}
            // Nothing would show where the name of `operator<` ends and that of its local class begins.
            gimli::DW_TAG_subprogram
                if name.as_ref().is_some_and(|name| name.starts_with("operator"))
                    && !names.last().is_some_and(|last| last.starts_with(LAMBDA_PREFIX)) =>
            {
                return Ok(joined(names));
            }
            _ if is_unnamed_class(declared) && (is_lambda(outer)? || is_lambda(declared)?) => {
                names.push(format!("{LAMBDA_PREFIX}{}}}", declared.number(At::DeclLine).unwrap_or(0)));
            }
            _ => names.extend(name),
        }
        inner = outer;
    }
    Err(Fault::Cycle)
}

fn joined(mut inner_first: Vec<String>) -> Option<String> {
    inner_first.reverse();
    (!inner_first.is_empty()).then(|| inner_first.join("::"))
}
