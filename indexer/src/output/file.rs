//! The output file, which appears whole or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

const TEMPORARY_PREFIX: &str = ".probedex-partial-";

/// A temporary file beside its target. It is locked for as long as its run lives, so a later run
/// can tell it from one that a killed run left behind.
pub(crate) struct Pending {
    file: NamedTempFile,
    target: PathBuf,
}

/// No input is an index or empty, so this also keeps every input from being replaced.
fn check_replaceable(target: &Path) -> Result<()> {
    match target.metadata() {
        Ok(found) if !(found.is_file() && (found.len() == 0 || probedex_schema::is_index(target))) => {
            Err(Error::WouldReplace { path: target.into() })
        }
        _ => Ok(()),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn remove_abandoned(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()?.flatten() {
        let is_ours =
            entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX) && entry.file_type()?.is_file();
        if is_ours
            && let Ok(file) = File::open(entry.path())
            && file.try_lock().is_ok()
        {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

impl Pending {
    pub(crate) fn create(target: &Path) -> Result<Self> {
        check_replaceable(target)?;
        // A link keeps pointing to the index.
        let target = target.canonicalize().unwrap_or_else(|_| target.into());
        // Another user's leftovers are not ours to fail over.
        let _ = remove_abandoned(folder_of(&target));
        loop {
            let mut builder = tempfile::Builder::new();
            let created = builder
                .prefix(TEMPORARY_PREFIX)
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(folder_of(&target));
            let file = created.map_err(|cause| Error::Output {
                path: target.clone(),
                cause: io::Error::from(cause.kind()).into(),
            })?;
            // Where the file system has no locks, no run can take one to remove this file either.
            let _ = file.as_file().lock();
            // Until it was locked, another run could take it for abandoned.
            if file.path().exists() {
                return Ok(Self { file, target });
            }
        }
    }

    pub(super) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(super) fn target(&self) -> &Path {
        &self.target
    }

    /// Moves the file into place, and returns its size.
    pub(crate) fn publish(self) -> Result<u64> {
        let Self { file, target } = self;
        let failure = |cause: io::Error| Error::Output { path: target.clone(), cause: cause.into() };
        file.as_file().sync_data().map_err(failure)?;
        check_replaceable(&target)?;
        let file = file.persist(&target).map_err(|error| failure(error.error))?;
        file.metadata().map(|metadata| metadata.len()).map_err(failure)
    }
}
