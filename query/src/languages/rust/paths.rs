//! Comparing a path as the source writes it with one as rustc spells it out. `Vec<u8>` means
//! `alloc::vec::Vec<u8, alloc::alloc::Global>`.

/// What can stand before a type. Each comes before those that it starts with.
const SIGNS: [&str; 5] = ["&mut ", "&", "*const ", "*mut ", "dyn "];

/// The parts of `text` between the `separator`s that are outside brackets.
pub(super) fn split<'t>(text: &'t str, separator: &str) -> Vec<&'t str> {
    let (bytes, mut parts, mut start, mut depth) = (text.as_bytes(), Vec::new(), 0, 0u32);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if bytes[..at].ends_with(b"-") => {}
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            // `f::<T>` is one name.
            _ if depth > 0 || at < start || bytes[at..].starts_with(b"::<") => {}
            _ if bytes[at..].starts_with(separator.as_bytes()) => {
                parts.push(text[start..at].trim());
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts
}

/// The name in one segment of a path, and its generic arguments.
pub(super) fn name_and_arguments(segment: &str) -> (&str, Vec<&str>) {
    match segment.strip_suffix('>').and_then(|open| open.split_once('<')) {
        Some((name, arguments)) => (name.trim_end_matches("::"), split(arguments, ",")),
        None => (segment, Vec::new()),
    }
}

/// Whether `wanted` are the last segments of `actual`.
pub(super) fn is_end_of(wanted: &[&str], actual: &[&str]) -> bool {
    wanted.len() <= actual.len()
        && wanted.iter().rev().zip(actual.iter().rev()).all(|(wanted, actual)| is_segment(wanted, actual))
}

/// Generic arguments can be left out from the end.
fn is_segment(wanted: &str, actual: &str) -> bool {
    let ((name, arguments), (own_name, own_arguments)) =
        (name_and_arguments(wanted), name_and_arguments(actual));
    // A symbol of the older scheme does not number closures.
    let is_any_closure = |plain: &str, numbered: &str| plain == "{{closure}}" && numbered.starts_with('{');
    (name == own_name || is_any_closure(name, own_name) || is_any_closure(own_name, name))
        && arguments.len() <= own_arguments.len()
        && arguments.iter().zip(own_arguments).all(|(wanted, actual)| is_type(wanted, actual))
}

/// Whether `wanted` is a way to write the type or the trait `actual`.
pub(super) fn is_type(wanted: &str, actual: &str) -> bool {
    let sign = |text: &str| SIGNS.into_iter().find(|sign| text.starts_with(sign)).unwrap_or_default();
    let own_sign = sign(actual);
    if wanted == "_" || sign(wanted) != own_sign {
        return wanted == "_";
    }
    if !own_sign.is_empty() {
        return is_type(&wanted[own_sign.len()..], &actual[own_sign.len()..]);
    }
    for (open, separator, close) in [('(', ",", ')'), ('[', ";", ']')] {
        let [wanted, actual] = [wanted, actual]
            .map(|text| Some(split(text.strip_prefix(open)?.strip_suffix(close)?, separator)));
        if let (Some(wanted), Some(actual)) = (wanted, actual) {
            return wanted.len() == actual.len()
                && wanted.iter().zip(actual).all(|(one, own)| is_type(one, own));
        }
    }
    is_end_of(&split(wanted, "::"), &split(actual, "::"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_and_last_arguments_can_be_left_out() {
        let cases = [
            ("Vec<u8>", "alloc::vec::Vec<u8, alloc::alloc::Global>", true),
            ("Vec<_>", "alloc::vec::Vec<u8, alloc::alloc::Global>", true),
            ("Vec<u16>", "alloc::vec::Vec<u8, alloc::alloc::Global>", false),
            ("&[(Pay,u8)]", "&[(shop::Pay, u8)]", true),
            ("[u8]", "[u8; 4]", false),
            ("Pay", "&shop::Pay", false),
            ("&Pay", "&mut shop::Pay", false),
            ("Pay", "shop::PrePay", false),
            ("Map<fn(u8) -> u8>", "a::Map<fn(u8) -> u8, b::C>", true),
        ];
        for (wanted, actual, expected) in cases {
            assert_eq!(is_type(wanted, actual), expected, "{wanted} for {actual}");
        }
    }
}
