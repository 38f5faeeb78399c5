//! Files and folders that last no longer than the run that made them.
//!
//! Each is removed when it is dropped, or by [`Temporary::remove_all_for_exit`] when a signal ends the
//! run. After SIGKILL or a crash it stays. It is therefore locked for as long as its run lives, and a
//! later run removes those that nobody has locked.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

const PREFIX: &str = ".probedex-partial-";

/// The paths of this process's temporaries. The lock is held while one is made, moved or removed.
static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn live() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file or a folder that is removed at the end of the run, however that ends.
pub struct Temporary {
    path: PathBuf,
    handle: File,
}

impl Temporary {
    /// A new file in `folder`, with `mode` less the umask.
    pub fn file(folder: &Path, mode: u32) -> io::Result<Self> {
        Self::with_random_name(folder, mode, |builder| {
            let (handle, path) = builder.tempfile_in(folder)?.keep()?;
            Ok(Some(Self { path, handle }))
        })
    }

    /// A new folder in `parent`, which only its owner can enter.
    pub fn folder(parent: &Path) -> io::Result<Self> {
        Self::with_random_name(parent, 0o700, |builder| {
            let path = builder.tempdir_in(parent)?.keep();
            match File::open(&path) {
                Ok(handle) => Ok(Some(Self { path, handle })),
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    /// Calls `make` and locks the result. Between those two steps another run can take the new file for a
    /// leftover and remove it, in which case this tries again. `make` returns `None` if it notices that itself.
    fn with_random_name(
        folder: &Path,
        mode: u32,
        make: impl Fn(&tempfile::Builder<'_, '_>) -> io::Result<Option<Self>>,
    ) -> io::Result<Self> {
        for leftover in Leftover::all_in(folder) {
            // It may be another user's.
            let _ = leftover.remove();
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(Permissions::from_mode(mode));
        loop {
            let mut live = live();
            // The temporary name would only confuse the message.
            let made = make(&builder).map_err(|cause| io::Error::from(cause.kind()))?;
            live.extend(made.as_ref().map(|made| made.path.clone()));
            drop(live);
            if let Some(made) = made {
                // Where the file system has no locks, no run can take one to remove this either.
                let _ = made.handle.lock();
                if made.path.exists() {
                    return Ok(made);
                }
            }
        }
    }

    /// Waits until no other run holds the lock called `name` in `folder`, and takes it.
    pub fn lock(folder: &Path, name: &str) -> io::Result<Self> {
        let path = folder.join(format!("{PREFIX}{name}.lock"));
        let no_link = rustix::fs::OFlags::NOFOLLOW.bits().cast_signed();
        loop {
            let handle = File::options().append(true).create(true).custom_flags(no_link).open(&path)?;
            // Where the file system has no locks, runs at the same time simply each do the work.
            let _ = handle.lock();
            // The holder before us may have removed the file that we waited on.
            if handle.metadata()?.nlink() > 0 {
                live().push(path.clone());
                return Ok(Self { path, handle });
            }
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The open file or folder.
    pub fn handle(&self) -> &File {
        &self.handle
    }

    /// Renames it to `target`, where it stays.
    pub(super) fn keep_as(&self, target: &Path) -> io::Result<()> {
        let mut live = live();
        fs::rename(&self.path, target)?;
        live.retain(|path| *path != self.path);
        Ok(())
    }

    /// Removes every temporary of this process, which must then end: a thread that goes on to make,
    /// keep or drop one waits for ever.
    pub fn remove_all_for_exit() {
        let live = live();
        for path in live.iter() {
            let _ = remove(path);
        }
        std::mem::forget(live);
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut live = live();
        if let Some(position) = live.iter().position(|path| *path == self.path) {
            // If this fails, it is a leftover for a later run.
            let _ = remove(&live.swap_remove(position));
        }
    }
}

fn remove(path: &Path) -> io::Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// A [`Temporary`] whose run was killed.
pub struct Leftover {
    path: PathBuf,
    /// Keeps a run that has only just made the file from using it.
    _lock: File,
}

impl Leftover {
    /// Those in `folder`.
    pub fn all_in(folder: &Path) -> impl Iterator<Item = Self> {
        folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
            let is_temporary = entry.file_name().to_string_lossy().starts_with(PREFIX)
                && entry.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir());
            if !is_temporary {
                return None;
            }
            let handle = File::open(entry.path()).ok()?;
            // NFS gives an exclusive lock only on a file that is open for writing.
            handle.try_lock_shared().ok()?;
            Some(Self { path: entry.path(), _lock: handle })
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its size, or for a folder that of its files.
    pub fn bytes(&self) -> u64 {
        let entries = walkdir::WalkDir::new(&self.path).into_iter().flatten();
        entries
            .filter_map(|entry| entry.metadata().ok())
            .filter(|found| found.is_file())
            .map(|found| found.len())
            .sum()
    }

    /// Removes it.
    pub fn remove(&self) -> io::Result<()> {
        remove(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leftovers(folder: &Path) -> Vec<u64> {
        Leftover::all_in(folder).map(|leftover| leftover.bytes()).collect()
    }

    #[test]
    fn a_temporary_is_no_leftover_while_it_lives_and_is_gone_afterwards() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let all = [Temporary::file(folder, 0o600), Temporary::folder(folder), Temporary::lock(folder, "a")];
        assert_eq!(folder.read_dir().unwrap().count(), 3);
        assert_eq!(leftovers(folder), [0; 0]);
        drop(all);
        assert_eq!(folder.read_dir().unwrap().count(), 0);
    }

    #[test]
    fn the_next_temporary_removes_an_unlocked_folder_with_its_files() {
        let folder = tempfile::tempdir().unwrap();
        let killed = folder.path().join(format!("{PREFIX}killed"));
        fs::create_dir(&killed).unwrap();
        fs::write(killed.join("index.db"), "12345").unwrap();
        assert_eq!(leftovers(folder.path()), [5]);
        Temporary::file(folder.path(), 0o600).unwrap();
        assert!(!killed.exists());
    }
}
