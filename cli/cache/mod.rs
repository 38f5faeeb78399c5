//! The indexes that are made on first use, when `-k`, `-m` or `-x` names a binary, or the running kernel has
//! no DWARF.

mod checked_list;
mod entry;
mod folder;
mod stored;

use std::path::{Path, PathBuf};

use anyhow::Result;
use probedex_indexer::Options;
use probedex_query::Index;

pub use self::checked_list::CheckedList;
use self::entry::Entry;
pub use self::folder::folder;
use self::folder::writable_folder;
pub use self::stored::{StoredFile, size_limit};
use crate::indexing::{self, Input};
use crate::output::terminal;

/// The cached index of `input`, if there is one.
pub fn find(input: Input<'_>, options: &Options) -> Option<Index> {
    let folder = folder()?;
    with_absolute_path(input, |input| Entry::new(folder, input, options).find()).ok()?
}

/// The index of `input`, made now if the cache lacks it.
pub fn index_of(input: Input<'_>, options: &Options) -> Result<Index> {
    find(input, options).map_or_else(|| with_absolute_path(input, |input| build(input, options))?, Ok)
}

fn with_absolute_path<T>(input: Input<'_>, work: impl FnOnce(Input<'_>) -> T) -> std::io::Result<T> {
    Ok(match input {
        Input::File(path) => work(Input::File(&std::path::absolute(path)?)),
        running => work(running),
    })
}

fn build(input: Input<'_>, options: &Options) -> Result<Index> {
    let entry = writable_folder().map(|folder| Entry::new(folder, input, options));
    if let Some(entry) = entry
        && let Some(_lock) = entry.lock()
    {
        // Whoever comes second waits, and then finds the index.
        match entry.find().map_or_else(|| entry.build(input, options), Ok) {
            Err(error) if matches!(error.downcast_ref(), Some(probedex_indexer::Error::Output { .. })) => {}
            result => return result,
        }
    }
    terminal::warn(
        "the cache cannot be written, so this index lasts for one run; set XDG_CACHE_HOME, or keep one with `probedex index`",
    );
    let scratch = indexing::scratch_folder()?;
    indexing::index(input, &scratch.path().join("index.db"), options, &|_| {})?;
    Ok(Index::open(scratch.path().join("index.db"))?)
}

/// Removes the index at `path` if it is one of the cache's, and returns whether it did.
pub fn discard(path: &Path) -> bool {
    folder().is_some_and(|folder| {
        StoredFile::all_in(&folder).iter().any(|file| file.path == path && file.remove().is_ok())
    })
}

/// The binary that a cached index was made from.
pub fn binary_of(file: &StoredFile) -> Option<PathBuf> {
    Entry::of(file)?.inputs()?.into_iter().next()
}
