//! Pointers to methods, and `std::string` and `std::string_view`, which are a pointer and a length.
//!
//! libc++'s `std::string` is not: it keeps a short text in the place of those two. Nor is that of libstdc++'s old
//! ABI, whose length comes before its text.

use probedex_schema::{Type, TypeKind};

use crate::languages::sequence::{Holds, SequenceForm, Word};

/// The members of libstdc++, and then those of libc++ before and since version 16.
const WORDS: &[Word] = &[
    Word { name: "data", path: &["_M_dataplus", "_M_p", "_M_str", "__data", "__data_"] },
    Word { name: "len", path: &["_M_string_length", "_M_len", "__size", "__size_"] },
];

const STRING: &str = "std::__cxx11::basic_string<char, ";
const VIEWS: [&str; 2] = ["std::basic_string_view<char, ", "std::__1::basic_string_view<char, "];

/// The whole name of `std::string`, which has no allocator of its own before its pointer.
const PLAIN_STRING: &str = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";

/// The bytes in which a `std::string` keeps a short text, after its pointer and its length.
const OWN_BUFFER: u64 = 16;

/// Whether `found` is a pointer to a method. The index has that as a struct of two words, without a name.
pub(crate) fn is_method_pointer(found: &Type) -> bool {
    found.kind == TypeKind::Struct && found.name.is_none() && found.spelling.contains("::*")
}

/// Whether `found` is an instance of the template whose name starts with `start`, and no class inside one.
fn is_instance(found: &Type, start: &str) -> bool {
    let is_it = |name: &str| {
        name.starts_with(start) && probedex_schema::split_scope(name).1.starts_with("basic_string")
    };
    found.kind == TypeKind::Struct && found.name.as_deref().is_some_and(is_it)
}

/// Whether `found` is a `std::string`. Its text ends in a NUL, though it can hold others too.
pub(crate) fn is_string(found: &Type) -> bool {
    is_instance(found, STRING)
}

/// What kind of sequence `found` is.
pub(crate) fn sequence_form(found: &Type) -> Option<SequenceForm> {
    (is_string(found) || VIEWS.iter().any(|view| is_instance(found, view))).then_some(SequenceForm {
        holds: Holds::Text,
        words: WORDS,
        element: None,
        is_unchanging: false,
        checks_bounds: false,
    })
}

/// The bytes of `found`, if it is `std::string` itself. The pointer is then its first word, and the length its second.
///
/// clang leaves the definition of that type, or of its first member, to the debuginfo of libstdc++. The library's ABI
/// fixes its layout.
pub(crate) fn size_by_abi(found: &Type, word_size: u8) -> Option<u64> {
    (found.name.as_deref() == Some(PLAIN_STRING)).then_some(2 * u64::from(word_size) + OWN_BUFFER)
}
