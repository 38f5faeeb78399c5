//! The signs in a path, which would otherwise be those of a place.

use super::words::Character;

/// Marks as escaped the signs of `place` that can only belong to a path:
///
/// - a `+` that a `/` or a `.` follows, as in `c++/12/vector`, since no offset has those;
/// - the `@` before the version of a Go module, as in `golang.org/x/net@v0.7.0/idna/idna.go`.
pub(super) fn protect(place: &mut [Character]) {
    let pattern = place.iter().position(|character| character.is(';')).unwrap_or(place.len());
    // Going backwards, these tell what follows in the same part of the place.
    let (mut has_slash, mut has_dot) = (false, false);
    let first_slash = place.iter().position(|character| character.value == '/').unwrap_or(pattern);
    for position in (0..pattern).rev() {
        let is_in_path = match place[position].value {
            '+' => has_slash || has_dot,
            '@' => has_slash && first_slash < position && is_version(&place[position + 1..]),
            _ => false,
        };
        let character = &mut place[position];
        character.escaped |= is_in_path;
        let ends_part = ['@', ':', '%'].into_iter().any(|sign| character.is(sign));
        has_slash = character.value == '/' || has_slash && !ends_part;
        has_dot = character.value == '.' || has_dot && !ends_part;
    }
}

/// Whether `characters` start like `v1.`.
fn is_version(characters: &[Character]) -> bool {
    let mut values = characters.iter().map(|character| character.value);
    values.next() == Some('v')
        && values.next().is_some_and(|first| first.is_ascii_digit())
        && values.find(|value| !value.is_ascii_digit()) == Some('.')
}

#[cfg(test)]
mod tests {
    use super::super::words::characters;
    use super::*;

    #[test]
    fn only_the_signs_of_a_path_are_escaped() {
        for (place, escaped) in [
            ("/usr/include/c++/12/vector:30+5", "++"),
            ("a+b.c:3", "+"),
            ("push_back@c++/12/vector+8", "++"),
            ("vfs_read+8@fs/read_write.c", ""),
            ("grow.isra.0+8", ""),
            ("x/net@v0.7.0+incompatible/idna.go:12", "@+"),
            ("idna.New@x/net@v10.7.0/idna.go", "@"),
            ("golang.org/x/net/idna.New@v2/idna.go", ""),
            ("start@v1.0/main.c", ""),
            ("a.c;*a+b.c*", ""),
        ] {
            let mut list = characters(place).unwrap();
            protect(&mut list);
            let found: String = list.iter().filter(|c| c.escaped).map(|c| c.value).collect();
            assert_eq!(found, escaped, "{place}");
        }
    }
}
