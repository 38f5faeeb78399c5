//! Choosing the one place in the source that each type is said to be defined at.

use foldhash::HashMap;

use crate::draft::{DraftFile, Key, TypeSources};

/// The file and the line of each type, by its key. The files that they name are added to `files`.
///
/// Equal types merge, even if different files define them. The first unit that has one decides, and only the
/// files of the winners are kept, since which others a thread has noted differs from run to run.
pub(super) fn choose(pools: Vec<TypeSources>, files: &mut Vec<(Key, DraftFile)>) -> HashMap<Key, (Key, u32)> {
    let (mut firsts, mut spellings) = (HashMap::default(), HashMap::default());
    for pool in pools {
        spellings.extend(pool.files);
        for (key, source) in pool.of_type {
            let first = firsts.entry(key).or_insert(source);
            *first = source.min(*first);
        }
    }
    let mut whole_paths = HashMap::default();
    let mut place = |spelling: Key| {
        if let Some((whole, file)) = spellings.remove(&spelling) {
            whole_paths.insert(spelling, whole);
            files.push((whole, file));
        }
        whole_paths.get(&spelling).copied()
    };
    firsts.into_iter().filter_map(|(key, source)| Some((key, (place(source.file?)?, source.line)))).collect()
}
