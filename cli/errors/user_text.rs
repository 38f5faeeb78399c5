//! Text that the user wrote, and errors that point into it.

use probedex_query::{Span, SyntaxError};

/// A spec, a filter or a range of lines, as the user wrote it.
#[derive(Clone, Debug)]
pub struct UserText {
    pub text: String,
    /// `None` for text from the command line.
    pub origin: Option<FileLine>,
}

#[derive(Clone, Debug)]
pub struct FileLine {
    pub file: String,
    pub line: usize,
}

/// An error that is shown with its text, and with `span` underlined.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct TextError {
    pub text: UserText,
    pub span: Span,
    message: String,
    /// Whether the text is malformed, which is wrong usage. Otherwise it asks for what cannot be had.
    pub is_syntax: bool,
}

impl UserText {
    /// Text from the command line.
    pub fn argument(text: impl Into<String>) -> Self {
        Self { text: text.into(), origin: None }
    }

    /// Parses the text, and points at the mistake if that fails.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, SyntaxError>) -> anyhow::Result<T> {
        parse(&self.text).map_err(|SyntaxError { span, message }| {
            TextError { text: self.clone(), span, message, is_syntax: true }.into()
        })
    }

    /// Points at the part of the text that `error` is about. That is `place`, unless the error has a span.
    pub fn point_at(&self, error: probedex_query::Error, place: &str) -> anyhow::Error {
        // These have nothing to do with the text.
        if matches!(error, probedex_query::Error::Index(_) | probedex_query::Error::ParameterType { .. }) {
            return Self::point_at_type(error);
        }
        let span = error.span().unwrap_or_else(|| self.span_of(place));
        let message = super::query_advice::message(&error).unwrap_or_else(|| error.to_string());
        TextError { text: self.clone(), span, message, is_syntax: false }.into()
    }

    /// Points at the type of `--with`, if `error` is about that.
    pub fn point_at_type(error: probedex_query::Error) -> anyhow::Error {
        let probedex_query::Error::ParameterType { name, .. } = &error else { return error.into() };
        TextError {
            text: Self::argument(name),
            span: 0..name.len(),
            message: error.to_string(),
            is_syntax: false,
        }
        .into()
    }

    /// In `read=read count`, the place is the second `read`, and the first is the event's name.
    fn span_of(&self, place: &str) -> Span {
        let after_name = self.text.rfind(&format!("={place}")).map(|at| at + 1);
        let start = after_name.or(self.text.find(place)).unwrap_or(0);
        start..start + place.len()
    }
}
