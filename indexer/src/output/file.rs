//! Output files, which appear whole or not at all.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::temporary::Temporary;
use crate::error::{Error, Result};

/// Linux follows at most this many symbolic links in one path.
const MOST_LINKS: usize = 40;

/// `path`, and then each path that it leads to as a symbolic link. The last need not exist.
pub fn link_chain(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS + 1)
}

/// A temporary file beside its target, which it replaces in one step.
pub struct Replacement {
    file: Temporary,
    target: PathBuf,
    replaced: Option<Metadata>,
}

impl Replacement {
    /// Starts to replace, or to create, `target`. If that is a symbolic link, the link stays and the
    /// file that it names is written. A read-only file is refused.
    pub fn create(target: &Path) -> io::Result<Self> {
        // This also fails for a link that the kernel will not follow: a loop, or a stranger's in /tmp.
        let replaced = match target.metadata() {
            Ok(found) => Some(found),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if let Some(found) = &replaced {
            check_writable(target, found)?;
        }
        let target = link_chain(target).last().unwrap_or_else(|| target.into());
        let folder =
            target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // The file that is replaced may be private, so the new one is private until it gets that file's mode.
        let file = Temporary::file(folder, if replaced.is_some() { 0o600 } else { 0o666 })?;
        Ok(Self { file, target, replaced })
    }

    /// The file to fill.
    pub fn file(&self) -> &File {
        self.file.handle()
    }

    /// Moves the file into place, with the owner, group and mode of the one that it replaces.
    pub fn publish(self) -> io::Result<File> {
        if let Some(old) = &self.replaced {
            // Only root can give a file away, others can set only a group of their own, and some file
            // systems have no owners or modes at all.
            let _ = fchown(self.file(), Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(self.file(), None, Some(old.gid())));
            let _ = self.file().set_permissions(old.permissions());
        }
        self.file().sync_data()?;
        self.file.keep_as(&self.target)?;
        self.file().try_clone()
    }
}

/// A rename asks only for the right to write the folder, so the file's own protection is checked
/// here. Root could write any file, but a mode that lets nobody write still means "keep this".
fn check_writable(path: &Path, found: &Metadata) -> io::Result<()> {
    if found.permissions().readonly() {
        let advice = "it is read-only, so it stays; name another output, or make it writable";
        return Err(io::Error::new(ErrorKind::PermissionDenied, advice));
    }
    Ok(rustix::fs::access(path, Access::WRITE_OK)?)
}

/// The index file while it is being written.
pub(crate) struct Pending(Replacement);

/// Only an index or an empty file may be replaced by an index. No input is either, so a mistyped `-o` cannot
/// destroy one.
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
