//! The source files that a unit names by number.

use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashMapExt};

use super::Result;
use super::reader::unit::Unit;
use crate::draft::{DraftFile, Key, UnitNumber};
use crate::input::text;

/// The files that one walk has looked up.
pub(super) struct Files(HashMap<(UnitNumber, u64), Option<Key>>);

impl Default for Files {
    fn default() -> Self {
        Self(HashMap::with_capacity(64))
    }
}

impl Files {
    /// The key of file `number` of `unit`, which the pool then has.
    pub(super) fn key(
        &mut self,
        unit: &Unit<'_>,
        number: u64,
        pool: &mut HashMap<Key, (Key, DraftFile)>,
    ) -> Result<Option<Key>> {
        if let Some(&known) = self.0.get(&(unit.number, number)) {
            return Ok(known);
        }
        let key = look_up(unit, number, pool)?.map(|file| file.whole);
        Ok(*self.0.entry((unit.number, number)).or_insert(key))
    }
}

/// The two keys of a file in a pool.
pub(super) struct FileKeys {
    /// That of the way in which a unit spells it.
    pub(super) spelling: Key,
    whole: Key,
}

/// Makes sure that `pool` has file `number` of `unit`.
pub(super) fn look_up(
    unit: &Unit<'_>,
    number: u64,
    pool: &mut HashMap<Key, (Key, DraftFile)>,
) -> Result<Option<FileKeys>> {
    let Some(header) = unit.raw.line_program.as_ref().map(|program| program.header()) else {
        return Ok(None);
    };
    let Some(entry) = header.file(number).filter(|_| number > 0 || header.version() >= 5) else {
        return Ok(None);
    };
    let string = |value| unit.line_file.dwarf.attr_line_string(value).map(|string| string.slice());
    let name = string(entry.path_name())?;
    // Folder 0 is the one that the compiler ran in.
    let folder = entry.directory(header).filter(|_| entry.directory_index() != 0).map(string).transpose()?;
    let base = unit
        .raw
        .comp_dir
        .or(header.directory(0).and_then(|base| unit.line_file.dwarf.attr_line_string(base).ok()));
    let parts = [base.map_or(&[][..], |base| base.slice()), folder.unwrap_or_default(), name];
    // An assembler writes zeros for a file whose checksum it was not told.
    let md5 = Some(*entry.md5()).filter(|md5| *md5 != [0; 16]);
    let is_from_link = unit.raw.name.is_some_and(|name| name.slice() == b"<artificial>");
    let spelling = Key::of((parts, md5, is_from_link));
    Ok(Some(FileKeys {
        spelling,
        whole: pool.entry(spelling).or_insert_with(|| describe(parts.map(text), md5, is_from_link)).0,
    }))
}

fn describe(
    [base, folder, name]: [String; 3],
    md5: Option<[u8; 16]>,
    is_from_link: bool,
) -> (Key, DraftFile) {
    let base = tidy(Path::new(&base));
    let whole = tidy(&base.join(folder).join(name));
    let inside = whole.strip_prefix(&base).ok().filter(|_| !base.as_os_str().is_empty());
    let string = |path: &Path| path.to_string_lossy().into_owned();
    let file = DraftFile {
        path: string(inside.unwrap_or(&whole)),
        name: string(whole.file_name().unwrap_or_default().as_ref()),
        directory: inside.map(|_| string(&base)),
        md5,
        link_folder: is_from_link.then(|| string(&base)),
    };
    (Key::of(&whole), file)
}

/// Removes `.` and `..` without asking the file system, which may be another machine's.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    tidy
}
