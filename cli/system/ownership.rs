//! Keeping a user's cache theirs when root writes to it, as it does under `sudo -E` or `su -m`.

use std::fs::DirBuilder;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::path::Path;

/// Gives `path`, which this run has just made, to the owner of the folder that it is in.
pub fn inherit(path: &Path) {
    if let Some(Ok(folder)) = path.parent().map(Path::metadata)
        && path.symlink_metadata().is_ok_and(|made| made.uid() != folder.uid())
    {
        // Only root may do this. Anyone else is a guest in the folder, and keeps the file.
        let _ = lchown(path, Some(folder.uid()), Some(folder.gid()));
    }
}

/// Makes `folder` and those above it that are missing, each private and with its parent's owner.
pub fn create_private_folders(folder: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|folder| !folder.is_dir()).collect();
    for folder in missing.into_iter().rev() {
        match DirBuilder::new().mode(0o700).create(folder) {
            Ok(()) => inherit(folder),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
