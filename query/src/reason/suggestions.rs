//! The names that a user may have meant.

use std::fmt::{self, Display};

/// Displays as `; did you mean …?`, or as nothing.
pub(crate) struct Suggestions<'a>(pub(crate) &'a [String]);

impl Display for Suggestions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, "; did you mean {}?", self.0.join(", ")) }
    }
}

/// How many edits lie between two names, if they are close. Case and the underscores at either end
/// count for nothing: the kernel adds those to a name that it wants no one to use directly.
pub(crate) fn distance(wanted: &str, name: &str) -> Option<usize> {
    let most = (wanted.len() / 3).clamp(1, 4);
    let (wanted, name) = (wanted.trim_matches('_'), name.trim_matches('_'));
    if name.len().abs_diff(wanted.len()) > most || name.len() > 256 {
        return None;
    }
    let edits = if name.eq_ignore_ascii_case(wanted) { 0 } else { strsim::osa_distance(wanted, name) };
    Some(edits).filter(|&edits| edits <= most && edits < wanted.len())
}

/// The few names that have the lowest ranks.
pub(crate) fn closest<R: Ord, N: Ord + Into<String>>(mut ranked: Vec<(R, N)>) -> Vec<String> {
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().take(3).map(|(_, name)| name.into()).collect()
}

/// The few of `names` that are closest to `wanted`.
pub(crate) fn similar<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let others = names.into_iter().filter(|&name| name != wanted);
    closest(others.filter_map(|name| Some((distance(wanted, name)?, name))).collect())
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
