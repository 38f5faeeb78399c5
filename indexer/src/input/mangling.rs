//! What the spelling of a symbol says about its function.
//!
//! The Itanium C++ ABI gives one constructor or destructor several entry points, its *variants*. Their
//! symbols differ in one digit: `D0` destroys an object and frees it, `D1` and `C1` handle a whole object,
//! `D2` and `C2` handle a base class, and GCC's `D4` and `C4` are all in one. A variant can leave the
//! function's own statements to one with a higher digit.

/// `symbol` without the suffixes that a compiler adds, such as `.isra.0`. Rust's older symbols have dots
/// of their own, in `..` for `::` and in `.$GT$` for `->`.
pub(crate) fn stem(symbol: &str) -> &str {
    let starts_suffix = |&(at, _): &(usize, &str)| {
        at > 0 && !symbol[..at].ends_with('.') && !symbol[at + 1..].starts_with(['.', '$'])
    };
    symbol.match_indices('.').find(starts_suffix).map_or(symbol, |(at, _)| &symbol[..at])
}

/// Whether byte `at` of `symbol` can be the digit of a variant.
fn may_be_variant_digit(symbol: &[u8], at: usize) -> bool {
    matches!(symbol[at], b'0'..=b'4') && matches!(symbol[..at].last(), Some(b'C' | b'D'))
}

/// `symbol` with every digit that can be a variant's made the same, if it has one.
pub(crate) fn without_variant(symbol: &str) -> Option<Vec<u8>> {
    let bytes = symbol.as_bytes();
    let is_digit = |at: usize| may_be_variant_digit(bytes, at);
    if !symbol.starts_with("_Z") || !(0..bytes.len()).any(is_digit) {
        return None;
    }
    Some((0..bytes.len()).map(|at| if is_digit(at) { b'0' } else { bytes[at] }).collect())
}

/// The digits of `a` and `b`, if they are two variants of one constructor or destructor.
pub(crate) fn variants(a: &str, b: &str) -> Option<(u8, u8)> {
    let (left, right) = (a.as_bytes(), b.as_bytes());
    if left.len() != right.len() || !a.starts_with("_Z") {
        return None;
    }
    let at = (0..left.len()).find(|&at| left[at] != right[at])?;
    // The digit can also be the end of a name, such as that of a class `D1`.
    let demangled = |symbol: &str| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    let are_variants = may_be_variant_digit(left, at)
        && may_be_variant_digit(right, at)
        && left[at + 1..] == right[at + 1..]
        && demangled(a) == demangled(b);
    are_variants.then(|| (left[at] - b'0', right[at] - b'0'))
}

/// Whether the two symbols stand for one function of the source.
pub(crate) fn is_same_function(a: &str, b: &str) -> bool {
    stem(a) == stem(b) || variants(stem(a), stem(b)).is_some()
}

/// The symbol of the method that a thunk leads to, after it has adjusted `this`.
pub(crate) fn thunk_target(symbol: &str) -> Option<String> {
    // A fixed adjustment is one number and a virtual one is two. Each ends in `_`.
    let numbers = match symbol.get(..4)? {
        "_ZTh" => 1,
        "_ZTv" => 2,
        _ => return None,
    };
    Some(format!("_Z{}", symbol[4..].splitn(numbers + 1, '_').nth(numbers)?))
}

/// The scope and the name in a mangled Rust or C++ function name.
pub(crate) fn demangle(symbol: &str) -> Option<(Option<String>, String)> {
    let path = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => format!("{rust:#}"),
        Err(_) if symbol.starts_with("_Z") => {
            let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
            cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()?
        }
        Err(_) => return None,
    };
    let (scope, name) = probedex_schema::split_scope(without_qualifiers(&path));
    Some((scope.map(Into::into), name.into()))
}

/// Even without the parameters, cpp_demangle prints the `&` of a method, and the `const` of a lambda.
fn without_qualifiers(path: &str) -> &str {
    let path = path.strip_suffix(" &&").or(path.strip_suffix(" &")).unwrap_or(path);
    path.strip_suffix(" const").unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stem_ends_at_the_first_suffix() {
        assert_eq!(stem("grow.isra.0"), "grow");
        assert_eq!(stem("_ZN9a..b$u20$3fooE.llvm.17"), "_ZN9a..b$u20$3fooE");
        assert_eq!(stem("_ZN7fn.$GT$3fooE"), "_ZN7fn.$GT$3fooE");
    }

    #[test]
    fn variants_differ_in_their_digit_alone() {
        assert_eq!(variants("_ZN4ItemD0Ev", "_ZN4ItemD2Ev"), Some((0, 2)));
        assert_eq!(variants("_ZN4ItemC2Ei", "_ZN4ItemC1Ei"), Some((2, 1)));
        assert_eq!(variants("_ZN4ItemC1Ei", "_ZN4ItemC2Ej"), None);
        assert_eq!(variants("_ZN4ItemD2Ev", "_ZN4ItemD2Ev"), None);
    }

    #[test]
    fn functions_named_like_variants_are_not() {
        assert_eq!(variants("_ZN2ns2D1Ev", "_ZN2ns2D2Ev"), None);
    }

    #[test]
    fn a_name_has_no_parameters_or_qualifiers() {
        for (symbol, scope, name) in [
            ("_ZNKR4shop4Till3getEv", "shop::Till", "get"),
            ("_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}", "operator()"),
        ] {
            assert_eq!(demangle(symbol), Some((Some(scope.into()), name.into())));
        }
    }

    #[test]
    fn a_thunk_names_its_method() {
        assert_eq!(thunk_target("_ZThn16_N4Item3g_tEi").as_deref(), Some("_ZN4Item3g_tEi"));
        assert_eq!(thunk_target("_ZTv0_n24_N3DiaD1Ev").as_deref(), Some("_ZN3DiaD1Ev"));
        assert_eq!(thunk_target("_ZTV4Item"), None);
    }
}
