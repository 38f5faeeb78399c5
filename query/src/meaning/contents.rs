//! A value that is recorded in parts: some runs of its own bytes, and some of what its pointers lead to.

use std::collections::BTreeMap;
use std::ops::Range;

use probedex_schema::NoValue;

use super::datum::Datum;

/// How much to record of what pointers lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Detail {
    /// The most bytes of a string or of a slice's elements. With 0, no pointer is followed.
    pub(super) bytes: usize,
    /// The most elements of a slice, if they have pointers of their own.
    pub(super) elements_with_pointers: usize,
}

impl Detail {
    pub(crate) const NONE: Self = Self { bytes: 0, elements_with_pointers: 0 };

    /// From the most to the least. An event that has no room for one may have room for the next.
    pub(crate) const LEVELS: [Self; 3] = [
        Self { bytes: 128, elements_with_pointers: 4 },
        Self { bytes: 32, elements_with_pointers: 2 },
        Self::NONE,
    ];
}

/// What has to be recorded of one block of bytes.
#[derive(Debug, Default)]
pub(crate) struct Needs {
    /// The bytes of each number, which leave out padding. Those of an enum's variants can overlap.
    pub(crate) runs: Vec<Range<usize>>,
    /// For the offset of each pointer that is followed, the block that it leads to.
    pub(crate) behind: BTreeMap<usize, Needs>,
    /// Whether a length says how much of the block exists. The rest may well be unreadable.
    pub(crate) is_counted: bool,
    /// Whether the block can change during a call.
    pub(crate) can_change: bool,
}

/// What one hit has of a block.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    runs: Vec<(Range<usize>, Result<Vec<u8>, NoValue>)>,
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
