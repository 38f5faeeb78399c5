//! Strings, slices and interfaces, which Go's DWARF describes as structs.

use probedex_schema::{Type, TypeKind};

use crate::error::Result;
use crate::languages::sequence::{Holds, SequenceForm, Word};
use crate::target::Target;

const STRING: &[Word] = &[Word { name: "str", path: &["str"] }, Word { name: "len", path: &["len"] }];
const SLICE: &[Word] = &[
    Word { name: "array", path: &["array"] },
    Word { name: "len", path: &["len"] },
    Word { name: "cap", path: &["cap"] },
];

/// Whether `found` is a struct of Go's. Those are spelled without the word `struct`, and unlike Rust's have no `::`.
fn is_go_struct(found: &Type) -> bool {
    found.kind == TypeKind::Struct
        && found.name.as_ref() == Some(&found.spelling)
        && !found.spelling.contains("::")
}

/// Whether `found` is an interface. Its first member then points to its type, and is 0 just if it is nil.
pub(crate) fn is_interface(found: &Type) -> bool {
    is_go_struct(found) && matches!(found.spelling.as_str(), "runtime.iface" | "runtime.eface")
}

/// The member of `header`, which a map or a channel points to, that `len` or `cap` reads, as `name` says.
/// Go 1.24 gave maps another layout.
pub(crate) fn size_member(header: &Type, name: &str) -> Option<&'static str> {
    match (header.name.as_deref()?.split_once('<')?.0, name) {
        ("hash", "len") => Some("count"),
        ("map", "len") => Some("used"),
        ("hchan", "len") => Some("qcount"),
        ("hchan", "cap") => Some("dataqsiz"),
        _ => None,
    }
}

/// What kind of sequence `found` is. A type of the user's, as in `type Name string`, has the same members.
pub(crate) fn sequence_form(target: &Target<'_>, found: &Type) -> Result<Option<SequenceForm>> {
    if !is_go_struct(found) {
        return Ok(None);
    }
    let members = target.members(found.id)?;
    let names = || members.iter().map(|member| member.name.as_deref().unwrap_or_default());
    let mut kinds = [(Holds::Text, STRING), (Holds::Elements, SLICE)].into_iter();
    let kind = kinds.find(|(_, words)| names().eq(words.iter().map(|word| word.name)));
    Ok(kind.map(|(holds, words)| SequenceForm {
        holds,
        words,
        element: None,
        is_unchanging: holds == Holds::Text,
        checks_bounds: true,
    }))
}
