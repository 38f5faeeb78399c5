//! References, tuples, strings and slices, which rustc's DWARF marks only by their names.

use probedex_schema::{Member, Type, TypeKind};

use super::enums::tag_and_variants;
use crate::languages::sequence::{Holds, SequenceForm, Word};

/// `&str` and `&[T]` are structs of these two members.
const WIDE_POINTER: &[Word] =
    &[Word { name: "ptr", path: &["data_ptr"] }, Word { name: "len", path: &["length"] }];

/// From a `PathBuf`, an `OsString` or a `String` down to its `Vec`, and from there to the words.
const VECTOR: &[Word] = &[
    Word {
        name: "ptr",
        path: &["inner", "inner", "inner", "vec", "buf", "inner", "ptr", "pointer", "pointer"],
    },
    Word { name: "len", path: &["inner", "inner", "inner", "vec", "len"] },
];

const BORROWED_TEXTS: [&str; 3] = ["str", "std::path::Path", "std::ffi::os_str::OsStr"];
const OWNED_TEXTS: [&str; 3] = ["alloc::string::String", "std::path::PathBuf", "std::ffi::os_str::OsString"];
const BOX: &str = "alloc::boxed::Box<";

/// The structs through which `.` reaches what they hold, each with the members that lead there. `Pin`'s member has
/// had two names.
const WRAPPERS: [(&str, &[&str]); 6] = [
    ("alloc::sync::Arc<", &["ptr", "pointer", "data"]),
    ("alloc::rc::Rc<", &["ptr", "pointer", "value"]),
    ("core::pin::Pin<", &["pointer"]),
    ("core::pin::Pin<", &["__pointer"]),
    ("core::ptr::non_null::NonNull<", &["pointer"]),
    ("core::mem::manually_drop::ManuallyDrop<", &["value"]),
];

/// How the names start of the library's structs that hold one value and add nothing worth showing.
const TRANSPARENT: [&str; 9] = [
    "core::num::nonzero::",
    "core::num::niche_types::",
    "core::num::wrapping::",
    "core::cell::Cell<",
    "core::cell::UnsafeCell<",
    "core::sync::atomic::",
    "core::mem::manually_drop::",
    "core::ptr::",
    "core::pin::Pin<",
];

/// The member that is all there is to `found`, which has these `members`.
pub(crate) fn transparent_member<'m>(found: &Type, members: &'m [Member]) -> Option<&'m Member> {
    let is_transparent = TRANSPARENT.iter().any(|start| found.spelling.starts_with(start));
    let is_whole = |member: &&Member| member.size == found.size && member.bit_offset == Some(0);
    members.first().filter(|member| is_transparent && is_whole(member) && tag_and_variants(members).is_none())
}

/// Whether `members` are those of a pointer to a `dyn Trait`.
pub(crate) fn is_trait_object(members: &[Member]) -> bool {
    members.iter().map(|member| member.name.as_deref()).eq([Some("pointer"), Some("vtable")])
}

/// Whether `found` is a struct of Rust's. Those are spelled without the word `struct`, as are Go's, but have a path
/// or are built into the language.
pub(crate) fn is_struct(found: &Type) -> bool {
    found.kind == TypeKind::Struct
        && found.name.as_ref() == Some(&found.spelling)
        && (found.spelling.starts_with(['(', '&', '*']) || found.spelling.contains("::"))
}

pub(crate) fn is_tuple(found: &Type) -> bool {
    is_struct(found) && found.spelling.starts_with('(')
}

/// Whether `found` is a reference or a `Box`, and so always points to a value.
pub(crate) fn is_reference(found: &Type) -> bool {
    found.kind == TypeKind::Pointer && found.name.as_deref().and_then(referent).is_some()
}

/// The name of the type that the reference or the `Box` called `name` points to.
fn referent(name: &str) -> Option<&str> {
    let boxed = || Some(name.strip_prefix(BOX)?.rsplit_once(", ")?.0);
    name.strip_prefix("&mut ").or_else(|| name.strip_prefix('&')).or_else(boxed)
}

/// Whether `found` is `()`, which rustc describes as an integer of no bytes.
pub(crate) fn is_unit(found: &Type) -> bool {
    found.kind == TypeKind::Integer && found.name.as_deref() == Some("()")
}

/// The number of the field of a tuple that the DWARF calls `name`.
pub(crate) fn tuple_field(name: &str) -> Option<&str> {
    name.strip_prefix("__").filter(|number| number.parse::<u32>().is_ok())
}

/// Whether the source gives `members` numbers in place of names.
pub(crate) fn are_numbered(members: &[Member]) -> bool {
    members.iter().all(|member| member.name.as_deref().and_then(tuple_field).is_some())
}

/// The ways that may lead from `found` to the value that it wraps.
pub(crate) fn paths_into(found: &Type) -> impl Iterator<Item = &'static [&'static str]> {
    let name = found.name.as_deref().unwrap_or_default();
    WRAPPERS.into_iter().filter(move |(start, _)| name.starts_with(start)).map(|(_, path)| path)
}

/// What kind of string or slice `found` is.
pub(crate) fn sequence_form(found: &Type) -> Option<SequenceForm> {
    let name = found.name.as_deref().filter(|_| found.kind == TypeKind::Struct)?;
    let (holds, words) = match referent(name) {
        Some(text) if BORROWED_TEXTS.contains(&text) => (Holds::Text, WIDE_POINTER),
        Some(slice) if slice.starts_with('[') => (Holds::Elements, WIDE_POINTER),
        None if OWNED_TEXTS.contains(&name) => (Holds::Text, VECTOR),
        // An index of format 1 does not say what a `Vec` holds.
        None if name.starts_with("alloc::vec::Vec<") && found.target.is_some() => (Holds::Elements, VECTOR),
        _ => return None,
    };
    // The elements of a shared slice can still be cells or atomics.
    let is_unchanging = holds == Holds::Text && name.starts_with('&') && !name.starts_with("&mut ");
    Some(SequenceForm { holds, words, element: found.target, is_unchanging, checks_bounds: true })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_referent_is_named_after_the_sign_or_in_the_box() {
        let cases = [
            ("&str", Some("str")),
            ("&mut [u8]", Some("[u8]")),
            ("alloc::boxed::Box<(u8, u8), alloc::alloc::Global>", Some("(u8, u8)")),
            ("*const str", None),
        ];
        for (name, expected) in cases {
            assert_eq!(referent(name), expected);
        }
    }
}
