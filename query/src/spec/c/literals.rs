//! C's numbers, characters and strings.

use winnow::ascii::alphanumeric1;
use winnow::combinator::{alt, cut_err, preceded, repeat, terminated};
use winnow::prelude::*;
use winnow::token::{any, none_of, take_while};

use crate::spec::input::{Input, expecting};
use crate::spec::words::c_number;

/// The most bytes in a string literal. Comparing one takes a read for each.
const TEXT_LENGTH: usize = 255;

/// An integer literal, with all that decides its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    pub(crate) value: u64,
    pub(crate) is_decimal: bool,
    /// Whether its suffix has a `u`.
    pub(crate) is_unsigned: bool,
    /// How many `l` its suffix has.
    pub(crate) longs: u8,
}

impl Number {
    fn of(text: &str) -> Option<Self> {
        let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
        let suffix = text[digits.len()..].to_ascii_lowercase();
        let longs = suffix.strip_prefix('u').or(suffix.strip_suffix('u')).unwrap_or(&suffix);
        Some(Self {
            value: c_number(digits)?,
            is_decimal: !digits.starts_with('0'),
            is_unsigned: longs.len() < suffix.len(),
            longs: ["", "l", "ll"].iter().position(|&known| known == longs)? as u8,
        })
    }
}

pub(super) fn number(input: &mut Input<'_>) -> ModalResult<Number> {
    cut_err(alphanumeric1.verify_map(Number::of))
        .context(expecting("an integer that fits in 64 bits"))
        .parse_next(input)
}

/// `\n`, `\x41`, `\0` and the like.
fn escape(input: &mut Input<'_>) -> ModalResult<u8> {
    let byte = |radix| move |digits| u8::from_str_radix(digits, radix).ok();
    let named = any.verify_map(|letter| match letter {
        'a' => Some(7),
        'b' => Some(8),
        'f' => Some(12),
        'v' => Some(11),
        'n' => Some(b'\n'),
        'r' => Some(b'\r'),
        't' => Some(b'\t'),
        '\\' | '\'' | '"' | '?' => Some(letter as u8),
        _ => None,
    });
    let hex = preceded('x', take_while(1.., |c: char| c.is_ascii_hexdigit())).verify_map(byte(16));
    let octal = take_while(1..=3, '0'..='7').verify_map(byte(8));
    let what = "an escape such as \\n, \\\", \\0 or \\x41";
    preceded('\\', cut_err(alt((hex, octal, named))).context(expecting(what))).parse_next(input)
}

pub(super) fn character(input: &mut Input<'_>) -> ModalResult<u8> {
    let plain = none_of(['\'', '\\']).verify(char::is_ascii).map(|c| c as u8);
    let rest = cut_err(terminated(alt((escape, plain)), '\''));
    preceded('\'', rest.context(expecting("one character, then `'`; a string goes in double quotes")))
        .parse_next(input)
}

pub(super) fn text(input: &mut Input<'_>) -> ModalResult<Vec<u8>> {
    let plain = take_while(1.., |c| c != '"' && c != '\\').map(|text: &str| text.as_bytes().to_vec());
    let parts = repeat(0.., alt((escape.map(|byte| vec![byte]), plain)));
    let bytes = parts.map(|parts: Vec<Vec<u8>>| parts.concat());
    let fitting = bytes.verify(|bytes: &Vec<u8>| bytes.len() <= TEXT_LENGTH && !bytes.contains(&0));
    let content = cut_err(fitting).context(expecting("a string of at most 255 bytes, with no NUL in it"));
    preceded('"', terminated(content, cut_err('"').context(expecting("`\"`")))).parse_next(input)
}
