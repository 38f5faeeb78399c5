//! Parsing the range of lines that `-L` shows.

use super::place::{Field, FunctionSpec, LineSpan, characters_of_place};
use super::syntax_error::SyntaxError;
use super::words::split_words;

/// `FUNC[@FILE][:FIRST[+COUNT|-LAST]]` or `FILE[:FIRST[+COUNT|-LAST]]`.
#[derive(Clone, Debug)]
pub struct LineRange {
    pub(crate) subject: RangeSubject,
    pub(crate) span: LineSpan,
}

#[derive(Clone, Debug)]
pub(crate) enum RangeSubject {
    Function(FunctionSpec),
    /// A name with a dot or a slash can also be that of a Go function, which comes second.
    File(String, Option<FunctionSpec>),
}

impl LineRange {
    /// Parses a range.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let words = split_words(text)?;
        if let Some(extra) = words.get(1) {
            return Err(SyntaxError::new(
                extra.clone(),
                "Semantic error: a range of lines takes no arguments",
            ));
        }
        let span = words.first().cloned().unwrap_or_default();
        Self::parse_word(&text[span.clone()]).map_err(|error| error.shifted(span.start))
    }

    fn parse_word(text: &str) -> Result<Self, SyntaxError> {
        let characters = characters_of_place(text)?;
        let (head, mut rest) = Field { characters: &characters, end: text.len() }.split("@:;%");
        let (mut file, mut lines) = (None, None);
        while let Some((separator, tail)) = rest {
            let (field, next) = tail.split("@:;%");
            rest = next;
            match separator {
                '@' if file.is_none() => file = Some(field.text()),
                ':' if lines.is_none() && field.text() == "*" => lines = Some(LineSpan::default()),
                ':' if lines.is_none() => lines = Some(field.line_span()?),
                _ => {
                    return Err(field
                        .error(format!("Semantic error: a range of lines cannot have this `{separator}`")));
                }
            }
        }
        let subject = match file {
            Some(file) if head.characters.is_empty() => RangeSubject::File(file, None),
            None if head.looks_like_file() => RangeSubject::File(head.text(), head.function(None).ok()),
            file => RangeSubject::Function(head.function(file)?),
        };
        Ok(Self { subject, span: lines.unwrap_or_default() })
    }
}
