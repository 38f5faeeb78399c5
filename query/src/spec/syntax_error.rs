//! What is wrong with a spec, and where.

use std::ops::Range;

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
    pub(super) fn shifted(self, start: usize) -> Self {
        Self { span: self.span.start + start..self.span.end + start, ..self }
    }
}
