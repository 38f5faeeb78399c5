//! Opening a file that the user names as an index.

use std::path::{Path, PathBuf};

use anyhow::Result;
use probedex_indexer::Problem;
use probedex_query::Index;
use probedex_schema::{CheckedFiles, Fingerprint};

use crate::{cache, terminal};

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

/// A file in the cache that lists the tuned indexes that have passed their check, the latest first.
struct CheckedList;

impl CheckedList {
    const LENGTH: usize = 200;

    fn line(Fingerprint(hash): Fingerprint) -> String {
        format!("{hash:032x}\n")
    }

    fn path(folder: PathBuf) -> PathBuf {
        folder.join("checked-indexes")
    }

    fn read() -> String {
        cache::folder()
            .and_then(|folder| std::fs::read_to_string(Self::path(folder)).ok())
            .unwrap_or_default()
    }
}

impl CheckedFiles for CheckedList {
    fn contains(&self, file: Fingerprint) -> bool {
        Self::read().contains(&Self::line(file))
    }

    fn insert(&self, file: Fingerprint) {
        let Some(folder) = cache::writable_folder() else { return };
        let list = Self::line(file) + &Self::read();
        let latest: String = list.split_inclusive('\n').take(Self::LENGTH).collect();
        // A line that is lost, here or to a run beside this one, only means that its file is checked again.
        let _ = cache::write_file(&Self::path(folder), latest.as_bytes());
    }
}
