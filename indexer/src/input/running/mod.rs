//! The files in which a running kernel describes itself, or a copy of them.

pub(crate) mod kallsyms;
pub(crate) mod lists;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::error::{InFile, Problem, Result};
use crate::limits;

/// A running kernel to index. `probedex-live` finds these facts.
#[derive(Clone, Debug, Hash)]
pub struct RunningKernel {
    /// The folder that holds its `proc` and `sys`: `/`, or a copy of those of another machine.
    pub root: PathBuf,
    /// Its build ID, in hex.
    pub build_id: Option<String>,
    /// The modules that it has loaded, in the order of their names.
    pub modules: Vec<LoadedModule>,
}

/// A module of a [`RunningKernel`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoadedModule {
    /// Its name.
    pub name: String,
    /// Its build ID, in hex.
    pub build_id: Option<String>,
}

impl RunningKernel {
    /// The file with its symbols.
    pub fn kallsyms(&self) -> PathBuf {
        self.root.join("proc/kallsyms")
    }

    /// The file with its release, its compiler and who built it.
    pub fn banner(&self) -> PathBuf {
        self.root.join("proc/version")
    }

    /// The file with the BTF of `object`, which is `vmlinux` or a module's name.
    pub fn btf(&self, object: &str) -> PathBuf {
        self.root.join("sys/kernel/btf").join(object)
    }

    /// The file with the functions that take no kprobe. It is there only while debugfs is mounted.
    pub fn blacklist(&self) -> PathBuf {
        self.root.join("sys/kernel/debug/kprobes/blacklist")
    }
}

/// The bytes of the file at `path`, or `None` if the kernel has no such file.
pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    // The kernel gives its text files a size of 0, and answers only the first read of some.
    let read = |file: File| {
        let mut bytes =
            Vec::with_capacity(file.metadata()?.len().clamp(1 << 16, limits::KERNEL_FILE) as usize + 1);
        file.take(limits::KERNEL_FILE + 1).read_to_end(&mut bytes)?;
        io::Result::Ok(bytes)
    };
    match File::open(path).and_then(read) {
        Ok(bytes) if bytes.len() as u64 > limits::KERNEL_FILE => Err(Problem::KernelFileTooLarge.at(path)),
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(Problem::NeedsRoot.at(path)),
        Err(error) => Err(error).in_file(path),
    }
}

/// The same as text.
pub(crate) fn text_if_present(path: &Path) -> Result<Option<String>> {
    let text = |bytes| String::from_utf8(bytes).unwrap_or_else(|error| super::text(error.as_bytes()));
    Ok(read_if_present(path)?.map(text))
}
