//! The small steps of reading a log's text.

use std::borrow::Cow;

const ESCAPE: u8 = 0x1b;

/// `bytes` with a space in place of each byte that is not ASCII, or is part of a colour code. Positions stay the
/// same, and a mail's non-breaking spaces become plain ones.
pub(super) fn plain_text(bytes: &[u8]) -> Cow<'_, str> {
    if bytes.is_ascii() && !bytes.contains(&ESCAPE) {
        return std::str::from_utf8(bytes).unwrap_or_default().into();
    }
    let mut in_code = false;
    let plain = |&byte: &u8| {
        let is_hidden = byte == ESCAPE || in_code && byte.is_ascii_graphic();
        in_code = is_hidden && !byte.is_ascii_alphabetic();
        if is_hidden || !byte.is_ascii() { ' ' } else { char::from(byte) }
    };
    bytes.iter().map(plain).collect::<String>().into()
}

/// The longest start of `text` whose bytes all pass `test`, and the rest.
pub(super) fn leading(text: &str, test: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|&byte| test(byte)).count())
}

/// What comes before the longest end of `text` whose bytes all pass `test`, and that end.
pub(super) fn trailing(text: &str, test: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.len() - text.bytes().rev().take_while(|&byte| test(byte)).count())
}

pub(super) fn is_hex(byte: u8) -> bool {
    byte.is_ascii_hexdigit()
}

/// Whether `text` has only blanks and the marks of a quoted mail.
pub(super) fn is_quoting(text: &str) -> bool {
    text.bytes().all(|byte| b" \t>".contains(&byte))
}

/// The hexadecimal word that `text` starts with, with or without `0x`, and the rest.
pub(super) fn hex(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) =
        leading(text.strip_prefix("0x").unwrap_or(text), |byte| byte.is_ascii_alphanumeric());
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}

/// What follows the first `phrase` in `text`.
pub(super) fn after<'t>(text: &'t str, phrase: &str) -> Option<&'t str> {
    text.split_once(phrase).map(|(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_and_other_bytes_become_spaces() {
        assert_eq!(plain_text(b"\x1b[1;31mfoo\xc2\xa0\xff\x1b\nbar"), "       foo    \nbar");
    }
}
