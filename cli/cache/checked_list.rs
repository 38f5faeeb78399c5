//! Remembering which edited indexes have been checked.
//!
//! An index that another SQLite client has written to, say to add an SQL index, is checked in full when it is
//! opened. That is slow, so it is done once for each state of the file.

use std::path::PathBuf;

use probedex_schema::{CheckedFiles, Fingerprint};

use super::folder::{folder, writable_folder, write_file};

/// A file in the cache that lists the indexes that have passed their check, the latest first.
pub struct CheckedList;

impl CheckedList {
    const LENGTH: usize = 200;

    fn line(Fingerprint(hash): Fingerprint) -> String {
        format!("{hash:032x}\n")
    }

    fn path(folder: PathBuf) -> PathBuf {
        folder.join("checked-indexes")
    }

    fn read() -> String {
        folder().and_then(|folder| std::fs::read_to_string(Self::path(folder)).ok()).unwrap_or_default()
    }
}

impl CheckedFiles for CheckedList {
    fn contains(&self, file: Fingerprint) -> bool {
        Self::read().contains(&Self::line(file))
    }

    fn insert(&self, file: Fingerprint) {
        let Some(folder) = writable_folder() else { return };
        let list = Self::line(file) + &Self::read();
        let latest: String = list.split_inclusive('\n').take(Self::LENGTH).collect();
        // A line that is lost, here or to a run beside this one, only means that its file is checked again.
        let _ = write_file(&Self::path(folder), latest.as_bytes());
    }
}
