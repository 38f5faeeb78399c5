//! What the symbol of a C++ function says, as `nm -C` would print it.

use cpp_demangle::DemangleOptions;

use super::syntax::{Part, parse_function};

/// Longer symbols are not searched for the start of their parameters, which takes quadratic time.
const LONGEST_SEARCHED: usize = 2048;

/// `symbol` without a suffix such as `.isra.0`.
pub(super) fn stem(symbol: &str) -> &str {
    symbol.split('.').next().unwrap_or(symbol)
}

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options.no_return_type()).ok()
}

/// The name and the parameters in `symbol`, as text and as a path.
pub(super) fn demangled(symbol: &str) -> Option<(String, Vec<Part>)> {
    let read = |symbol: &str| {
        let text = demangle(symbol, DemangleOptions::new())?;
        parse_function(&text).map(|path| (text, path))
    };
    let symbol = Some(stem(symbol)).filter(|symbol| symbol.starts_with("_Z"))?;
    let found = read(symbol)?;
    let is_template_constructor =
        matches!(&found.1[..], [.., class, last] if class.name == last.name && last.arguments.is_some());
    if is_template_constructor { read(&with_return_type(symbol)?) } else { Some(found) }
}

/// The symbol of a template has its return type before its parameters, unless it is a constructor's. cpp_demangle
/// 0.6 drops the first type in either case, so this puts a `void` there for it to drop.
fn with_return_type(symbol: &str) -> Option<String> {
    let name = |symbol: &str| demangle(symbol, DemangleOptions::new().no_params());
    let own = name(symbol).filter(|_| symbol.len() <= LONGEST_SEARCHED)?;
    let mut ends = symbol.match_indices("EE").flat_map(|(at, _)| [at + 2, at + 3]);
    let end = ends
        .find(|&end| symbol.get(..end).and_then(|start| name(&format!("{start}v"))).as_ref() == Some(&own))?;
    Some([&symbol[..end], "v", &symbol[end..]].concat())
}

#[cfg(test)]
mod tests {
    use super::demangled;

    #[test]
    fn a_template_keeps_all_its_parameters() {
        for (symbol, expected) in [
            ("_ZN3BoxC2IiEET_l", "Box::Box<int>(int, long)"),
            ("_ZN3BoxIlEC1I3RowIcEEERKT_.isra.0", "Box<long>::Box<Row<char> >(Row<char> const&)"),
            ("_Z5twiceIiET_S0_", "twice<int>(int)"),
        ] {
            assert_eq!(demangled(symbol).unwrap().0, expected);
        }
    }
}
