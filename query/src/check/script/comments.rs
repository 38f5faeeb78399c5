//! What C and bpftrace have in common: their comments, and counting lines.

use regex_lite::{Captures, Regex};

/// `pattern` is a constant, which the tests of this folder compile.
pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is well formed")
}

/// Spaces in place of all of `text` but its line ends.
pub(super) fn blank(text: &str) -> String {
    text.chars().map(|character| if character == '\n' { '\n' } else { ' ' }).collect()
}

/// `text` with its comments blanked out, so that everything else stays on its line.
pub(super) fn without_comments(text: &str) -> String {
    let string_or_comment = regex(r#""(?:[^"\\\n]|\\.)*"|//.*|/\*(?s:.*?)(?:\*/|$)"#);
    let keep_string =
        |found: &Captures<'_>| if found[0].starts_with('"') { found[0].to_owned() } else { blank(&found[0]) };
    string_or_comment.replace_all(text, keep_string).into_owned()
}

/// Tells the line of any offset in a text.
pub(super) struct LineEnds(Vec<usize>);

impl LineEnds {
    pub(super) fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    /// Lines count from 1.
    pub(super) fn line_at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&end| end < offset)
    }
}
