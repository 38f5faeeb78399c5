//! Putting hostile input through the libraries. An error is fine, and a panic is a finding.
//!
//! This is also the library of the fuzz targets.

mod cells;
pub mod machine;
mod questions;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

pub use cells::{Cells, Choices, reseal};
use probedex_indexer::{LoadedModule, RunningKernel};
use probedex_query::Index;
pub use questions::{ask, ask_all};

/// The committed toy kernel.
pub const TOY_KERNEL: &[u8] = include_bytes!("../../../fixtures/vmlinux");

/// A folder in memory, since every index is synced.
pub struct Workshop(tempfile::TempDir);

impl Workshop {
    /// An empty one.
    #[allow(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        Self(tempfile::tempdir_in("/dev/shm").expect("a temporary folder"))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, bytes).expect("the folder is writable");
        path
    }

    /// The index of `binary`, unless the indexer refuses it. What the indexer writes has to open.
    pub fn index(&self, binary: &[u8]) -> Option<Index> {
        let (input, output) = (self.write("binary", binary), self.0.path().join("made.db"));
        let mut options = probedex_indexer::Options::default();
        (options.threads, options.symfs) = (Some(NonZeroUsize::MIN), Some(self.0.path().into()));
        options.installed_as = Some("/bin/toy".into());
        probedex_indexer::index(&input, &output, &options, &()).ok()?;
        Some(Index::open(output).expect("a new index opens"))
    }

    /// The same for the made-up running kernel, with `btf`, once `change` has had the folder of its files.
    pub fn index_running(&self, btf: &[u8], change: impl FnOnce(&Path)) -> Option<Index> {
        let (root, output) = (self.0.path().join("root"), self.0.path().join("made.db"));
        machine::write_machine(&root, 0);
        machine::put(&root, "sys/kernel/btf/vmlinux", btf);
        change(&root);
        let (tracefs, mut options) = (root.join("sys/kernel/tracing"), probedex_indexer::Options::default());
        options.threads = Some(NonZeroUsize::MIN);
        let modules = vec![LoadedModule { name: "veth".into(), build_id: None }];
        let kernel = RunningKernel { root, build_id: None, modules };
        probedex_indexer::index_running(&kernel, &tracefs, &output, &options, &()).ok()?;
        Some(Index::open(output).expect("a new index opens"))
    }

    /// `bytes` as an index, unless they are refused.
    pub fn open(&self, bytes: &[u8]) -> Option<Index> {
        Index::open(self.write("given.db", bytes)).ok()
    }
}
