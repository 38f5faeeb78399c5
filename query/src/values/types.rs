//! Seeing through typedefs, and finding definitions and members.

use std::ops::Range;
use std::sync::Arc;

use probedex_schema::{Member, ObjectId, Type, TypeId, TypeKind, UnitId};

use super::outcome::{Outcome, answer};
use crate::error::Result;
use crate::languages::cxx;
use crate::reason::Unavailable;
use crate::target::Target;

/// No real type has this many parts or dimensions. A damaged index could give one endlessly many.
const STEPS: usize = 4096;

/// The type under any typedefs and qualifiers, as `unit` defines it.
pub(crate) fn bare_type(target: &Target<'_>, id: Option<TypeId>, unit: UnitId) -> Outcome<Option<Arc<Type>>> {
    match target.stripped_type(id)? {
        Some(declared) if declared.declared => definition(target, &declared, unit).map(Some),
        found => Ok(found),
    }
}

/// Like [`bare_type`], but `None` too if the type has no one definition.
pub(crate) fn known_type(target: &Target<'_>, id: Option<TypeId>, unit: UnitId) -> Result<Option<Arc<Type>>> {
    Ok(answer(bare_type(target, id, unit))?.ok().flatten())
}

/// The definition of a type that is only named. One name can have several, so this takes that of `unit`.
/// A unit that only declares the type means the one that its object defines, or else the kernel.
fn definition(target: &Target<'_>, declared: &Type, unit: UnitId) -> Outcome<Arc<Type>> {
    let namesakes = target.definitions_of(declared)?;
    let mut found: Vec<&Arc<Type>> =
        namesakes.iter().filter(|found| found.units.binary_search(&unit).is_ok()).collect();
    for object in [target.object.id, ObjectId(0)] {
        if found.is_empty() {
            let units = target.other_object(object)?.units();
            found
                .extend(namesakes.iter().filter(|found| found.units.iter().any(|unit| units.contains(unit))));
        }
    }
    let size_by_abi = cxx::types::size_by_abi(declared, target.arch().word_size);
    match found[..] {
        [only] => Ok(only.clone()),
        _ if size_by_abi.is_some() => Ok(Arc::new(Type { size: size_by_abi, ..declared.clone() })),
        _ if namesakes.is_empty() => Err(Unavailable::Incomplete(declared.spelling.clone()).into()),
        _ => Err(Unavailable::Ambiguous(format!(
            "{} has several definitions, and this unit picks none",
            declared.spelling
        ))
        .into()),
    }
}

/// The named members of `owner`, those of its anonymous parts and bases too, with offsets from
/// its start. A nearer one comes before one that it hides.
pub(crate) fn all_members(target: &Target<'_>, owner: &Type, unit: UnitId) -> Outcome<Arc<[Member]>> {
    let direct = target.members(owner.id)?;
    if direct.iter().all(|member| member.name.is_some()) {
        return Ok(direct);
    }
    let mut named = Vec::new();
    for part in parts_of(target, owner, unit)? {
        let members = target.members(part.id)?;
        named.extend(
            members.iter().filter(|member| member.name.is_some()).map(|member| part.in_whole(member)),
        );
    }
    Ok(named.into())
}

/// The first of [`all_members`] that is called `name`.
pub(super) fn member_named(
    target: &Target<'_>,
    owner: &Type,
    unit: UnitId,
    name: &str,
) -> Outcome<Option<Member>> {
    for part in parts_of(target, owner, unit)? {
        if let Some(member) = target.member_table(part.id)?.named(name) {
            return Ok(Some(part.in_whole(member)));
        }
    }
    Ok(None)
}

/// A struct or a union whose members count as those of a whole.
#[derive(Clone, Copy)]
struct Part {
    id: TypeId,
    /// Bits from the start of the whole. A virtual base has no fixed offset.
    start: Option<u64>,
}

impl Part {
    fn offset_of(self, member: &Member) -> Option<u64> {
        self.start.zip(member.bit_offset).map(|(start, offset)| start.wrapping_add(offset))
    }

    fn in_whole(self, member: &Member) -> Member {
        Member { bit_offset: self.offset_of(member), ..member.clone() }
    }
}

/// `owner`, and then its anonymous parts and bases, nearest first.
fn parts_of(target: &Target<'_>, owner: &Type, unit: UnitId) -> Outcome<Vec<Part>> {
    let mut parts = vec![Part { id: owner.id, start: Some(0) }];
    for next in 0..STEPS {
        let Some(&part) = parts.get(next) else { break };
        for member in target.member_table(part.id)?.unnamed() {
            if let Some(inner) = known_type(target, member.type_id, unit)?
                // The members of a second part of one type are all hidden.
                && !parts.iter().any(|known| known.id == inner.id)
            {
                parts.push(Part { id: inner.id, start: part.offset_of(member) });
            }
        }
    }
    Ok(parts)
}

/// The bits of each number, pointer and union in `whole`, in order. `None` if they are not all known.
pub(super) fn scalars(target: &Target<'_>, whole: &Type, unit: UnitId) -> Outcome<Option<Vec<Range<u64>>>> {
    let (mut found, mut pending) = (Vec::new(), vec![(Some(whole.id), Some(0u64), None)]);
    for _ in 0..STEPS {
        let Some((id, start, bit_size)) = pending.pop() else {
            found.sort_by_key(|bits: &Range<u64>| bits.start);
            return Ok(Some(found));
        };
        let (Some(part), Some(start)) = (bare_type(target, id, unit)?, start) else { break };
        let Some(bits) = bits_of(bit_size, type_size(target, id, unit)?) else {
            break;
        };
        match (part.kind, part.count) {
            _ if bits == 0 => {}
            (TypeKind::Struct, _) => {
                for member in target.members(part.id)?.iter() {
                    let offset = member.bit_offset.and_then(|offset| start.checked_add(offset));
                    pending.push((member.type_id, offset, member.bit_size));
                }
            }
            (TypeKind::Array, Some(count)) => {
                let element = |index| (part.target, start.checked_add(bits / count * index), None);
                pending.extend((0..count.min(STEPS as u64)).map(element));
            }
            _ => found.push(start..start.saturating_add(bits)),
        }
    }
    Ok(None)
}

/// The width of a value that is a bitfield of `bit_size`, or else whose type has `size` bytes.
pub(crate) fn bits_of(bit_size: Option<u64>, size: Option<u64>) -> Option<u64> {
    bit_size.or(size.map(|size| size.saturating_mul(8)))
}

/// The bytes of a type, as `unit` defines it.
pub(crate) fn type_size(target: &Target<'_>, id: Option<TypeId>, unit: UnitId) -> Outcome<Option<u64>> {
    let (mut next, mut count) = (id, Some(1u64));
    for _ in 0..STEPS {
        let Some(found) = bare_type(target, next, unit)? else { break };
        if found.kind != TypeKind::Array {
            return Ok(count.zip(found.size).and_then(|(count, size)| count.checked_mul(size)));
        }
        // Its elements are spread out, so their number does not tell.
        if found.stride.is_some() || found.irregular == Some(true) {
            break;
        }
        (next, count) =
            (found.target, count.zip(found.count).and_then(|(outer, inner)| outer.checked_mul(inner)));
    }
    Ok(None)
}

/// Whether it is a struct or a union.
pub(crate) fn is_record(found: &Type) -> bool {
    matches!(found.kind, TypeKind::Struct | TypeKind::Union)
}

/// Whether it is a pointer or a reference.
pub(super) fn is_indirect(found: &Type) -> bool {
    matches!(found.kind, TypeKind::Pointer | TypeKind::Reference)
}

/// Whether a typedef such as `__be16` gives an integer another byte order than the target's.
pub(crate) fn is_byte_swapped(target: &Target<'_>, mut next: Option<TypeId>) -> Outcome<bool> {
    /// How many typedefs are searched.
    const ALIASES: usize = 16;
    for _ in 0..ALIASES {
        let Some(id) = next else { break };
        let alias = target.type_(id)?;
        match alias.name.as_deref() {
            Some("__be16" | "__be32" | "__be64") => return Ok(!target.arch().big_endian),
            Some("__le16" | "__le32" | "__le64") => return Ok(target.arch().big_endian),
            _ if matches!(alias.kind, TypeKind::Pointer | TypeKind::Array) => break,
            _ => next = alias.target,
        }
    }
    Ok(false)
}
