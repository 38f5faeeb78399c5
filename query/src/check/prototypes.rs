//! The types of values and of functions, in a form that can be compared between builds.

use compact_str::CompactString;
use probedex_schema::{Declaration, TypeId};

use crate::error::Result;
use crate::target::Target;

/// The type of a value.
#[derive(Clone, Debug)]
pub(super) struct ValueType {
    pub(super) spelling: String,
    /// The type under its typedefs, and its bytes. Either can change while the name stays.
    bare: String,
    size: Option<u64>,
}

/// The words of a C type that decide what it is, in a fixed order. GCC writes `long unsigned int` where clang
/// writes `unsigned long`, and a `const` that comes or goes changes no value.
fn essential_words(spelling: &str) -> Vec<&str> {
    let pieces = spelling.split_whitespace().flat_map(|word| word.split_inclusive('*'));
    let mut words: Vec<&str> =
        pieces.flat_map(|piece| piece.strip_suffix('*').map_or([piece, ""], |word| [word, "*"])).collect();
    let has_length = words.iter().any(|word| ["long", "short"].contains(word));
    words.retain(|&word| {
        !(["", "const", "volatile", "restrict"].contains(&word) || has_length && word == "int")
    });
    words.sort_unstable();
    words
}

fn are_one_type(one: &str, other: &str) -> bool {
    one == other || essential_words(one) == essential_words(other)
}

impl ValueType {
    pub(super) fn of(target: &Target<'_>, id: Option<TypeId>) -> Result<Self> {
        let bare = target.stripped_type(id)?;
        let (bare, size) = bare.map_or((String::new(), None), |bare| (bare.spelling.clone(), bare.size));
        Ok(Self { spelling: target.type_name(id)?, bare, size })
    }

    /// This type and `later` in words that show the difference, if there is one.
    pub(super) fn change_to(&self, later: &Self) -> Option<(String, String)> {
        let describe: fn(&Self) -> String = if !are_one_type(&self.spelling, &later.spelling) {
            |own| own.spelling.clone()
        } else if !are_one_type(&self.bare, &later.bare) {
            |own| format!("{} ({})", own.spelling, own.bare)
        } else if self.size.zip(later.size).is_some_and(|(was, now)| was != now) {
            |own| format!("{} of {} bytes", own.spelling, own.size.unwrap_or_default())
        } else {
            return None;
        };
        Some((describe(self), describe(later)))
    }
}

/// What a function takes and gives.
#[derive(Clone)]
pub(super) struct Prototype {
    pub(super) parameters: Vec<(CompactString, ValueType)>,
    pub(super) result: ValueType,
}

impl Prototype {
    pub(super) fn of(target: &Target<'_>, declaration: &Declaration) -> Result<Self> {
        let mut parameters = Vec::new();
        for parameter in target.variables(declaration)?.iter().filter(|variable| variable.parameter) {
            parameters.push((parameter.name.clone(), ValueType::of(target, parameter.type_id)?));
        }
        Ok(Self { parameters, result: ValueType::of(target, declaration.returns)? })
    }

    /// Whether the two have the same types, whatever their parameters are called.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let types = |own: &'_ Self| -> Vec<String> {
            own.parameters
                .iter()
                .map(|(_, found)| found)
                .chain([&own.result])
                .map(|found| found.spelling.clone())
                .collect()
        };
        self.parameters.len() == other.parameters.len()
            && types(self).iter().zip(&types(other)).all(|(one, other)| are_one_type(one, other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_difference_that_can_change_a_value_is_a_change() {
        let of = |(spelling, bare, size): (&str, &str, u64)| ValueType {
            spelling: spelling.into(),
            bare: bare.into(),
            size: Some(size),
        };
        let plain = |spelling| (spelling, spelling, 8);
        for (was, now, change) in [
            (plain("long unsigned int"), plain("unsigned long"), None),
            (plain("struct sock *"), plain("const struct sock *const"), None),
            (plain("char *"), plain("char **"), Some(("char *", "char **"))),
            (plain("long int"), plain("long long int"), Some(("long int", "long long int"))),
            (("id_t", "int", 4), ("id_t", "long int", 8), Some(("id_t (int)", "id_t (long int)"))),
            (
                ("enum e", "enum e", 4),
                ("enum e", "enum e", 8),
                Some(("enum e of 4 bytes", "enum e of 8 bytes")),
            ),
        ] {
            assert_eq!(of(was).change_to(&of(now)), change.map(|(was, now)| (was.into(), now.into())));
        }
    }
}
