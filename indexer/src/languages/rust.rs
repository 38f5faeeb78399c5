//! What rustc's names say about a type.

/// Whether `name`, with its namespaces, is that of a `Vec`. Its pointer is a `*const u8` whatever it holds, so only its
/// first generic argument gives the type of its elements.
pub(crate) fn is_vector(name: &str) -> bool {
    name.starts_with("alloc::vec::Vec<")
}

/// Whether a variant's `name` is only its number. The states of an `async fn` are named so, and their types have
/// the real names, such as `Unresumed`.
pub(crate) fn is_numbered_variant(name: &[u8]) -> bool {
    name.iter().all(u8::is_ascii_digit)
}

/// The name of the type that has no values.
pub(crate) const NEVER: &[u8] = b"!";
