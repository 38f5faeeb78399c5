//! The signs and spaces in the name of a C++ function, which would otherwise be those of a glob, a place or a spec.

use std::ops::Range;

/// Each comes before those that it starts with.
const OPERATORS: [&str; 39] = [
    "<=>", "<<=", ">>=", "->*", "()", "[]", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
    "+=", "-=", "*=", "/=", "%=", "^=", "&=", "|=", "+", "-", "*", "/", "%", "^", "&", "|", "~", "!", "=",
    "<", ">", ",",
];

pub(crate) fn is_in_cxx_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

/// The sign that `text`, which follows the word `operator`, starts with.
pub(crate) fn operator_sign(text: &str) -> Option<&'static str> {
    let sign = OPERATORS.into_iter().find(|sign| text.starts_with(sign))?;
    // clang writes the template `operator<` for `int` as `operator<<int>`.
    Some(if sign == "<<" && text[2..].starts_with(is_in_cxx_word) { "<" } else { sign })
}

/// The bytes of the bracket that `text` starts with, up to and including the one that closes it.
pub(crate) fn bracket_length(text: &str) -> Option<usize> {
    let opening = *text.as_bytes().first()?;
    let closing = *b")>}]".get(b"(<{[".iter().position(|&other| other == opening)?)?;
    let mut depth = 0;
    let closes = |byte| {
        depth += i32::from(byte == opening) - i32::from(byte == closing);
        depth == 0
    };
    text.bytes().position(closes).map(|last| last + 1)
}

/// The bytes of the `const`, `volatile`, `&` and `&&` at the start of `text`, which follows a list of parameters.
/// No argument of a spec is one of these alone.
fn qualifiers_length(text: &str) -> usize {
    let mut rest = text;
    loop {
        let next = rest.trim_start_matches(' ');
        let after = ["const", "volatile", "&&", "&"].into_iter().find_map(|qualifier| {
            let is_word = !qualifier.starts_with('&');
            let ends = |c: char| c.is_whitespace() || ":%+@;'\"".contains(c) || is_word && c == '&';
            next.strip_prefix(qualifier).filter(|after| after.is_empty() || after.starts_with(ends))
        });
        let Some(after) = after else { return text.len() - rest.len() };
        rest = after;
    }
}

/// The bytes at the start of `text`, which follows the word `operator`, that say which operator it is.
fn operator_length(text: &str) -> usize {
    match operator_sign(text) {
        // These go on as `operator+8` and `operator%return`, which are places in a function called `operator`.
        Some("+" | "%") if text[1..].starts_with(is_in_cxx_word) => 0,
        // Without parameters after it, this is a glob for every operator.
        Some("*") if !text[1..].starts_with(['(', '<']) => 0,
        Some(sign) => sign.len() + usize::from(text[sign.len()..].starts_with(" <")),
        None => {
            let known = [" new[]", " delete[]", " new", " delete", " bool"]
                .into_iter()
                .find(|word| text.strip_prefix(word).is_some_and(|rest| !rest.starts_with(is_in_cxx_word)));
            // Any other conversion ends where its empty list of parameters begins.
            let conversion = || text.strip_prefix(' ').and(text.find("()"));
            known.map(str::len).or_else(conversion).unwrap_or(0)
        }
    }
}

/// The parts of the name at the start of `text` that stand for themselves.
///
/// A name with a list of parameters is no glob, so that is all of it. Otherwise `Box<*>::put` still is one.
pub(super) fn literal_parts(text: &str, is_quoted: bool) -> Vec<Range<usize>> {
    let (mut parts, mut at, mut has_parameters) = (Vec::new(), 0, false);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        at += match first {
            _ if is_in_cxx_word(first) => {
                let word = rest.find(|c| !is_in_cxx_word(c)).unwrap_or(rest.len());
                let sign = if &rest[..word] == "operator" { operator_length(&rest[word..]) } else { 0 };
                parts.extend((sign > 0).then_some(at + word..at + word + sign));
                word + sign
            }
            '(' | '<' | '{' | '[' => {
                let Some(mut length) = bracket_length(rest) else { break };
                if first == '(' && !rest.starts_with("(anonymous namespace)") {
                    has_parameters = true;
                    length += qualifiers_length(&rest[length..]);
                    // `nm` puts this after a part or a copy of the function.
                    while rest[length..].starts_with(" [clone ") {
                        let Some(clone) = bracket_length(&rest[length + 1..]) else { break };
                        length += 1 + clone;
                    }
                } else if rest.starts_with("{lambda") || rest.starts_with("[abi:") {
                    let is_literal = |c| c != '*' && c != '?' || rest.starts_with("{lambda(");
                    parts.extend(
                        rest[..length].match_indices(is_literal).map(|(i, c)| at + i..at + i + c.len()),
                    );
                } else if first != '[' {
                    parts.extend(rest[..length].match_indices(' ').map(|(i, _)| at + i..at + i + 1));
                }
                length
            }
            ':' if rest.starts_with("::") => 2,
            '~' | '*' | '?' => 1,
            // A template's name comes after its return type.
            ' ' | '&' if is_quoted => 1,
            // It is a file, or a function of Go.
            '.' | '/' => return Vec::new(),
            _ => break,
        };
    }
    if has_parameters { std::iter::once(0..at).collect() } else { parts }
}

/// Whether `name`, which has a dot or a slash, is still that of a function: `log(char const*, ...)`, `operator/`.
pub(super) fn is_function(name: &str) -> bool {
    let divides = |(at, sign): (usize, &str)| {
        let rest = &name[at + sign.len()..];
        rest.is_empty() || rest.starts_with(['=', '(', '<', ':'])
    };
    name.contains("...)") || name.contains(" [clone ") || name.match_indices("operator/").any(divides)
}

#[cfg(test)]
mod tests {
    use crate::spec::{PlaceSpec, Spec};

    /// The name, whether it is a glob, and the number of arguments.
    fn parsed(spec: &str) -> (String, bool, usize) {
        let spec = Spec::parse(spec).unwrap_or_else(|error| panic!("{spec}: {error:?}"));
        let PlaceSpec::Function(function, _) = &spec.place else { panic!("{spec:?} names no function") };
        (function.text.clone(), function.name.as_literal().is_none(), spec.arguments.len())
    }

    #[test]
    fn a_name_needs_no_quotes() {
        for name in [
            "shop::cost(char const*, long)",
            "Till::get() const &",
            "Till::get()&&",
            "log(char const*, ...)",
            "Till::operator[](int) const",
            "Till::operator[]",
            "Till::operator+=",
            "operator%=",
            "operator=(Till const&)",
            "Till::operator/",
            "Till::operator*() const",
            "operator< <int>(Box<int>, int)",
            "operator new[]",
            "Till::operator unsigned long() const",
            "Pair<int, unsigned long>::swap",
            "(anonymous namespace)::f(int (*) [4]) [clone .isra.0]",
            "label[abi:cxx11](int)",
            "main::{lambda:12}",
            "f(int) const::{lambda(char*)#2}::operator()(char*) const",
        ] {
            for spec in [format!("{name} a &b"), format!("e={name}:2 a b"), format!("'{name}'%return a b")] {
                assert_eq!(parsed(&spec), (name.into(), false, 2), "{spec}");
            }
        }
    }

    #[test]
    fn globs_and_arguments_stay_what_they_were() {
        for (spec, name, is_glob, arguments) in [
            ("Till::operator* x", "Till::operator*", true, 1),
            ("Box<*>::put", "Box<*>::put", true, 0),
            ("main::{lambda:*}::*", "main::{lambda:*}::*", true, 0),
            ("f (a + b) constant", "f", false, 2),
            ("f() constant", "f()", false, 1),
            ("Till::operator< p->x", "Till::operator<", false, 1),
            ("operator+8 x", "operator", false, 1),
            ("main.(*Till).* x", "main.(*Till).*", true, 1),
        ] {
            assert_eq!(parsed(spec), (name.into(), is_glob, arguments), "{spec}");
        }
    }
}
