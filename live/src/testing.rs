//! A stand-in for tracefs, so that no test touches the real one.

use std::fs;

use tempfile::TempDir;

use crate::tracefs::{DYNAMIC_EVENTS, Tracefs};

/// Each file is a path and its text.
pub type Files<'a> = &'a [(&'a str, &'a str)];

/// A temporary folder of plain files. No kernel acts on them, so `dynamic_events` collects every command.
pub struct FakeTracefs {
    pub tracefs: Tracefs,
    _folder: TempDir,
}

impl FakeTracefs {
    pub fn with(files: Files<'_>) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self { tracefs: Tracefs::open(folder.path()).unwrap(), _folder: folder }
    }

    /// What `dynamic_events` started with, and then all that was written to it.
    pub fn commands(&self) -> String {
        self.tracefs.read(DYNAMIC_EVENTS).unwrap()
    }
}
