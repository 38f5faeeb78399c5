//! Types as C writes them.

use gimli::DwLang;

use super::{scope, templates};
use crate::input::text;
use crate::languages::go;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::arrays::bounds;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::{Entry, Units};

/// The steps that one spelling may take. Types that share their parts can have a spelling of
/// exponential length.
const STEPS: u32 = 400;

/// The same for a template's argument. Arguments nest, and each level takes its share of the stack.
const ARGUMENT_STEPS: u32 = 64;

/// The bytes of a type's name. C++ templates make names of many kilobytes, which would be most of an
/// index, so a longer one is cut and ends in a hash of the whole.
const NAME_LENGTH: usize = 400;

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
        String::new(),
    )
}

/// Spells a type that is a template's argument.
pub(crate) fn spell_argument<'u>(entry: Option<Entry<'u>>, units: &'u dyn Units) -> Result<String> {
    Speller { units, steps_left: ARGUMENT_STEPS, language: None, is_argument: true }.around(
        entry,
        0,
        String::new(),
    )
}

impl<'u> Speller<'u> {
    /// C spells a type from the inside out, around the declarator so far. For a pointer to an array of
    /// `int`, `inner` grows from nothing to `*` and `(*)[4]`, and the result is `int (*)[4]`.
    fn around(&mut self, entry: Option<Entry<'u>>, skipped: usize, inner: String) -> Result<String> {
        let needs_space = !inner.is_empty() && !inner.starts_with('[');
        let before =
            |head: &str| if needs_space { format!("{head} {inner}") } else { format!("{head}{inner}") };
        let is_pointer =
            inner.starts_with(['*', '&']) || inner.ends_with("::*") || inner.ends_with("::*const");
        let grouped = || if is_pointer { format!("({inner})") } else { inner.clone() };
        let Some(entry) = entry else { return Ok(before("void")) };
        let Some(steps_left) = self.steps_left.checked_sub(1) else { return Ok(before("...")) };
        self.steps_left = steps_left;
        let (target, name) = (entry.type_(self.units)?, qualified_name(entry, self.units)?);
        // Go names every type as its source writes it.
        if let Some(name) = name.as_deref().filter(|_| self.language == Some(gimli::DW_LANG_Go)) {
            let is_stand_in = go::variables::is_type_parameter(name);
            return if is_stand_in { self.around(target, 0, inner) } else { Ok(before(name)) };
        }
        let is_rust = entry.unit.language.or(self.language) == Some(gimli::DW_LANG_Rust);
        let lacks_keyword = self.is_argument || is_rust;
        let tagged = |keyword: &str| {
            before(&format!(
                "{}{}",
                if lacks_keyword { "" } else { keyword },
                name.as_deref().unwrap_or("{...}")
            ))
        };
        let mut qualified = |qualifier: &str| match target.map(Entry::tag) {
            Some(gimli::DW_TAG_pointer_type | gimli::DW_TAG_ptr_to_member_type) => {
                self.around(target, 0, before(qualifier))
            }
            _ => Ok(format!("{qualifier} {}", self.around(target, 0, inner.clone())?)),
        };
        match entry.tag() {
            // One unit may declare as a class what another defines as a struct.
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => Ok(tagged("struct ")),
            gimli::DW_TAG_union_type => Ok(tagged("union ")),
            gimli::DW_TAG_enumeration_type => Ok(tagged("enum ")),
            _ if name.is_some() => Ok(tagged("")),
            gimli::DW_TAG_const_type => qualified("const"),
            gimli::DW_TAG_volatile_type => qualified("volatile"),
            gimli::DW_TAG_restrict_type => qualified("restrict"),
            gimli::DW_TAG_atomic_type => qualified("_Atomic"),
            gimli::DW_TAG_pointer_type => self.around(target, 0, format!("*{inner}")),
            gimli::DW_TAG_reference_type => self.around(target, 0, format!("&{inner}")),
            gimli::DW_TAG_rvalue_reference_type => self.around(target, 0, format!("&&{inner}")),
            gimli::DW_TAG_ptr_to_member_type => {
                let class = entry.reference(At::ContainingType, self.units)?;
                let class = class.map(|class| qualified_name(class, self.units)).transpose()?.flatten();
                self.around(target, 0, format!("{}::*{inner}", class.unwrap_or_default()))
            }
            gimli::DW_TAG_array_type => {
                let lengths = bounds(entry, self.language)
                    .skip(skipped)
                    .map(|dimension| dimension.count.map_or("[]".into(), |n| format!("[{n}]")));
                self.around(target, 0, grouped() + &lengths.collect::<String>())
            }
            gimli::DW_TAG_subroutine_type => {
                let parameters = self.parameters(entry)?;
                self.around(target, 0, format!("{}({parameters})", grouped()))
            }
            _ => Ok(before("?")),
        }
    }

    fn parameters(&mut self, function: Entry<'u>) -> Result<String> {
        let mut parameters = Vec::new();
        for child in function.children().take(STEPS as usize) {
            match child.tag() {
                // The type of a method lists its `this` too.
                gimli::DW_TAG_formal_parameter if !child.flag(At::Artificial) => {
                    parameters.push(self.around(child.type_(self.units)?, 0, String::new())?)
                }
                gimli::DW_TAG_unspecified_parameters => parameters.push("...".into()),
                _ => {}
            }
        }
        Ok(if parameters.is_empty() && !self.is_argument { "void".into() } else { parameters.join(", ") })
    }
}
