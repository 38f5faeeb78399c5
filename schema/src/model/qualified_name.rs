//! Qualified names, as C++ and Rust write them.

use std::borrow::Cow;

/// The start of a C++ lambda's name, which goes on with its line: `main::{lambda:12}::operator()`.
pub const LAMBDA_PREFIX: &str = "{lambda:";

/// `name` with its namespaces and classes, if it has a `scope`.
pub fn join_scope<'a>(scope: Option<&str>, name: &'a str) -> Cow<'a, str> {
    match scope {
        Some(scope) => format!("{scope}::{name}").into(),
        None => name.into(),
    }
}

/// Whether `symbol` follows the Itanium C++ ABI, as Rust's older symbols do too, or Rust's v0 scheme.
pub fn is_mangled(symbol: &str) -> bool {
    ["_Z", "_RN", "_RI"].iter().any(|start| symbol.starts_with(start))
}

/// Splits `a::b<c::d>::e` into its scope and its last name. A `::` in brackets does not count.
pub fn split_scope(path: &str) -> (Option<&str>, &str) {
    let (mut depth, mut split) = (0u32, None);
    for (position, byte) in path.bytes().enumerate() {
        let rest = &path.as_bytes()[position..];
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if position > 0 && path.as_bytes()[position - 1] == b'-' => {}
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            // The function that a lambda is in can be `operator<`.
            b':' if rest.starts_with(b"::{") && path[position + 2..].starts_with(LAMBDA_PREFIX) => {
                (depth, split) = (0, Some(position));
            }
            // An operator's name can hold anything, and `f::<T>` is one name.
            b':' if depth == 0 && rest.starts_with(b"::") && !rest.starts_with(b"::<") => {
                split = Some(position);
                if rest.starts_with(b"::operator ") && !path[position..].contains(LAMBDA_PREFIX) {
                    break;
                }
            }
            _ => {}
        }
    }
    split.map_or((None, path), |split| (Some(&path[..split]), &path[split + 2..]))
}

#[cfg(test)]
mod tests {
    use super::split_scope;

    #[test]
    fn the_last_separator_outside_brackets_splits() {
        assert_eq!(split_scope("area"), (None, "area"));
        assert_eq!(split_scope("geo::Box<a::B>::area<c::D>"), (Some("geo::Box<a::B>"), "area<c::D>"));
        assert_eq!(split_scope("<a::P as b::T>::fmt"), (Some("<a::P as b::T>"), "fmt"));
        assert_eq!(split_scope("geo::operator<"), (Some("geo"), "operator<"));
        assert_eq!(split_scope("geo::operator a::B"), (Some("geo"), "operator a::B"));
        assert_eq!(
            split_scope("operator<::{lambda:3}::operator()"),
            (Some("operator<::{lambda:3}"), "operator()")
        );
        assert_eq!(split_scope("m::call::<fn() -> a::B>"), (Some("m"), "call::<fn() -> a::B>"));
    }
}
