//! The names that Go's compiler gives to the variables that have none in the source.

use compact_str::{CompactString, format_compact};

/// The name for a variable that the DWARF calls `name`.
///
/// An unnamed or blank result is `~r0` or `~b0` there, which a spec would read as an operator, so it becomes
/// `ret0`. A blank parameter, `~p0`, and the `.dict` of a generic function get no name.
pub(crate) fn source_name(name: CompactString) -> CompactString {
    match name.strip_prefix("~r").or(name.strip_prefix("~b")) {
        Some(number) => format_compact!("ret{number}"),
        None if name.starts_with(['~', '.']) => CompactString::default(),
        None => name,
    }
}

/// Whether `name` is that of a typedef which stands for a type parameter, such as `.param0`. The type that it
/// names says more.
pub(crate) fn is_type_parameter(name: &str) -> bool {
    name.starts_with(".param")
}
