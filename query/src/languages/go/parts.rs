//! A type as Go's calling convention sees it.

use probedex_schema::{Type, TypeId, TypeKind};

use crate::error::Result;
use crate::target::Target;

/// No real type has more members than this, and a damaged index could give one endlessly many.
const MOST_STEPS: usize = 4096;

/// Both architectures whose convention is known have words of this size.
pub(super) const WORD: u64 = 8;

/// A number or a pointer inside a value, which takes one register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scalar {
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) is_float: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Parts {
    pub(super) size: u64,
    pub(super) alignment: u64,
    /// In order. `None` for a type that never goes in registers, which is one with an array of several elements.
    pub(super) scalars: Option<Vec<Scalar>>,
}

impl Parts {
    /// Those of a pointer.
    pub(super) fn word() -> Self {
        Self {
            size: WORD,
            alignment: WORD,
            scalars: Some(vec![Scalar { offset: 0, size: WORD, is_float: false }]),
        }
    }
}

/// The parts of the type `id`, if the index describes all of it.
pub(super) fn parts_of(target: &Target<'_>, id: Option<TypeId>) -> Result<Option<Parts>> {
    let bare = |id| target.stripped_type(id);
    let Some(size) = bare(id)?.and_then(|whole| whole.size) else { return Ok(None) };
    let (mut alignment, mut scalars, mut has_array) = (1, Vec::new(), false);
    // The element of an empty array has no offset, but still counts for the alignment.
    let mut pending = vec![(id, Some(0u64))];
    for _ in 0..MOST_STEPS {
        let Some((id, offset)) = pending.pop() else {
            return Ok(Some(Parts { size, alignment, scalars: (!has_array).then_some(scalars) }));
        };
        let Some(part) = bare(id)?.filter(|part| !part.declared) else { break };
        match part.kind {
            TypeKind::Struct => {
                for member in target.members(part.id)?.iter().rev() {
                    let start =
                        offset.zip(member.bit_offset).map(|(outer, bits)| outer.saturating_add(bits / 8));
                    pending.push((member.type_id, start));
                }
            }
            TypeKind::Array => {
                has_array |= offset.is_some() && part.count > Some(1);
                pending.push((part.target, offset.filter(|_| part.count == Some(1))));
            }
            _ => {
                let count = if is_complex(&part) { 2 } else { 1 };
                let Some(size @ 1..=WORD) = part.size.map(|size| size / count) else { break };
                alignment = alignment.max(size);
                let is_float = part.kind == TypeKind::Float;
                let at = |half| Some(Scalar { offset: offset?.saturating_add(half * size), size, is_float });
                scalars.extend((0..count).filter_map(at));
            }
        }
    }
    Ok(None)
}

/// A `complex64` that has another name looks like a `float64`. That matters only once the floating-point
/// registers run out.
fn is_complex(number: &Type) -> bool {
    number.kind == TypeKind::Float && (number.size == Some(16) || number.spelling.ends_with("complex64"))
}
