//! Types as C writes them.

use gimli::DwLang;
use probedex_schema::{RefQualifier, TypeKind};

use super::{scope, templates};
use crate::input::text;
use crate::languages::go;
use crate::sources::declarator::Declarator;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::arrays::bounds;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::{Entry, Units};
use crate::sources::dwarf::reader::type_entries::{kind_of, ref_qualifier};

/// The steps that one spelling may take. Types that share their parts can have a spelling of
/// exponential length.
const STEPS: u32 = 400;

/// The same for a template's argument. Arguments nest, and each level takes its share of the stack.
const ARGUMENT_STEPS: u32 = 64;

/// The bytes of a type's name. C++ templates make names of many kilobytes, which would be most of an
/// index, so a longer one is cut and ends in a hash of the whole.
const NAME_LENGTH: usize = 400;

/// In the order in which they are written, which need not be that of the DWARF.
const METHOD_QUALIFIERS: [(gimli::DwTag, &str); 2] =
    [(gimli::DW_TAG_const_type, " const"), (gimli::DW_TAG_volatile_type, " volatile")];

struct Speller<'u> {
    units: &'u dyn Units,
    steps_left: u32,
    /// That of the unit being walked.
    language: Option<DwLang>,
    /// Whether to write as clang does between `<` and `>`: no `struct`, and `()` for `(void)`.
    is_argument: bool,
}

/// A type's own name, with its namespaces.
pub(crate) fn qualified_name<'u>(entry: Entry<'u>, units: &'u dyn Units) -> Result<Option<String>> {
    let name = templates::whole_name(entry.declaration(units)?, units)?;
    let Some(name) = name.as_deref().map(text) else { return Ok(None) };
    let whole = match scope(entry, units)? {
        Some(scope) => scope + "::" + &name,
        None => name,
    };
    if whole.len() <= NAME_LENGTH {
        return Ok(Some(whole));
    }
    let ending = format!("...#{:016x}", xxhash_rust::xxh3::xxh3_64(whole.as_bytes()));
    Ok(Some(whole[..whole.floor_char_boundary(NAME_LENGTH - ending.len())].to_owned() + &ending))
}

/// Spells `entry`, without the first `skipped` dimensions of an array.
pub(crate) fn spell<'u>(
    entry: Entry<'u>,
    skipped: usize,
    language: Option<DwLang>,
    units: &'u dyn Units,
) -> Result<String> {
    Speller { units, steps_left: STEPS, language, is_argument: false }.around(
        Some(entry),
        skipped,
        Declarator::default(),
    )
}

/// Spells a type that is a template's argument.
pub(crate) fn spell_argument<'u>(entry: Option<Entry<'u>>, units: &'u dyn Units) -> Result<String> {
    Speller { units, steps_left: ARGUMENT_STEPS, language: None, is_argument: true }.around(
        entry,
        0,
        Declarator::default(),
    )
}

/// Whether a function type is C's `int ()`, which DWARF describes like the `int (...)` of C++. `language` is that of
/// the unit being walked.
#[inline]
pub(crate) fn lacks_prototype(function: Entry<'_>, language: Option<DwLang>) -> bool {
    !function.flag(At::Prototyped)
        && function.unit.language.or(language).is_some_and(|language| !templates::is_cxx(language))
        && function.children().next().is_some_and(|first| first.tag() == gimli::DW_TAG_unspecified_parameters)
}

impl<'u> Speller<'u> {
    fn around(&mut self, entry: Option<Entry<'u>>, skipped: usize, inner: Declarator) -> Result<String> {
        let Some(entry) = entry else { return Ok(inner.around("", "void")) };
        let Some(steps_left) = self.steps_left.checked_sub(1) else { return Ok(inner.around("", "...")) };
        self.steps_left = steps_left;
        let (target, name) = (entry.type_(self.units)?, qualified_name(entry, self.units)?);
        // Go names every type as its source writes it.
        if let Some(name) = name.as_deref().filter(|_| self.language == Some(gimli::DW_LANG_Go)) {
            let is_stand_in = go::variables::is_type_parameter(name);
            return if is_stand_in { self.around(target, 0, inner) } else { Ok(inner.around("", name)) };
        }
        let is_rust = entry.unit.language.or(self.language) == Some(gimli::DW_LANG_Rust);
        let lacks_keyword = self.is_argument || is_rust;
        let tagged = |keyword: &str, inner: Declarator| {
            Ok(inner.around(if lacks_keyword { "" } else { keyword }, name.as_deref().unwrap_or("{...}")))
        };
        let outer = match entry.tag() {
            // One unit may declare as a class what another defines as a struct.
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => return tagged("struct ", inner),
            gimli::DW_TAG_union_type => return tagged("union ", inner),
            gimli::DW_TAG_enumeration_type => return tagged("enum ", inner),
            _ if name.is_some() => return tagged("", inner),
            gimli::DW_TAG_const_type => inner.qualified("const"),
            gimli::DW_TAG_volatile_type => inner.qualified("volatile"),
            gimli::DW_TAG_restrict_type => inner.qualified("restrict"),
            gimli::DW_TAG_atomic_type => inner.qualified("_Atomic"),
            gimli::DW_TAG_pointer_type => inner.pointer("*"),
            gimli::DW_TAG_reference_type => inner.reference("&"),
            gimli::DW_TAG_rvalue_reference_type => inner.reference("&&"),
            gimli::DW_TAG_ptr_to_member_type => {
                let class = entry.reference(At::ContainingType, self.units)?;
                let class = class.map(|class| qualified_name(class, self.units)).transpose()?.flatten();
                inner.pointer(&(class.unwrap_or_default() + "::*"))
            }
            gimli::DW_TAG_array_type => {
                let lengths = bounds(entry, self.language)
                    .skip(skipped)
                    .map(|dimension| dimension.count.map_or("[]".into(), |n| format!("[{n}]")));
                inner.array(&lengths.collect::<String>())
            }
            gimli::DW_TAG_subroutine_type => {
                inner.function(&self.parameters(entry)?, &self.method_qualifiers(entry)?)
            }
            _ => return Ok(inner.around("", "?")),
        };
        self.around(target, 0, outer)
    }

    fn parameters(&mut self, function: Entry<'u>) -> Result<String> {
        if lacks_prototype(function, self.language) {
            return Ok(String::new());
        }
        let mut parameters = Vec::new();
        for child in function.children().take(STEPS as usize) {
            match child.tag() {
                // The type of a method lists its `this` too.
                gimli::DW_TAG_formal_parameter if !child.flag(At::Artificial) => {
                    parameters.push(self.around(child.type_(self.units)?, 0, Declarator::default())?)
                }
                gimli::DW_TAG_unspecified_parameters => parameters.push("...".into()),
                _ => {}
            }
        }
        Ok(if parameters.is_empty() && !self.is_argument { "void".into() } else { parameters.join(", ") })
    }

    /// What follows the parameters of a method, such as ` const &`. Its `this` points to a class with those qualifiers.
    fn method_qualifiers(&self, function: Entry<'u>) -> Result<String> {
        let type_of = |entry: Option<Entry<'u>>| entry.map_or(Ok(None), |entry| entry.type_(self.units));
        let this = function.children().next().filter(|first| first.flag(At::Artificial));
        let (mut class, mut tags) = (type_of(type_of(this)?)?, Vec::new());
        while let Some(outer) = class.filter(|_| tags.len() < METHOD_QUALIFIERS.len()) {
            tags.push(outer.tag());
            class = type_of(class)?.filter(|_| kind_of(outer) == TypeKind::Qualified);
        }
        let words = METHOD_QUALIFIERS.iter().filter(|(tag, _)| tags.contains(tag)).map(|&(_, word)| word);
        let sign = ref_qualifier(function).map(|qualifier| match qualifier {
            RefQualifier::Lvalue => " &",
            RefQualifier::Rvalue => " &&",
        });
        Ok(words.chain(sign).collect())
    }
}
