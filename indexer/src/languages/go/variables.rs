//! The names that Go's compiler gives to the variables that have none in the source.

use std::borrow::Cow;

/// The name for a variable that the DWARF calls `name`.
///
/// An unnamed or blank result is `~r0` or `~b0` there, which a spec would read as an operator, so it becomes
/// `ret0`. A blank parameter, `~p0`, and the `.dict` of a generic function get no name.
pub(crate) fn source_name(name: &[u8]) -> Cow<'_, [u8]> {
    match name {
        [b'~', b'r' | b'b', number @ ..] => [b"ret", number].concat().into(),
        [b'~' | b'.', ..] => Cow::default(),
        _ => name.into(),
    }
}

/// Whether `name` is that of a typedef which stands for a type parameter, such as `.param0`. The type that it
/// names says more.
pub(crate) fn is_type_parameter(name: &str) -> bool {
    name.starts_with(".param")
}
