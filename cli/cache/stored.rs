//! The large files in the cache, and keeping their total size within a limit.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

const LIMIT_VARIABLE: &str = "PROBEDEX_CACHE_MB";
const DEFAULT_LIMIT_MB: u64 = 2048;

/// An index, or a debug file from debuginfod.
pub struct StoredFile {
    pub path: PathBuf,
    pub bytes: u64,
    last_used: SystemTime,
}

impl StoredFile {
    /// Those in `folder`, the most recently used first.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let describe = |entry: fs::DirEntry| {
            let (path, found) = (entry.path(), entry.metadata().ok()?);
            has_cache_name(&path).then_some(Self {
                path,
                bytes: found.len(),
                last_used: found.modified().ok()?,
            })
        };
        let mut files: Vec<Self> =
            folder.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.last_used));
        files
    }

    /// The `KEY` of `KEY-STAMPS.db`.
    pub fn key(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        stem.split('-').next().unwrap_or_default().into()
    }

    /// Removes it together with its list of inputs.
    pub fn remove(&self) -> io::Result<()> {
        let _ = fs::remove_file(self.path.with_file_name(self.key()).with_extension("inputs"));
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

/// Whether the cache could have chosen this name. It never removes a file that someone else put there.
fn has_cache_name(path: &Path) -> bool {
    let (Some(stem), Some(extension)) = (path.file_stem(), path.extension()) else { return false };
    let is_hash =
        stem.len() >= 16 && stem.as_bytes().iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_hash && (extension == "db" || extension == "debug")
}

/// In bytes.
pub fn size_limit() -> u64 {
    std::env::var(LIMIT_VARIABLE)
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(DEFAULT_LIMIT_MB)
        .saturating_mul(1 << 20)
}

/// Removes the least recently used files, other than `kept`, that take the cache past its limit.
pub fn trim(folder: &Path, kept: &Path) {
    let mut total = kept.metadata().map_or(0, |found| found.len());
    for file in StoredFile::all_in(folder).into_iter().filter(|file| file.path != kept) {
        total += file.bytes;
        if total > size_limit() {
            let _ = file.remove();
        }
    }
}
