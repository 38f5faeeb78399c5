//! Enums with fields. [`TAG_MEMBER`] says how an index describes them.

use probedex_schema::{Enumerator, Member, Numeric, TAG_MEMBER};

use crate::languages::number_set::NumberSet;

/// The tag and the variants of an enum, if `members` are those of one.
pub(crate) fn tag_and_variants(members: &[Member]) -> Option<(&Member, &[Member])> {
    members.split_first().filter(|(tag, _)| tag.name.as_deref() == Some(TAG_MEMBER))
}

/// The values of the tag, which is of `kind`, at which each of `variants` is the active one. It is `None` unless
/// `constants` tell them all apart.
///
/// An enum that has a *niche* keeps its tag in a field of its largest variant, in values that the field cannot have.
/// `Option<&T>` is `None` if the pointer is 0, and `Some` for any other value. Such a variant has no constant.
pub(crate) fn tags_of(
    variants: &[Member],
    constants: &[Enumerator],
    kind: Numeric,
) -> Option<Vec<NumberSet>> {
    let value = |constant: &Enumerator| match kind {
        Numeric::Signed(_) => i128::from(constant.value),
        _ => (constant.value as u64 & u64::MAX >> 64u8.saturating_sub(kind.bits())).into(),
    };
    // The constants are in the order of their variants.
    let mut rest = constants.iter().peekable();
    let tags = |variant: &Member| match rest.next_if(|constant| Some(&constant.name) == variant.name.as_ref())
    {
        Some(constant) => NumberSet::Only(value(constant)),
        None => NumberSet::all_but(constants.iter().map(value).collect()),
    };
    (variants.len() <= constants.len() + 1).then(|| variants.iter().map(tags).collect())
}
