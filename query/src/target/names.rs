//! Comparing the names of C++ and Rust, which have scopes.

use probedex_schema::split_scope;

use crate::spec::Glob;

/// A path without its generic arguments, and with the type in place of Rust's `<Type as Trait>`.
fn simplified(path: &str) -> String {
    let path = path.strip_prefix('<').and_then(|inner| inner.split(" as ").next()).unwrap_or(path);
    let mut depth = 0u32;
    let outside = |&character: &char| {
        depth += u32::from(character == '<');
        let is_outside = depth == 0 && character != '>';
        depth = depth.saturating_sub((character == '>').into());
        is_outside
    };
    path.chars().filter(outside).collect()
}

/// Whether a thing in the scope `actual` is meant by a name that has the scope `wanted`. Outer
/// namespaces can be left out, unless the name starts with `::`.
pub(crate) fn scope_matches(actual: Option<&str>, wanted: Option<&str>) -> bool {
    let (Some(wanted), actual) = (wanted, actual.unwrap_or_default()) else { return true };
    let fits = |actual: &str| match wanted.strip_prefix("::") {
        Some(whole) => actual == whole,
        None => actual.strip_suffix(wanted).is_some_and(|outer| outer.is_empty() || outer.ends_with("::")),
    };
    fits(actual) || fits(&simplified(actual))
}

/// Whether `glob` matches a qualified name, with or without its outer namespaces.
pub(crate) fn glob_matches(glob: &Glob, name: &str) -> bool {
    let mut scope = split_scope(name).0;
    let inner_parts = std::iter::from_fn(|| {
        let outer = scope?;
        scope = split_scope(outer).0;
        Some(&name[outer.len() + 2..])
    });
    glob.matches(name) || inner_parts.into_iter().any(|part| glob.matches(part))
}
