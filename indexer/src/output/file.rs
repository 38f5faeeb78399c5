//! Output files, which appear whole or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

const TEMPORARY_PREFIX: &str = ".probedex-partial-";

/// A temporary file beside its target, which it replaces in one step. It is locked for as long as
/// its run lives, so a later run can tell it from one that a killed run left behind.
pub struct Replacement {
    file: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// Starts to replace, or to create, `target`.
    pub fn create(target: &Path) -> io::Result<Self> {
        // A link keeps pointing to the file.
        let target = target.canonicalize().unwrap_or_else(|_| target.into());
        let folder =
            target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Self::remove_abandoned(folder);
        let mut builder = tempfile::Builder::new();
        builder.prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(0o666));
        loop {
            // The temporary name would only confuse the message.
            let file = builder.tempfile_in(folder).map_err(|cause| io::Error::from(cause.kind()))?;
            // Where the file system has no locks, no run can take one to remove this file either.
            let _ = file.as_file().lock();
            // Until it was locked, another run could take it for abandoned.
            if file.path().exists() {
                return Ok(Self { file, target });
            }
        }
    }

    /// Removes what killed runs left in `folder`, as far as it may.
    pub fn remove_abandoned(folder: &Path) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX)
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && let Ok(file) = File::open(entry.path())
                && file.try_lock().is_ok()
            {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// The file to fill.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Moves the file into place, with the permissions of the one that it replaces.
    pub fn publish(self) -> io::Result<File> {
        if let Ok(old) = self.target.metadata() {
            // Some file systems have no permissions.
            let _ = self.file().set_permissions(old.permissions());
        }
        self.file().sync_data()?;
        Ok(self.file.persist(self.target)?)
    }
}

/// The index while it is written.
pub(crate) struct Pending(Replacement);

/// No input is an index or empty, so this also keeps every input from being replaced.
fn check_replaceable(target: &Path) -> Result<()> {
    match target.metadata() {
        Ok(found) if !(found.is_file() && (found.len() == 0 || probedex_schema::is_index(target))) => {
            Err(Error::WouldReplace { path: target.into() })
        }
        _ => Ok(()),
    }
}

impl Pending {
    pub(crate) fn create(target: &Path) -> Result<Self> {
        check_replaceable(target)?;
        let failure = |cause: io::Error| Error::Output { path: target.into(), cause: cause.into() };
        Replacement::create(target).map(Self).map_err(failure)
    }

    pub(super) fn path(&self) -> &Path {
        self.0.file.path()
    }

    pub(super) fn target(&self) -> &Path {
        &self.0.target
    }

    /// Moves the file into place, and returns its size.
    pub(crate) fn publish(self) -> Result<u64> {
        let path = self.target().to_owned();
        check_replaceable(&path)?;
        let size = self.0.publish().and_then(|file| file.metadata()).map(|metadata| metadata.len());
        size.map_err(|cause| Error::Output { path, cause: cause.into() })
    }
}
