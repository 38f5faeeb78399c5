//! The probe language: what a user types, as values.

mod argument;
mod place;
mod range;

use std::ops::Range;

pub(crate) use argument::{ArgumentSpec, Cast, Expression, Path, Root, Step};
pub(crate) use place::{FunctionSpec, PlaceSpec, Position};
pub use range::LineRange;
pub(crate) use range::RangeSubject;

use crate::limits;

/// A part of the text that was parsed, in bytes.
pub type Span = Range<usize>;

/// Text that is not in the probe language.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    /// The bad part.
    pub span: Span,
    /// What is wrong with it.
    pub message: String,
}

impl SyntaxError {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into() }
    }

    /// The error, for text that starts `start` bytes into what the user typed.
    fn shifted(self, start: usize) -> Self {
        Self { span: self.span.start + start..self.span.end + start, ..self }
    }
}

/// A probe as a user writes it: `[[GROUP:]EVENT=]PLACE [ARGUMENT…]`.
#[derive(Clone, Debug)]
pub struct Spec {
    text: String,
    pub(crate) group: Option<String>,
    pub(crate) event: Option<String>,
    pub(crate) place: PlaceSpec,
    pub(crate) place_span: Span,
    pub(crate) arguments: Vec<ArgumentSpec>,
}

impl Spec {
    /// Parses a spec.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let mut words = words(text)?.into_iter();
        let first = words
            .next()
            .ok_or_else(|| SyntaxError::new(0..text.len(), "the spec is empty; name a function"))?;
        let (group, event, place_span) = place::split_name(text, first)?;
        let place =
            place::parse(&text[place_span.clone()]).map_err(|error| error.shifted(place_span.start))?;
        let arguments: Vec<_> = words.map(|span| argument::parse(text, span)).collect::<Result<_, _>>()?;
        argument::check_together(&arguments, &place)?;
        Ok(Self { text: text.into(), group, event, place, place_span, arguments })
    }

    /// The text that was parsed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The part of the text that names the place.
    pub fn place_text(&self) -> &str {
        &self.text[self.place_span.clone()]
    }

    /// For `%MARKER@FILE`, the program that the marker is in.
    pub fn marker_file(&self) -> Option<&str> {
        if let PlaceSpec::Marker { file, .. } = &self.place { file.as_deref() } else { None }
    }

    /// The span of the first argument, if there is one.
    pub fn first_argument(&self) -> Option<Span> {
        self.arguments.first().map(|argument| argument.span.clone())
    }

    /// The specs in a file that has one on each line, with their line numbers. A `#` at the start of
    /// a word begins a comment.
    pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(text.lines().flat_map(|line| line.split('\r'))).filter_map(|(number, line)| {
            let line = line.trim_start_matches('\u{feff}');
            let starts_word =
                |&(at, _): &(usize, &str)| line[..at].chars().next_back().is_none_or(char::is_whitespace);
            let spec =
                line[..line.match_indices('#').find(starts_word).map_or(line.len(), |(at, _)| at)].trim();
            (!spec.is_empty()).then_some((number, spec))
        })
    }
}

/// Splits at white space that is neither quoted nor escaped.
fn words(text: &str) -> Result<Vec<Span>, SyntaxError> {
    if text.len() > limits::SPEC_LENGTH {
        return Err(SyntaxError::new(0..0, format!("a spec may have at most {} bytes", limits::SPEC_LENGTH)));
    }
    if let Some((at, control)) = text.char_indices().find(|&(_, c)| c.is_control() && !c.is_whitespace()) {
        return Err(SyntaxError::new(at..at + control.len_utf8(), "a spec cannot hold a control character"));
    }
    let first = text.len() - text.trim_start().len();
    let place = place::characters(&text[first..]).map_err(|error| error.shifted(first))?;
    let end =
        place.iter().find(|c| c.is_syntax() && c.value.is_whitespace()).map_or(text.len(), |c| first + c.at);
    let arguments = text[end..].split_whitespace().map(|word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        start..start + word.len()
    });
    Ok(std::iter::once(first..end).chain(arguments).filter(|span| !span.is_empty()).collect())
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
