//! What the caller says about a run, and hears of it.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// What to index, beyond the input itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// A folder of modules to put in the kernel's index.
    pub modules: Option<PathBuf>,
    /// The input's separate debug file, in place of a search for it.
    pub debug_file: Option<PathBuf>,
    /// The root under which debug files are searched, in place of `/`.
    pub symfs: Option<PathBuf>,
    /// The path that a program will have where it is traced, in place of the input's.
    pub installed_as: Option<PathBuf>,
    /// How many threads to use, in place of one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Whether a module that cannot be read fails the run, and is not just marked in the index.
    pub require_all_modules: bool,
}

/// Hears from a run, on any of its threads. `()` ignores everything.
#[allow(unused_variables)]
pub trait Observer: Sync {
    /// `done` of `total` bytes of input have been read.
    fn progress(&self, done: u64, total: u64) {}

    /// The run is about to read `path`, or to find that it is missing. The index depends on no other files.
    fn consulting(&self, path: &Path) {}

    /// A module could not be read. The index records it with this reason, and the run goes on.
    fn unreadable_module(&self, path: &Path, reason: &str) {}

    /// The BTF of a loaded module, at `path`, could not be read. The index has the module's symbols alone.
    fn unreadable_btf(&self, path: &Path, reason: &str) {}

    /// Nothing says which functions the running kernel refuses to probe. Its list would be at `path`.
    fn no_blacklist(&self, path: &Path) {}

    /// The last resort for a debug file that is in none of the usual places.
    fn fetch_debuginfo(&self, build_id: &str) -> Option<PathBuf> {
        None
    }
}

impl Observer for () {}
