//! Messages on stderr, and making text from binaries safe to show.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

static VERBOSITY: OnceLock<Verbosity> = OnceLock::new();

pub fn set_verbosity(verbosity: Verbosity) {
    VERBOSITY.get_or_init(|| verbosity);
}

pub fn is_quiet() -> bool {
    VERBOSITY.get() == Some(&Verbosity::Quiet)
}

pub fn is_verbose() -> bool {
    VERBOSITY.get() == Some(&Verbosity::Verbose)
}

/// `text` with its control characters written as escapes, except for those in `kept`, which have to be ASCII.
pub fn printable_with<const N: usize>(text: &str, kept: [char; N]) -> Cow<'_, str> {
    let is_unsafe = |character: char| character.is_control() && !kept.contains(&character);
    // Most text is plain ASCII. These folds have no early exit, so the compiler can vectorise them.
    let is_plain =
        |byte: u8| kept.iter().fold((b' '..=b'~').contains(&byte), |is, &kept| is | (kept as u8 == byte));
    if text.bytes().fold(true, |all, byte| all & is_plain(byte)) || !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

pub fn printable(text: &str) -> Cow<'_, str> {
    printable_with(text, [])
}

/// Writes text that is already safe, in colour if stderr takes it.
pub fn write_styled(text: &str) {
    if !is_quiet() {
        // There is nowhere left to report a failure of stderr.
        let _ = anstream::stderr().write_all(text.as_bytes());
    }
}

/// Writes one line.
pub fn say(message: impl Display) {
    if !is_quiet() {
        let _ = std::io::stderr()
            .write_all(format!("{}\n", printable_with(&message.to_string(), ['\t'])).as_bytes());
    }
}

pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// `1 site`, `2 sites`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_control_characters_are_escaped() {
        for (text, expected) in
            [("a é\tb", "a é\tb"), ("a\nb", r"a\nb"), ("\x1b[0m\x7f\u{9b}", r"\u{1b}[0m\u{7f}\u{9b}")]
        {
            assert_eq!(printable_with(text, ['\t']), expected);
        }
    }
}
