//! The names that a user may have meant.

use std::fmt::{self, Display};

/// Displays as `; did you mean …?`, or as nothing.
pub(crate) struct Suggestions<'a>(pub(crate) &'a [String]);

impl Display for Suggestions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, "; did you mean {}?", self.0.join(", ")) }
    }
}

/// The few of `names` that are closest to `wanted`.
pub(crate) fn similar<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let most = (wanted.len() / 3).clamp(1, 4);
    let candidates =
        names.into_iter().filter(|name| name.len().abs_diff(wanted.len()) <= most && name.len() <= 256);
    let mut close: Vec<_> = candidates.map(|name| (strsim::osa_distance(wanted, name), name)).collect();
    close.retain(|&(distance, name)| {
        (1..=most).contains(&distance) && distance < wanted.len()
            || distance > 0 && name.eq_ignore_ascii_case(wanted)
    });
    close.sort_unstable();
    close.dedup();
    close.into_iter().take(3).map(|(_, name)| name.into()).collect()
}
