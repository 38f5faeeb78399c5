//! The source lines that paths are made of.

use std::collections::BTreeMap;

use foldhash::HashMap;
use probedex_schema::{Declaration, DeclarationId, FileId};

use crate::error::{Error, Result};
use crate::site::SourceLine;
use crate::target::{Target, source_lines};

/// A line of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathLine {
    /// The function's qualified name.
    pub function: String,
    /// The file, as the index has it.
    pub file: String,
    /// The line's number.
    pub line: u32,
    /// Its text, if the source is at hand.
    pub text: Option<String>,
}

/// A file whose lines have no text.
#[derive(Debug)]
#[non_exhaustive]
pub struct UnreadSource {
    /// The file, as the index has it.
    pub file: String,
    /// What is wrong with it, if it was found.
    pub error: Option<Error>,
}

/// Gives each line a position.
#[derive(Default)]
pub(crate) struct LineList {
    positions: HashMap<(DeclarationId, SourceLine), usize>,
    lines: Vec<(String, SourceLine)>,
}

impl LineList {
    pub(super) fn position(&mut self, function: &Declaration, line: SourceLine) -> usize {
        *self.positions.entry((function.id, line)).or_insert_with(|| {
            self.lines.push((function.qualified_name().into(), line));
            self.lines.len() - 1
        })
    }

    /// Reads the text of the lines. A file that has been edited gives none, since it would not be what ran.
    pub(crate) fn read(self, target: &Target<'_>) -> Result<(Vec<PathLine>, Vec<UnreadSource>)> {
        let (mut texts, mut unread) = (BTreeMap::<FileId, Vec<String>>::new(), Vec::new());
        let mut lines = Vec::with_capacity(self.lines.len());
        for (function, (id, line)) in self.lines {
            let file = target.file(id)?;
            let text = texts.entry(id).or_insert_with(|| match source_lines(target, &file) {
                Ok(Some(text)) => text,
                other => {
                    unread.push(UnreadSource { file: file.path.clone(), error: other.err() });
                    Vec::new()
                }
            });
            let text = line.checked_sub(1).and_then(|above| text.get(above as usize)).cloned();
            lines.push(PathLine { function, file: file.path.clone(), line, text });
        }
        Ok((lines, unread))
    }
}
