//! Source files that GCC's link-time optimisation knows by two paths.
//!
//! With `-flto`, the declarations come from the units that compiled each source, and the lines from units that
//! the link makes. A build that gives `-ffile-prefix-map` only to the first kind renames only their paths. From
//! Debian's python3.11:
//!
//! ```text
//! declarations in  Objects/listobject.c
//! lines in         /build/reproducible-path/python3.11-3.11.2/Objects/listobject.c
//! ```
//!
//! The DWARF does not record the map, so it is inferred: it is the change of prefix that pairs the most files.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::draft::{DraftFile, Key};

/// What two paths have before the components that they end in alike.
fn prefixes(a: &Path, b: &Path) -> (PathBuf, PathBuf) {
    let (mut a, mut b) = (a.components(), b.components());
    while a.clone().next_back().is_some_and(|last| Some(last) == b.clone().next_back()) {
        a.next_back();
        b.next_back();
    }
    (a.as_path().into(), b.as_path().into())
}

/// For the key of each path that a link gives a file, the key of the path that compiling gave it, if that differs.
pub(super) fn compiled_paths(spellings: &[(Key, DraftFile)]) -> HashMap<Key, Key> {
    let whole = |file: &DraftFile| Path::new(file.directory.as_deref().unwrap_or_default()).join(&file.path);
    let mut links = BTreeMap::<&str, BTreeSet<(&str, PathBuf, Key)>>::new();
    for (key, file) in spellings {
        if let Some(folder) = &file.link_folder {
            links.entry(folder).or_default().insert((&file.name, whole(file), *key));
        }
    }
    let mut compiled = HashMap::<&str, BTreeMap<PathBuf, Key>>::default();
    for (key, file) in spellings.iter().filter(|(_, file)| !links.is_empty() && file.link_folder.is_none()) {
        compiled.entry(&file.name).or_default().insert(whole(file), *key);
    }
    let mut found = HashMap::default();
    for (folder, linked) in links {
        let (mut maps, mut unchanged) = (BTreeMap::<_, Vec<(Key, Key)>>::new(), Vec::new());
        for (name, path, key) in &linked {
            let Some(namesakes) = compiled.get(name) else { continue };
            if namesakes.contains_key(path) {
                unchanged.push(path);
                continue;
            }
            for (other, &other_key) in namesakes {
                let (from, to) = prefixes(path, other);
                if Path::new(folder).starts_with(&from) {
                    maps.entry((from, to)).or_default().push((*key, other_key));
                }
            }
        }
        let best = maps.into_iter().max_by_key(|((from, _), pairs)| (pairs.len(), Reverse(from.clone())));
        // In a build that renames nothing, two files can still have one name.
        if let Some(((from, _), pairs)) = best
            && pairs.len() > unchanged.iter().filter(|path| path.starts_with(&from)).count()
        {
            found.extend(pairs);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of `compiled` each of `linked` is taken for, in a link that ran in `/top/build`.
    fn paired<'a>(linked: &[&str], compiled: &[&'a str]) -> Vec<Option<&'a str>> {
        let spelling = |path: &str, link_folder: Option<&str>| {
            let (name, link_folder) = (path.rsplit('/').next().unwrap().into(), link_folder.map(Into::into));
            (Key::of(path), DraftFile { path: path.into(), name, directory: None, md5: None, link_folder })
        };
        let late = linked.iter().map(|path| spelling(path, Some("/top/build")));
        let found =
            compiled_paths(&late.chain(compiled.iter().map(|path| spelling(path, None))).collect::<Vec<_>>());
        let twin = |path: &&str| {
            compiled.iter().copied().find(|other| found.get(&Key::of(path)) == Some(&Key::of(other)))
        };
        linked.iter().map(twin).collect()
    }

    #[test]
    fn the_prefix_that_pairs_the_most_files_is_taken_for_the_map() {
        let linked = ["/top/a/x.c", "/top/build/x.c", "/usr/include/x.h"];
        let compiled = ["x.c", "a/x.c", "build/x.c", "x.h", "/usr/include/x.h"];
        assert_eq!(paired(&linked, &compiled), [Some("a/x.c"), Some("build/x.c"), None]);
        assert_eq!(paired(&["/top/a.c"], &["/usr/src/p-1/a.c"]), [Some("/usr/src/p-1/a.c")]);
    }

    #[test]
    fn namesakes_stay_apart_where_nothing_was_renamed() {
        let linked = ["/top/build/main.c", "/top/build/util.h", "/opt/list.h"];
        assert_eq!(paired(&linked, &["/top/build/main.c", "/top/lib/util.h", "/top/list.h"]), [None; 3]);
    }
}
