//! One binary's place in the cache.
//!
//! A binary's entry is `KEY.inputs`, which lists every path that indexing read or found missing, and
//! `KEY-STAMPS.db`, whose name hashes the state of those paths. So an index is found only while all
//! of its inputs are as they were, and installing a debug package is noticed too.
//!
//! The files of a running kernel are new on every boot. Its `KEY` comes from its build ID instead, and its
//! `STAMPS` from the build IDs of its modules.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use probedex_indexer::{Options, RunningKernel, Temporary};
use probedex_query::Index;

use super::folder::{publish, write_file};
use super::stored::{StoredFile, trim};
use crate::debuginfod;
use crate::indexing::{self, Input};
use crate::system::ownership;

/// An index's time of modification says when it was last used. It is renewed at most this often, so that
/// most queries write nothing.
const RENEWAL: Duration = Duration::from_secs(600);

fn hash(value: impl Hash) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A hash that changes whenever the file does. It uses the ctime, which `touch` and `cp -p` cannot set.
fn stamp(path: &Path) -> u64 {
    let state =
        |found: fs::Metadata| (found.dev(), found.ino(), found.len(), found.ctime(), found.ctime_nsec());
    hash((path, path.metadata().ok().map(state)))
}

/// A hash of all that the index of `kernel` depends on. The banner tells builds apart that have no ID, and a
/// container or a missing mount can hide the other two files.
fn state_of(kernel: &RunningKernel) -> u64 {
    let is_present = [kernel.btf("vmlinux"), kernel.blacklist()].map(|path| path.exists());
    hash((kernel, fs::read(kernel.banner()).ok(), is_present))
}

pub struct Entry {
    folder: PathBuf,
    key: String,
    /// For a running kernel, what stands in for the stamps of its inputs.
    running_state: Option<u64>,
}

impl Entry {
    pub fn new(folder: PathBuf, input: Input<'_>, options: &Options) -> Self {
        let (key, running_state) = match input {
            Input::File(path) => (hash((path, &options.symfs, debuginfod::servers())), None),
            Input::Running(kernel) => (hash((&kernel.root, &kernel.build_id)), Some(state_of(kernel))),
        };
        Self { folder, key: format!("{key:016x}"), running_state }
    }

    pub fn of(file: &StoredFile) -> Option<Self> {
        Some(Self { folder: file.path.parent()?.into(), key: file.key(), running_state: None })
    }

    fn file(&self, ending: &str) -> PathBuf {
        self.folder.join(format!("{}{ending}", self.key))
    }

    /// The stamp of probedex itself counts too, since another build of it may index differently.
    fn index_path(&self, stamps: impl Iterator<Item = u64>) -> PathBuf {
        let program = std::env::current_exe().map(|path| stamp(&path)).unwrap_or_default();
        let state = self.running_state.unwrap_or_else(|| stamps.fold(0, u64::wrapping_add));
        self.file(&format!("-{:016x}.db", program.wrapping_add(state)))
    }

    /// The paths that the index depends on. The first is the binary.
    pub fn inputs(&self) -> Option<Vec<PathBuf>> {
        let listing = fs::read(self.file(".inputs")).ok()?;
        Some(listing.split(|&byte| byte == 0).map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// Waits for whoever is building this entry, and takes the sole right to.
    pub fn lock(&self) -> Option<Temporary> {
        Temporary::lock(&self.folder, &self.key).ok().inspect(|lock| ownership::inherit(lock.path()))
    }

    /// The index, if none of its inputs has changed.
    pub fn find(&self) -> Option<Index> {
        let path = self.index_path(self.inputs()?.iter().map(|input| stamp(input)));
        // A server that lacked the debug file, or was down, may have it now.
        let is_complete = |index: &Index| {
            self.running_state.is_some()
                || debuginfod::servers().is_empty()
                || index.object(Default::default()).is_ok_and(|main| main.has_dwarf)
        };
        let index = Index::open(&path).ok().filter(is_complete)?;
        mark_as_used(&path);
        Some(index)
    }

    /// Indexes `input`, and replaces the entry's earlier index. The caller holds the [`lock`](Self::lock).
    pub fn build(&self, input: Input<'_>, options: &Options) -> Result<Index> {
        let unwritable = |cause: io::Error| probedex_indexer::Error::Output {
            path: self.folder.clone(),
            cause: cause.into(),
        };
        let scratch = Temporary::folder(&self.folder).map_err(unwritable)?;
        ownership::inherit(scratch.path());
        let (inputs, fresh) = (Mutex::new(Vec::new()), scratch.path().join("index.db"));
        let note = |path: &Path| {
            if let Ok(mut inputs) = inputs.lock() {
                inputs.push((path.to_owned(), stamp(path)));
            }
        };
        if let Input::Running(kernel) = input {
            note(&kernel.kallsyms());
        }
        indexing::index(input, &fresh, options, &note)?;
        let inputs = inputs.into_inner().unwrap_or_default();
        let path = self.index_path(inputs.iter().map(|&(_, stamp)| stamp));
        let listing = inputs.iter().map(|(path, _)| path.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0);
        for old in StoredFile::all_in(&self.folder).into_iter().filter(|old| old.key() == self.key) {
            let _ = fs::remove_file(old.path);
        }
        // It is opened first, since another run's trimming may remove it at any time.
        let index = Index::open(&fresh)?.shown_as(&path);
        publish(&fresh, &path)
            .and_then(|()| write_file(&self.file(".inputs"), &listing))
            .map_err(unwritable)?;
        trim(&self.folder, &path);
        Ok(index)
    }
}

fn mark_as_used(index: &Path) {
    let last_used = index.metadata().and_then(|found| found.modified());
    if last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RENEWAL)) {
        // A cache that can only be read still serves.
        let _ = File::open(index).and_then(|file| file.set_modified(SystemTime::now()));
    }
}
