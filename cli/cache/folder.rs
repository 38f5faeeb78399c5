//! Where the cache is, and how files get into it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use probedex_indexer::Temporary;

use crate::system::{ownership, signals};

/// It need not exist yet.
pub fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("probedex"))
}

/// The folder, made if need be. It is private, since the binaries may be.
pub fn writable_folder() -> Option<PathBuf> {
    signals::clean_up_on_stop();
    folder().filter(|folder| ownership::create_private_folders(folder).is_ok())
}

/// Writes a small file of the cache in one step. A link at `path` is replaced and not followed, since root
/// may be writing in a user's folder.
pub fn write_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let file = Temporary::file(path.parent().unwrap_or(path), 0o666)?;
    file.handle().write_all(contents)?;
    publish(file.path(), path)
}

/// Gives a `finished` temporary file its name in the cache.
pub fn publish(finished: &Path, path: &Path) -> io::Result<()> {
    ownership::inherit(finished);
    fs::rename(finished, path)
}
