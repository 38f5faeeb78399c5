//! The names that a user may have meant.

use std::fmt::{self, Display};

/// Displays as `; did you mean …?`, or as nothing.
pub(crate) struct Suggestions<'a>(pub(crate) &'a [String]);

impl Display for Suggestions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, "; did you mean {}?", self.0.join(", ")) }
    }
}

/// A name that does not exist, ready to be compared with many that do. Case and the underscores at either
/// end count for nothing: the kernel adds those to a name that it wants no one to use directly.
pub(crate) struct Misspelt<'a> {
    name: &'a str,
    /// The most edits that leave a name close.
    most: usize,
    /// How often it has each letter.
    letters: [u8; 32],
}

/// The ASCII characters of `name` as numbers below 32, which are the same for both cases of a letter.
fn letters(name: &str) -> impl Iterator<Item = usize> {
    name.bytes().filter(u8::is_ascii).map(|byte| usize::from(byte % 32))
}

impl<'a> Misspelt<'a> {
    pub(crate) fn new(name: &'a str) -> Self {
        let mut counts = [0u8; 32];
        letters(name).for_each(|letter| counts[letter] = counts[letter].saturating_add(1));
        Self { name: name.trim_matches('_'), most: (name.len() / 3).clamp(1, 4), letters: counts }
    }

    /// How many edits lead to `other`, if it is close.
    pub(crate) fn distance(&self, other: &str) -> Option<usize> {
        let other = other.trim_matches('_');
        if other.len().abs_diff(self.name.len()) > self.most || other.len() > 255 {
            return None;
        }
        // Each letter that the name has too few of takes an edit. That rules out nearly all others cheaply.
        let mut unused = self.letters;
        let mut lacking = letters(other).filter(|&letter| {
            let count = unused[letter];
            unused[letter] = count.saturating_sub(1);
            count == 0
        });
        if lacking.nth(self.most).is_some() {
            return None;
        }
        let edits =
            if other.eq_ignore_ascii_case(self.name) { 0 } else { strsim::osa_distance(self.name, other) };
        Some(edits).filter(|&edits| edits <= self.most && edits < self.name.len())
    }
}

/// The few names that have the lowest ranks.
pub(crate) fn closest<R: Ord, N: Ord + Into<String>>(mut ranked: Vec<(R, N)>) -> Vec<String> {
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().take(3).map(|(_, name)| name.into()).collect()
}

/// The few of `names` that are closest to `wanted`.
pub(crate) fn similar<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let misspelt = Misspelt::new(wanted);
    let others = names.into_iter().filter(|&name| name != wanted);
    closest(others.filter_map(|name| Some((misspelt.distance(name)?, name))).collect())
}

#[cfg(test)]
mod tests {
    use super::similar;

    #[test]
    fn underscores_and_case_are_closer_than_any_edit() {
        assert_eq!(similar("state", ["stats", "flags", "__state", "state"]), ["__state", "stats"]);
        assert_eq!(similar("hz", ["HZ", "id"]), ["HZ"]);
    }

    #[test]
    fn a_name_of_one_letter_is_close_to_no_other_letter() {
        assert_eq!(similar("n", ["m", "_", "_n"]), ["_n"]);
    }
}
