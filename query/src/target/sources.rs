//! Source files: picking one by a part of its path, and reading it.

use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use probedex_schema::{File, ImageKind};

use super::reader::Target;
use crate::error::{Error, Result};

/// Whether `suffix` is the last components of the file's path.
pub(crate) fn path_matches(file: &File, suffix: &str) -> bool {
    file.full_path().ends_with(suffix.trim_start_matches("./"))
}

/// The files of any object whose paths end in `suffix`.
pub(crate) fn files_matching(target: &Target<'_>, suffix: &str) -> Result<Vec<File>> {
    let name = Path::new(suffix).file_name().unwrap_or_default().to_string_lossy();
    let mut files = target.index.files_named(&name)?;
    files.retain(|file| path_matches(file, suffix));
    Ok(files)
}

/// The one file with code in this object that `suffix` names.
pub(crate) fn source_file(target: &Target<'_>, suffix: &str) -> Result<File> {
    let mut files = Vec::new();
    for file in files_matching(target, suffix)? {
        if target.index.has_lines(file.id, target.extent())? {
            files.push(file);
        }
    }
    // `fs/inode.c` has to be a way to name that file, though other paths end the same.
    let is_whole_path = |file: &File| suffix.contains('/') && file.path == suffix.trim_start_matches("./");
    if files.iter().any(is_whole_path) {
        files.retain(is_whole_path);
    }
    // A stripped Go program still has its lines.
    let has_lines_without_dwarf = target.kind() == ImageKind::Program && target.object.unit_ids > 0;
    match <[File; 1]>::try_from(files) {
        Ok([file]) => Ok(file),
        Err(_) if !target.object.has_dwarf && !has_lines_without_dwarf => {
            Err(Error::NoLines(target.object.name.clone()))
        }
        Err(none) if none.is_empty() => {
            Err(Error::NoSuchFile { name: suffix.into(), object: target.object.name.clone() })
        }
        Err(files) => {
            let is_enough = |file: &File| files.iter().filter(|other| other.path == file.path).count() == 1;
            let shown = |file: &File| {
                if is_enough(file) { file.path.clone() } else { file.full_path().display().to_string() }
            };
            Err(Error::AmbiguousFile { name: suffix.into(), files: files.iter().map(shown).collect() })
        }
    }
}

/// Where the text of `file` is on this machine. Under a source root, leading folders of its
/// path are dropped one at a time until a file is found.
pub(crate) fn source_path(target: &Target<'_>, file: &File) -> Option<PathBuf> {
    let full = file.full_path();
    let Some(root) = &target.source_root else { return Some(full).filter(|path| path.is_file()) };
    let components: Vec<_> =
        full.components().filter(|part| matches!(part, std::path::Component::Normal(_))).collect();
    (0..components.len())
        .map(|skipped| root.join(components[skipped..].iter().collect::<PathBuf>()))
        .find(|path| path.is_file())
}

/// The lines of `file`, if it can be read. Text that has changed since it was compiled is an error.
pub(crate) fn source_lines(target: &Target<'_>, file: &File) -> Result<Option<Vec<String>>> {
    let Some(path) = source_path(target, file) else { return Ok(None) };
    let Ok(bytes) = std::fs::read(&path) else { return Ok(None) };
    match &file.md5 {
        Some(md5) if Md5::digest(&bytes)[..] != md5[..] => return Err(Error::SourceChanged(path)),
        // A copy of the tree has the time of copying, which says nothing of its text.
        None if is_newer_than_build(target, &path) && is_the_compiled_file(file, &path) => {
            return Err(Error::SourceIsNewer(path));
        }
        _ => {}
    }
    let text = String::from_utf8_lossy(&bytes);
    Ok(Some(text.trim_start_matches('\u{feff}').lines().map(Into::into).collect()))
}

/// Whether `path` leads to the very file that the compiler read, and not to a copy of it.
fn is_the_compiled_file(file: &File, path: &Path) -> bool {
    file.full_path()
        .canonicalize()
        .is_ok_and(|recorded| path.canonicalize().is_ok_and(|path| path == recorded))
}

/// An index holds no times, so that the same input gives the same bytes. But the binary and its index
/// were both written after the compiler had read the source.
fn is_newer_than_build(target: &Target<'_>, source: &Path) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let program = target.index.image().path.as_deref().map(Path::new);
    let products = [target.binary.as_deref().or(program), Some(target.index.path())];
    let built = products.into_iter().flatten().filter_map(modified).min();
    modified(source).zip(built).is_some_and(|(edited, built)| edited > built)
}

/// The source files whose last component is `name`, as far as they can be found on this machine.
pub fn sources_named(target: &Target<'_>, name: &str) -> Result<Vec<PathBuf>> {
    Ok(target.index.files_named(name)?.iter().filter_map(|file| source_path(target, file)).collect())
}
