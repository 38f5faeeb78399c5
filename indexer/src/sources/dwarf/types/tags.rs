//! The kernel's `__percpu` and `__user`, which reach the DWARF as `btf_type_tag` attributes.
//!
//! clang makes each tag a child of the pointer that it is about. GCC, from version 16, refers to a list of
//! tags, and places them as it does other attributes, which for two levels is not what the kernel means:
//!
//! | Declaration | Points to per-CPU memory | GCC tags |
//! |---|---|---|
//! | `T __percpu *a[2]` | Each element | The array |
//! | `T __percpu **a` | The inner pointer | The outer one |
//! | `T *__percpu *a` | The outer pointer | The inner one |

use probedex_schema::{AddressSpace, TypeKind};

use crate::limits;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::{Entry, Units};
use crate::sources::dwarf::reader::type_entries::kind_of_tag;

const DW_TAG_LLVM_ANNOTATION: gimli::DwTag = gimli::DwTag(0x6000);

fn named_by(annotation: Entry<'_>) -> Result<Option<AddressSpace>> {
    if annotation.string(At::Name)? != Some(b"btf_type_tag") {
        return Ok(None);
    }
    Ok(match annotation.string(At::ConstValue)? {
        Some(b"percpu") => Some(AddressSpace::PerCpu),
        Some(b"user") => Some(AddressSpace::User),
        Some(b"iomem") => Some(AddressSpace::Device),
        _ => None,
    })
}

#[inline]
fn tagged_by_gcc<'u>(entry: Entry<'u>, units: &'u dyn Units) -> Result<Option<AddressSpace>> {
    let mut last = entry;
    for _ in 0..limits::REFERENCE_CHAIN {
        let Some(next) = last.reference(At::Annotation, units)? else { break };
        if let Some(space) = named_by(next)? {
            return Ok(Some(space));
        }
        last = next;
    }
    Ok(None)
}

/// The target of a pointer or an array, under any qualifiers, if it is a pointer.
#[inline]
fn inner_pointer<'u>(outer: Entry<'u>, units: &'u dyn Units) -> Result<Option<Entry<'u>>> {
    let mut last = outer;
    for _ in 0..limits::REFERENCE_CHAIN {
        let Some(next) = last.reference(At::Type, units)? else { break };
        match kind_of_tag(next.tag()) {
            TypeKind::Pointer => return Ok(Some(next)),
            TypeKind::Qualified => last = next,
            _ => break,
        }
    }
    Ok(None)
}

/// Where `pointer` points, if that is not ordinary memory.
#[inline]
pub(super) fn address_space<'u>(pointer: Entry<'u>, units: &'u dyn Units) -> Result<Option<AddressSpace>> {
    for child in pointer.children().filter(|child| child.tag() == DW_TAG_LLVM_ANNOTATION) {
        if let Some(space) = named_by(child)? {
            return Ok(Some(space));
        }
    }
    if !pointer.unit.may_lead_to_annotations {
        return Ok(None);
    }
    tagged_by_gcc(inner_pointer(pointer, units)?.unwrap_or(pointer), units)
}

/// The pointer that `outer` holds or points to, and where it points, if GCC has put its tag on `outer`.
#[inline]
pub(super) fn handed_down<'u>(
    outer: Entry<'u>,
    units: &'u dyn Units,
) -> Result<Option<(Entry<'u>, AddressSpace)>> {
    if !outer.has(At::Annotation) || !matches!(kind_of_tag(outer.tag()), TypeKind::Pointer | TypeKind::Array)
    {
        return Ok(None);
    }
    Ok(inner_pointer(outer, units)?.zip(tagged_by_gcc(outer, units)?))
}
