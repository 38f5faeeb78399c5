//! The signs in the name of a Go function, which would otherwise be those of a glob or a place.

use super::words::Character;

/// Marks as escaped the signs that belong to a Go name at the start of `place`:
///
/// - the `*` of a receiver, as in `main.(*Till).Add`;
/// - type arguments, as in `main.Max[*int]`, unless they look like a class such as `[a-z]` or `[12]`;
/// - the `%` of an escaped dot, as in `gopkg.in/yaml%2ev3.Marshal`.
pub(super) fn protect(place: &mut [Character]) {
    let (mut has_package, mut position) = (false, 0);
    while let Some(&character) = place.get(position) {
        let at = |offset: isize| place.get(position.checked_add_signed(offset)?).map(|other| other.value);
        let length = match character.value {
            _ if character.escaped => 0,
            ';' | '@' | ':' if !character.quoted => break,
            '*' => {
                usize::from(matches!([at(-2), at(-1)], [Some('.') | None, Some('(')]) && at(1) != Some(')'))
            }
            '%' => usize::from([at(1), at(2)] == [Some('2'), Some('e')]),
            '[' if has_package && at(-1).is_some_and(|last| last.is_alphanumeric() || last == '_') => {
                type_arguments(&place[position..])
            }
            _ => 0,
        };
        has_package |= character.value == '.';
        place[position..position + length].iter_mut().for_each(|sign| sign.escaped = true);
        if length == 3 {
            // `[*]` is any type argument.
            place[position + 1].escaped = place[position + 1].value != '*';
        }
        position += length.max(1);
    }
}

/// How many of `characters`, which start with a `[`, are a list of type arguments.
fn type_arguments(characters: &[Character]) -> usize {
    let at = |position: usize| characters.get(position).map(|character| character.value);
    if matches!(at(1), Some('0'..='9' | '!' | '^')) || at(2) == Some('-') {
        return 0;
    }
    let mut depth = 0;
    let closes = |character: &Character| {
        depth += i32::from(character.value == '[') - i32::from(character.value == ']');
        depth == 0
    };
    characters.iter().position(closes).map_or(0, |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::super::words::characters;
    use super::*;

    #[test]
    fn only_the_signs_of_a_go_name_are_escaped() {
        for (place, escaped) in [
            ("main.(*Till).*", "*"),
            ("main.(*).Add", ""),
            ("main.(*S[[]int]).Push", "*[[]int]"),
            ("main.Max[*]", "[]"),
            ("main.f.func[12]", ""),
            ("main.f[a-c]*", ""),
            ("vfs_[rw]*", ""),
            ("a/yaml%2ev3.F%return", "%"),
            ("f;*p.q[ij]*", ""),
        ] {
            let mut list = characters(place).unwrap();
            protect(&mut list);
            assert_eq!(
                list.iter().filter(|c| c.escaped).map(|c| c.value).collect::<String>(),
                escaped,
                "{place}"
            );
        }
    }
}
