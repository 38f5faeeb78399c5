//! The kernel's `__percpu` and `__user`, which reach the DWARF as `btf_type_tag` attributes of a pointer.

use probedex_schema::AddressSpace;

use crate::dwarf::Result;
use crate::dwarf::attribute::At;
use crate::dwarf::catalog::Units;
use crate::dwarf::entry::Entry;
use crate::limits;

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

/// Where `pointer` points, if that is not ordinary memory. clang makes each tag a child of the pointer.
/// GCC, from version 16, refers to the first tag, which refers to the next.
#[inline]
pub(super) fn address_space<'u>(pointer: Entry<'u>, units: &'u dyn Units) -> Result<Option<AddressSpace>> {
    for child in pointer.children().filter(|child| child.tag() == DW_TAG_LLVM_ANNOTATION) {
        if let Some(space) = named_by(child)? {
            return Ok(Some(space));
        }
    }
    let mut last = pointer;
    for _ in 0..limits::REFERENCE_CHAIN {
        let Some(next) = last.reference(At::Annotation, units)? else { break };
        if let Some(space) = named_by(next)? {
            return Ok(Some(space));
        }
        last = next;
    }
    Ok(None)
}
