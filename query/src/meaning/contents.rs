//! A value that is recorded in parts: some runs of its own bytes, and some of what its pointers lead to.

use std::ops::Range;

use probedex_schema::NoValue;

use super::datum::Datum;

/// Some bytes of a block, or the reason why they are missing.
type Run = (Range<usize>, Result<Vec<u8>, NoValue>);

/// What one hit has of a block.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    runs: Vec<Run>,
    pub(crate) behind: Vec<(usize, Contents)>,
}

impl Contents {
    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Adds the bytes of `run`, or the reason why there are none.
    pub(crate) fn add(&mut self, run: Range<usize>, bytes: Result<&[u8], NoValue>) {
        match (self.runs.last_mut(), bytes) {
            (Some((last, Ok(known))), Ok(bytes)) if last.end == run.start => {
                last.end = run.end;
                known.extend_from_slice(bytes);
            }
            _ => self.runs.push((run, bytes.map(Vec::from))),
        }
    }
}

/// The bytes of a value from some offset on.
#[derive(Clone, Copy)]
pub(super) enum View<'a> {
    Bytes(&'a [u8]),
    Parts(&'a Contents, usize),
}

impl<'a> View<'a> {
    pub(super) fn at(self, offset: usize) -> Self {
        match self {
            Self::Bytes(bytes) => Self::Bytes(bytes.get(offset..).unwrap_or_default()),
            Self::Parts(contents, start) => Self::Parts(contents, start.saturating_add(offset)),
        }
    }

    /// All the bytes that follow without a gap, if there are at least `least`. Otherwise, what to show instead.
    pub(super) fn at_least(self, least: usize) -> Result<&'a [u8], Datum> {
        let (contents, start) = match self {
            Self::Bytes(bytes) => return if bytes.len() >= least { Ok(bytes) } else { Err(Datum::Unknown) },
            Self::Parts(contents, start) => (contents, start),
        };
        let (end, mut missing) = (start.saturating_add(least), Datum::Unknown);
        for (run, bytes) in &contents.runs {
            match bytes {
                Ok(bytes) if run.start <= start && end <= run.end => return Ok(&bytes[start - run.start..]),
                Err(NoValue::Fault) if run.start < end && start < run.end => missing = Datum::Faulted,
                _ => {}
            }
        }
        Err(missing)
    }

    pub(super) fn take(self, size: usize) -> Result<&'a [u8], Datum> {
        Ok(&self.at_least(size)?[..size])
    }

    /// What the pointer here leads to, if that was recorded.
    pub(super) fn behind(self) -> Option<Self> {
        let Self::Parts(contents, start) = self else { return None };
        contents.behind.iter().find(|(offset, _)| *offset == start).map(|(_, block)| Self::Parts(block, 0))
    }
}
