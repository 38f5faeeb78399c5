//! What can go wrong with an index file.

use std::path::PathBuf;

use crate::FORMAT_VERSION;

/// A result with this crate's error.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to read or write an index.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("{} is not a probedex index; make one with `probedex index`", path.display())]
    NotAnIndex { path: PathBuf },
    #[error(
        "{} has format version {version}, from a newer probedex; this one reads version {FORMAT_VERSION}. \
         Upgrade probedex, or index the binary again",
        path.display()
    )]
    Newer { path: PathBuf, version: u32 },
    #[error("{} is cut short: it has {size} of {expected} bytes. Copy it or index the binary again", path.display())]
    CutShort { path: PathBuf, size: u64, expected: u64 },
    #[error("{} is damaged or was modified ({detail}). Copy it or index the binary again", path.display())]
    Damaged { path: PathBuf, detail: String },
    #[error("{0}")]
    Write(#[from] rusqlite::Error),
}

/// A record whose numbers do not fit the format's 63-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its addresses, views and variables are together too many for the index format")]
pub struct TooWide;
