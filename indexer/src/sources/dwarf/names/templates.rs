//! Names that lack their template arguments.
//!
//! With `-gsimple-template-names`, clang calls both `vector<int>` and `vector<float>` just `vector`, and
//! lists the arguments as children. The whole name is put together again, as clang would have written it.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::PoisonError;

use gimli::DwLang;

use super::spelling;
use crate::error::Fault;
use crate::input::text;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::{Entry, Units};
use crate::sources::dwarf::reader::type_entries::is_signed;

/// How deep the arguments of a template may nest.
const NESTING: usize = 256;

thread_local! {
    /// How many names this thread is in the middle of. An argument's name has arguments and scopes in turn.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Whether `language` is some version of C++.
pub(crate) fn is_cxx(language: DwLang) -> bool {
    matches!(
        language,
        gimli::DW_LANG_C_plus_plus
            | gimli::DW_LANG_C_plus_plus_03
            | gimli::DW_LANG_C_plus_plus_11
            | gimli::DW_LANG_C_plus_plus_14
            | gimli::DW_LANG_C_plus_plus_17
            | gimli::DW_LANG_C_plus_plus_20
            | gimli::DW_LANG_ObjC_plus_plus
    )
}

/// rustc lists arguments too, for things such as `Some` whose names are not meant to have them.
fn may_be_cxx(language: Option<DwLang>) -> bool {
    language.is_none_or(is_cxx)
}

fn is_argument(entry: &Entry<'_>) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_template_type_parameter
            | gimli::DW_TAG_template_value_parameter
            | gimli::DW_TAG_GNU_template_template_param
            | gimli::DW_TAG_GNU_template_parameter_pack
    )
}

pub(crate) fn has_arguments(entry: Entry<'_>) -> bool {
    // A type's arguments come before its members, which can be many.
    let candidates = if entry.tag() == gimli::DW_TAG_subprogram { usize::MAX } else { 1 };
    entry.children().take(candidates).any(|child| is_argument(&child))
}

/// The entry's own name, with its template arguments.
#[inline]
pub(crate) fn whole_name<'u>(entry: Entry<'u>, units: &'u dyn Units) -> Result<Option<Cow<'u, [u8]>>> {
    Ok(match entry.string(At::Name)? {
        Some(name) if may_be_cxx(entry.unit.language) && !name.contains(&b'<') && has_arguments(entry) => {
            Some(with_arguments(name, entry, units)?.into())
        }
        name => name.map(Cow::Borrowed),
    })
}

fn with_arguments<'u>(name: &[u8], entry: Entry<'u>, units: &'u dyn Units) -> Result<Vec<u8>> {
    let known = || entry.unit.whole_names.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(whole) = known().get(&entry.index) {
        return Ok(whole.clone());
    }
    let depth = DEPTH.get();
    if depth == NESTING {
        return Err(Fault::Cycle);
    }
    DEPTH.set(depth + 1);
    let list = arguments(entry, units);
    DEPTH.set(depth);
    let list = list?.join(", ");
    let end = if list.ends_with('>') { " >" } else { ">" };
    let whole = [name, b"<", list.as_bytes(), end.as_bytes()].concat();
    known().insert(entry.index, whole.clone());
    Ok(whole)
}

fn arguments<'u>(template: Entry<'u>, units: &'u dyn Units) -> Result<Vec<String>> {
    let mut spelt = Vec::new();
    for child in template.children().filter(is_argument) {
        if child.tag() == gimli::DW_TAG_GNU_template_parameter_pack {
            for packed in child.children() {
                spelt.push(argument(packed, units)?);
            }
        } else {
            spelt.push(argument(child, units)?);
        }
    }
    Ok(spelt)
}

fn argument<'u>(entry: Entry<'u>, units: &'u dyn Units) -> Result<String> {
    if let Some(template) = entry.string(At::TemplateName)? {
        return Ok(text(template));
    }
    let type_name = spelling::spell_argument(entry.type_(units)?, units)?;
    let Some(bits) = entry.number(At::ConstValue) else { return Ok(type_name) };
    let number = if is_signed(entry, units)? { (bits as i64).to_string() } else { bits.to_string() };
    Ok(match type_name.as_str() {
        "bool" => (bits != 0).to_string(),
        "int" => number,
        "long" => number + "L",
        "long long" => number + "LL",
        "unsigned int" => number + "U",
        "unsigned long" => number + "UL",
        "unsigned long long" => number + "ULL",
        _ => format!("({type_name}){number}"),
    })
}
