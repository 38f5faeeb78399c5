//! Showing the start of a long list in a message.

use std::fmt::Display;

/// The first `most` of `items` between commas, and a count of the others, so that the list never passes for whole.
pub fn shortlist(items: &[impl Display], most: usize) -> String {
    let (shown, rest) = items.split_at(items.len().min(most));
    let shown = shown.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if rest.is_empty() { shown } else { format!("{shown} and {} more", rest.len()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_off_is_counted() {
        assert_eq!(shortlist(&[7, 9], 2), "7, 9");
        assert_eq!(shortlist(&[7, 9, 12, 13], 2), "7, 9 and 2 more");
    }
}
