//! The names that a function may have been renamed to.
//!
//! A rename mostly keeps the words of a name, and adds, drops or replaces one: `kfree_skb` became
//! `kfree_skb_reason`. Each name is therefore reduced to the sum of its words' hashes, and to that sum less
//! each word. Two names are alike if they share a sum, so one pass over a kernel's names serves any number
//! of lost ones.

use std::cmp::Reverse;

use foldhash::HashMap;
use smallvec::SmallVec;

/// How many names are kept for each lost one.
const KEPT: usize = 12;

/// How a name differs from a lost one, the likeliest rename first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    /// Only in its underscores, the order of its words, or a rename that swept the whole kernel.
    SameWords,
    WordAdded,
    WordDropped,
    WordReplaced,
}

/// Two changes renamed hundreds of kernel functions each. Allocation profiling gave the allocators the
/// suffix `_noprof` in Linux 6.10, and since 5.16 the functions on pages have become functions on folios.
fn before_sweeping_renames(word: &[u8]) -> &[u8] {
    match word {
        b"noprof" => b"",
        b"folio" => b"page",
        b"folios" => b"pages",
        other => other,
    }
}

fn word_hashes(name: &str) -> SmallVec<[u64; 12]> {
    let mut hashes = SmallVec::new();
    for word in name.as_bytes().split(|&byte| byte == b'_').map(before_sweeping_renames) {
        // `readpage` became `read_folio`.
        let parts = word.strip_suffix(b"page").map_or([word, b""], |verb| [verb, b"page"]);
        hashes.extend(parts.into_iter().filter(|part| !part.is_empty()).map(xxhash_rust::xxh3::xxh3_64));
    }
    hashes
}

fn sum(hashes: &[u64]) -> u64 {
    hashes.iter().fold(0, |sum, &hash| sum.wrapping_add(hash))
}

/// The lower the better: the likeness, then how much of the start is the same, then the change in length.
type Rank = (Likeness, Reverse<usize>, usize);

struct Lost<'a> {
    name: &'a str,
    sum: u64,
    /// In order.
    best: Vec<(Rank, String)>,
}

impl Lost<'_> {
    fn consider(&mut self, name: &str, likeness: Likeness) {
        let same_start = self.name.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
        let rank = (likeness, Reverse(same_start), name.len().abs_diff(self.name.len()));
        if let Err(place) =
            self.best.binary_search_by(|(other, known)| (other, known.as_str()).cmp(&(&rank, name)))
            && place < KEPT
            && name != self.name
        {
            self.best.insert(place, (rank, name.into()));
            self.best.truncate(KEPT);
        }
    }
}

/// A search for the new names of some lost ones.
pub(crate) struct Renames<'a> {
    lost: Vec<Lost<'a>>,
    /// The positions in `lost` of the names that have each sum, with all their words or without one.
    by_sum: HashMap<u64, SmallVec<[usize; 2]>>,
}

impl<'a> Renames<'a> {
    pub(crate) fn of(names: &[&'a str]) -> Self {
        let mut search = Self { lost: Vec::new(), by_sum: HashMap::default() };
        for (position, &name) in names.iter().enumerate() {
            let words = word_hashes(name);
            let whole = sum(&words);
            // One word in common says nothing: `vfs_reed` is as like `vfs_open` as it is like `vfs_read`.
            let shorter = words.iter().filter(|_| words.len() > 2).map(|&word| whole.wrapping_sub(word));
            for key in shorter.chain([whole]).filter(|_| !words.is_empty()) {
                search.by_sum.entry(key).or_default().push(position);
            }
            search.lost.push(Lost { name, sum: whole, best: Vec::new() });
        }
        search
    }

    /// Compares `name`, which exists, with all the lost ones.
    pub(crate) fn consider(&mut self, name: &str) {
        let words = word_hashes(name);
        let whole = sum(&words);
        for key in words.iter().map(|&word| whole.wrapping_sub(word)).chain([whole]) {
            for &position in self.by_sum.get(&key).into_iter().flatten() {
                let lost = &mut self.lost[position];
                let likeness = if lost.sum == whole {
                    Likeness::SameWords
                } else if lost.sum == key {
                    Likeness::WordAdded
                } else if whole == key {
                    Likeness::WordDropped
                } else {
                    Likeness::WordReplaced
                };
                lost.consider(name, likeness);
            }
        }
    }

    /// For each lost name, the names that are like it, the likeliest first.
    pub(crate) fn finish(self) -> Vec<Vec<(Likeness, String)>> {
        let of_one =
            |lost: Lost<'_>| lost.best.into_iter().map(|((likeness, ..), name)| (likeness, name)).collect();
        self.lost.into_iter().map(of_one).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Likeness::*;
    use super::*;

    fn found(lost: &str, names: &[&str]) -> Vec<(Likeness, String)> {
        let mut search = Renames::of(&["another_lost_name", lost]);
        names.iter().for_each(|name| search.consider(name));
        search.finish().remove(1)
    }

    #[test]
    fn names_are_alike_if_they_differ_in_one_word_at_most() {
        for (lost, name, likeness) in [
            ("blk_account_io_done", "__blk_account_io_done", Some(SameWords)),
            ("mark_page_accessed", "folio_mark_accessed", Some(SameWords)),
            ("ext4_readpage", "ext4_read_folio", Some(SameWords)),
            ("vmalloc", "vmalloc_noprof", Some(SameWords)),
            ("blk_start_request", "blk_mq_start_request", Some(WordAdded)),
            ("ext4_file_read_iter", "ext4_file_read", Some(WordDropped)),
            ("nfs_file_read", "nfs_file_fetch", Some(WordReplaced)),
            ("vfs_reed", "vfs_open", None),
            ("vfs_reed", "vfs", None),
            ("nfs_file_read", "nfs_dir_fetch", None),
            ("same_name", "same_name", None),
            ("__", "read", None),
        ] {
            assert_eq!(
                found(lost, &[name]),
                Vec::from_iter(likeness.map(|how| (how, name.into()))),
                "{lost}"
            );
        }
    }

    #[test]
    fn among_equals_the_name_that_starts_alike_comes_first() {
        let names = found("__get_free", &["get_free_noprof", "__get_free_slow", "__get_free_noprof"]);
        let names: Vec<String> = names.into_iter().map(|(_, name)| name).collect();
        assert_eq!(names, ["__get_free_noprof", "get_free_noprof", "__get_free_slow"]);
    }
}
