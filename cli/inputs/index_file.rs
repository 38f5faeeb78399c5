//! Opening a file that the user names as an index.

use std::path::Path;

use anyhow::Result;
use probedex_indexer::Problem;
use probedex_query::Index;

use crate::cache::CheckedList;
use crate::output::terminal;

/// Opens the index at `path`, and says what the user should know of its state.
pub fn open(path: &Path) -> Result<Index> {
    let index = open_silently(path).map_err(|error| match error {
        probedex_schema::Error::NotAnIndex { .. } => compressed_index(path).unwrap_or_else(|| error.into()),
        other => other.into(),
    })?;
    if !index.has_proof() {
        terminal::warn(format_args!(
            "{} is of format 1 and was rewritten, as by VACUUM, so a change to its rows cannot be noticed; \
             index the binary again to have that checked",
            path.display()
        ));
    }
    Ok(index)
}

pub fn open_silently(path: &Path) -> probedex_schema::Result<Index> {
    Index::open_remembering(path, &CheckedList)
}

/// The indexer's error for `path` if that is a compressed index, so that every subcommand says the same.
pub fn compressed_index(path: &Path) -> Option<anyhow::Error> {
    match probedex_indexer::build_id(path) {
        Err(error @ probedex_indexer::Error::Input { problem: Problem::CompressedIndex { .. }, .. }) => {
            Some(error.into())
        }
        _ => None,
    }
}
