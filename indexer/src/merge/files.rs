//! Numbering source files.

use foldhash::HashMap;
use probedex_schema::{File, FileId};

use super::remapped::compiled_paths;
use crate::draft::{DraftFile, Key};

pub(crate) struct Files {
    /// In the order of their ids, which is that of their paths.
    pub(crate) list: Vec<File>,
    pub(super) ids: HashMap<Key, FileId>,
}

impl Files {
    pub(crate) fn id(&self, key: Option<Key>) -> Option<FileId> {
        self.ids.get(&key?).copied()
    }
}

/// Each of the `spellings` comes with the key of its whole path.
///
/// Units that were compiled in different folders spell one file differently: as `lib/a.h` in `/src`, and as
/// `a.h` in `/src/lib`. The spelling whose folder sorts first is kept, with a checksum if any has one.
pub(super) fn number(mut spellings: Vec<(Key, DraftFile)>) -> Files {
    let remapped = compiled_paths(&spellings);
    spellings.retain(|(key, _)| !remapped.contains_key(key));
    spellings.sort_unstable_by(|(a_key, a), (b_key, b)| {
        (a_key, &a.directory).cmp(&(b_key, &b.directory)).then(a.md5.cmp(&b.md5).reverse())
    });
    spellings.dedup_by_key(|&mut (key, _)| key);
    spellings.sort_unstable_by(|(a_key, a), (b_key, b)| (&a.path, a_key).cmp(&(&b.path, b_key)));
    let numbered = |(id, (key, DraftFile { path, name, directory, md5, .. }))| {
        ((key, id), File { id, path, name, directory, md5: md5.map(Vec::from) })
    };
    let (mut ids, list): (HashMap<_, _>, _) = (0..).map(FileId).zip(spellings).map(numbered).unzip();
    for (linked, compiled) in remapped {
        ids.insert(linked, ids[&compiled]);
    }
    Files { list, ids }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelling(directory: &str, path: &str, md5: Option<[u8; 16]>) -> (Key, DraftFile) {
        let file = DraftFile {
            path: path.into(),
            name: String::new(),
            directory: Some(directory.into()),
            md5,
            link_folder: None,
        };
        (Key::of(format!("{directory}/{path}")), file)
    }

    #[test]
    fn one_spelling_of_each_file_is_kept_whichever_came_first() {
        for turn in 0..4 {
            let mut spellings = vec![
                spelling("/src/lib", "z.h", None),
                spelling("/src", "lib/z.h", None),
                spelling("/src", "lib/z.h", Some([7; 16])),
                spelling("/src", "a.c", None),
            ];
            spellings.rotate_left(turn);
            let files = number(spellings);
            let kept: Vec<_> =
                files.list.iter().map(|file| (file.id.0, &*file.path, file.md5.is_some())).collect();
            assert_eq!(kept, [(0, "a.c", false), (1, "lib/z.h", true)]);
            assert_eq!(files.id(Some(Key::of("/src/lib/z.h"))), Some(FileId(1)));
        }
    }
}
