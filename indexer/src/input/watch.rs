//! Noticing that an input file was written to while it was read.
//!
//! Inputs are mapped, so `cp` over one shows the indexer parts of two builds. A file that is replaced by
//! a rename or removed, as linkers and package managers do it, stays whole for whoever has it open.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Problem, Result};
use crate::options::Observer;

/// The files that a run has opened, each as it was then.
#[derive(Default)]
pub struct InputWatch(Mutex<Vec<(PathBuf, Stamp)>>);

struct Stamp {
    device_and_inode: (u64, u64),
    size_and_time: (u64, i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok().filter(|found| found.is_file())?;
        Some(Self {
            device_and_inode: (found.dev(), found.ino()),
            size_and_time: (found.len(), found.mtime(), found.mtime_nsec()),
        })
    }
}

impl InputWatch {
    /// Call this before opening `path`.
    pub fn add(&self, path: &Path) {
        if let Some(stamp) = Stamp::of(path) {
            self.files().push((path.into(), stamp));
        }
    }

    /// Fails, naming the file, if one has been written to since it was added.
    pub fn check(&self) -> Result<()> {
        for (path, then) in self.files().iter() {
            if let Some(now) = Stamp::of(path)
                && now.device_and_inode == then.device_and_inode
                && now.size_and_time != then.size_and_time
            {
                return Err(Problem::Changed.at(path));
            }
        }
        Ok(())
    }

    fn files(&self) -> MutexGuard<'_, Vec<(PathBuf, Stamp)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The caller's observer, with each file that it hears of also added to `watch`.
pub(crate) struct Watching<'a> {
    pub(crate) observer: &'a dyn Observer,
    pub(crate) watch: InputWatch,
}

impl Observer for Watching<'_> {
    fn progress(&self, done: u64, total: u64) {
        self.observer.progress(done, total);
    }

    fn consulting(&self, path: &Path) {
        self.watch.add(path);
        self.observer.consulting(path);
    }

    fn unreadable_module(&self, path: &Path, reason: &str) {
        self.observer.unreadable_module(path, reason);
    }

    fn fetch_debuginfo(&self, build_id: &str) -> Option<PathBuf> {
        self.observer.fetch_debuginfo(build_id)
    }
}
