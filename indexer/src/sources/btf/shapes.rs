//! What a type is under its aliases, and how large.

use super::reader::{Btf, Entry, Id, Kind};

/// Running kernels are read only on 64-bit architectures.
pub(super) const WORD: u64 = 8;

/// The type under any typedefs, qualifiers and tags. `None` is `void`.
pub(super) fn bare<'a>(btf: &Btf<'a>, id: Id) -> Option<Entry<'a>> {
    std::iter::successors(btf.entry(id), |alias| btf.entry(alias.target())).find(|entry| !entry.is_alias())
}

/// The type under any tags, which the index keeps only as a pointer's address space.
pub(super) fn untagged(btf: &Btf<'_>, mut id: Id) -> Id {
    while let Some(tag) = btf.entry(id).filter(|entry| entry.kind == Kind::TypeTag) {
        id = tag.target();
    }
    id
}

/// The bytes of a type, if it has a size.
pub(super) fn size(btf: &Btf<'_>, id: Id) -> Option<u64> {
    let entry = bare(btf, id)?;
    match entry.kind {
        Kind::Pointer => Some(WORD),
        Kind::Array => size(btf, entry.target())?.checked_mul(entry.array_length()),
        Kind::Integer | Kind::Float | Kind::Struct | Kind::Union | Kind::Enum | Kind::Enum64 => {
            Some(entry.size())
        }
        _ => None,
    }
}
