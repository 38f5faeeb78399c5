//! Source files: picking one by a part of its path, and reading it.

use std::path::{Path, PathBuf};

use probedex_schema::File;

use crate::Target;
use crate::error::{Error, Result};

/// Whether `suffix` is the last components of the file's path.
pub(crate) fn path_matches(file: &File, suffix: &str) -> bool {
    file.full_path().ends_with(suffix.trim_start_matches("./"))
}

impl Target<'_> {
    /// The one file with code in this object that `suffix` names.
    pub(crate) fn source_file(&self, suffix: &str) -> Result<File> {
        let name = Path::new(suffix).file_name().unwrap_or_default().to_string_lossy();
        let mut files = Vec::new();
        for file in self.index.files_named(&name)? {
            if path_matches(&file, suffix) && self.index.has_lines(file.id, self.extent())? {
                files.push(file);
            }
        }
        // `fs/inode.c` has to be a way to name that file, though other paths end the same.
        let is_whole_path =
            |file: &File| suffix.contains('/') && file.path == suffix.trim_start_matches("./");
        if files.iter().any(is_whole_path) {
            files.retain(is_whole_path);
        }
        match <[File; 1]>::try_from(files) {
            Ok([file]) => Ok(file),
            Err(_) if !self.object.has_dwarf => Err(Error::NoLines(self.object.name.clone())),
            Err(none) if none.is_empty() => {
                Err(Error::NoSuchFile { name: suffix.into(), object: self.object.name.clone() })
            }
            Err(files) => {
                let is_enough =
                    |file: &File| files.iter().filter(|other| other.path == file.path).count() == 1;
                let shown = |file: &File| {
                    if is_enough(file) { file.path.clone() } else { file.full_path().display().to_string() }
                };
                Err(Error::AmbiguousFile {
                    name: suffix.into(),
                    files: files.iter().take(12).map(shown).collect(),
                })
            }
        }
    }

    /// Where the text of `file` is on this machine. Under a source root, leading folders of its
    /// path are dropped one at a time until a file is found.
    pub(crate) fn source_path(&self, file: &File) -> Option<PathBuf> {
        let full = file.full_path();
        let Some(root) = &self.source_root else { return Some(full).filter(|path| path.is_file()) };
        let components: Vec<_> =
            full.components().filter(|part| matches!(part, std::path::Component::Normal(_))).collect();
        (0..components.len())
            .map(|skipped| root.join(components[skipped..].iter().collect::<PathBuf>()))
            .find(|path| path.is_file())
    }

    /// The lines of `file`, if it can be read.
    pub(crate) fn source_lines(&self, file: &File) -> Option<Vec<String>> {
        let bytes = std::fs::read(self.source_path(file)?).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(Into::into).collect())
    }
}
