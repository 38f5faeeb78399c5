//! A type's spelling without its qualifiers.

const QUALIFIERS: [&str; 4] = ["const", "volatile", "restrict", "_Atomic"];

/// `const struct sock *const` becomes `struct sock *`. It is `None` if `spelling` has no qualifier. A template's
/// arguments stay as they are, since they are a part of its name.
pub(super) fn without_qualifiers(spelling: &str) -> Option<String> {
    if !QUALIFIERS.iter().any(|qualifier| spelling.contains(qualifier)) {
        return None;
    }
    let is_in_word = |character: char| character.is_alphanumeric() || "_$:".contains(character);
    let (mut kept, mut rest, mut depth) = (String::new(), spelling, 0u32);
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|character| !is_in_word(character)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(length.max(first.len_utf8()));
        rest = after;
        match token {
            "<" => depth += 1,
            ">" => depth = depth.saturating_sub(1),
            _ if depth == 0 && QUALIFIERS.contains(&token) => {
                rest = rest.trim_start();
                continue;
            }
            _ => {}
        }
        kept.push_str(token);
    }
    (kept != spelling).then_some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qualifiers_go_at_every_level_but_not_from_names() {
        let cases = [
            ("const struct sock *", Some("struct sock *")),
            ("struct sock *const", Some("struct sock *")),
            ("const volatile char *const *restrict", Some("char **")),
            ("const char *const[4]", Some("char *[4]")),
            ("int (*const)(const void *, int)", Some("int (*)(void *, int)")),
            ("const struct pair<const int, char> &", Some("struct pair<const int, char> &")),
            ("struct constant *", None),
            ("struct list::const_iterator", None),
        ];
        for (spelling, expected) in cases {
            assert_eq!(without_qualifiers(spelling).as_deref(), expected, "{spelling}");
        }
    }
}
