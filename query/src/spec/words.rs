//! The smallest parts of a spec: characters, words, names and numbers.

use super::cxx_names;
use super::syntax_error::{Span, SyntaxError};

/// The most bytes in a spec.
pub(super) const SPEC_LENGTH: usize = 16 * 1024;

/// A character of a place, with what its quotes and escapes have made of it.
#[derive(Clone, Copy)]
pub(super) struct Character {
    pub(super) value: char,
    pub(super) at: usize,
    pub(super) escaped: bool,
    pub(super) quoted: bool,
}

impl Character {
    pub(super) fn is_syntax(self) -> bool {
        !self.escaped && !self.quoted
    }

    pub(super) fn is(self, wanted: char) -> bool {
        self.value == wanted && self.is_syntax()
    }
}

/// The characters up to and including the first bare white space. A quote counts only at the start
/// of a name, since a pattern or a Rust name can hold one.
pub(super) fn characters(text: &str) -> Result<Vec<Character>, SyntaxError> {
    let (mut list, mut input) = (Vec::<Character>::new(), text.char_indices());
    let mut quote: Option<(usize, char)> = None;
    let mut in_pattern = false;
    // The parts of the name that C++ makes literal, from `name_start` on. The next one is last.
    let (mut literal, mut name_start) = (Vec::<Span>::new(), 0);
    while let Some((at, value)) = input.next() {
        let starts_name =
            list.last().is_none_or(|last| last.is(';') || !in_pattern && (last.is('=') || last.is('@')));
        if starts_name && !in_pattern && list.last().is_none_or(|last| last.is('=')) {
            literal = cxx_names::literal_parts(&text[at..], quote.is_some());
            literal.reverse();
            name_start = at;
        }
        while literal.pop_if(|part| name_start + part.end <= at).is_some() {}
        let is_literal = literal.last().is_some_and(|part| name_start + part.start <= at);
        match (value, quote) {
            ('\\', _) => {
                let (_, value) =
                    input.next().ok_or_else(|| SyntaxError::new(at..at + 1, "nothing follows this `\\`"))?;
                list.push(Character { value, at, escaped: true, quoted: quote.is_some() });
            }
            (_, Some((_, closing))) if value == closing => quote = None,
            ('"' | '\'', None) if starts_name => quote = Some((at, value)),
            _ if is_literal => list.push(Character { value, at, escaped: true, quoted: quote.is_some() }),
            _ => {
                list.push(Character { value, at, escaped: false, quoted: quote.is_some() });
                in_pattern |= value == ';' && quote.is_none();
                if value.is_whitespace() && quote.is_none() {
                    break;
                }
            }
        }
    }
    quote.map_or(Ok(list), |(at, _)| Err(SyntaxError::new(at..at + 1, "this quote is never closed")))
}

/// Refuses text that is too long for a spec, or that a message could not show.
pub(super) fn check_text(text: &str) -> Result<(), SyntaxError> {
    if text.len() > SPEC_LENGTH {
        return Err(SyntaxError::new(0..0, format!("a spec may have at most {SPEC_LENGTH} bytes")));
    }
    if let Some((at, control)) = text.char_indices().find(|&(_, c)| c.is_control() && !c.is_whitespace()) {
        return Err(SyntaxError::new(at..at + control.len_utf8(), "a spec cannot hold a control character"));
    }
    Ok(())
}

/// Splits a spec into its place and its arguments, at white space that is not quoted, escaped or in brackets.
pub(super) fn split_words(text: &str) -> Result<Vec<Span>, SyntaxError> {
    check_text(text)?;
    let first = text.len() - text.trim_start().len();
    let place = characters(&text[first..]).map_err(|error| error.shifted(first))?;
    let end =
        place.iter().find(|c| c.is_syntax() && c.value.is_whitespace()).map_or(text.len(), |c| first + c.at);
    let arguments = split_expressions(text, end, char::is_whitespace)?;
    Ok(std::iter::once(first..end).chain(arguments).filter(|span| !span.is_empty()).collect())
}

/// Splits `text`, from `start` on, at each separator that is outside brackets and literals.
pub(super) fn split_expressions(
    text: &str,
    mut start: usize,
    is_separator: fn(char) -> bool,
) -> Result<Vec<Span>, SyntaxError> {
    let (mut parts, mut open) = (Vec::new(), Vec::new());
    let mut rest = text[start..].char_indices().map({
        let first = start;
        move |(at, character)| (first + at, character)
    });
    while let Some((at, character)) = rest.next() {
        match character {
            '(' | '[' => open.push(at),
            ')' | ']' => drop(open.pop()),
            '"' | '\'' => {
                // The kernel's `\"TEXT"` has no escapes.
                let has_escapes = !text[..at].ends_with('\\');
                loop {
                    match rest.next() {
                        None => return Err(SyntaxError::new(at..at + 1, "this quote is never closed")),
                        Some((_, '\\')) if has_escapes => drop(rest.next()),
                        Some((_, closing)) if closing == character => break,
                        Some(_) => {}
                    }
                }
            }
            _ if open.is_empty() && is_separator(character) => {
                parts.push(start..at);
                start = at + character.len_utf8();
            }
            _ => {}
        }
    }
    // In the last part, the parser can say just what is missing.
    if let Some(&at) = open.first().filter(|&&at| text[at..].trim_end().contains(is_separator)) {
        return Err(SyntaxError::new(at..at + 1, format!("this `{}` is never closed", &text[at..=at])));
    }
    parts.push(start..if open.is_empty() { text.len() } else { text.trim_end().len() });
    Ok(parts)
}

/// `span` without the white space at its ends.
pub(super) fn trimmed(text: &str, span: Span) -> Span {
    let start = span.end - text[span.clone()].trim_start().len();
    start..start + text[span].trim().len()
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

/// A number as C writes it: `0x` is hex, and a leading 0 is octal.
pub(crate) fn c_number(text: &str) -> Option<u64> {
    let (digits, radix) = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => (hex, 16),
        None => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}
