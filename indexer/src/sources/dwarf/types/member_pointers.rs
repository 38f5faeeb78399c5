//! C++ pointers to members. The DWARF gives them no size or layout, so those come from the Itanium C++ ABI.
//!
//! A pointer to a data member is the member's offset, or -1 if it is null. A pointer to a method is two words: the
//! function, or its place in the virtual table, and an adjustment to `this`.

use probedex_schema::TypeKind;

use super::Types;
use super::keys::KeyAndSize;
use crate::draft::{DraftMember, DraftType, Key};
use crate::error::Fault;
use crate::limits;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::{Entry, Units};
use crate::sources::dwarf::reader::type_entries::kind_of;

/// Whether `pointer` is one to a method.
fn leads_to_method<'u>(pointer: Entry<'u>, units: &'u dyn Units) -> Result<bool> {
    let mut inner = pointer;
    for _ in 0..limits::REFERENCE_CHAIN {
        match inner.type_(units)? {
            Some(alias) if kind_of(alias) == TypeKind::Typedef => inner = alias,
            found => return Ok(found.is_some_and(|found| kind_of(found) == TypeKind::Function)),
        }
    }
    Err(Fault::Cycle)
}

impl<'u> Types<'u> {
    /// `key` is that of `pointer` without its class.
    #[cold]
    pub(super) fn member_pointer_summary(&mut self, pointer: Entry<'u>, key: Key) -> Result<KeyAndSize> {
        let class = pointer.reference(At::ContainingType, self.units)?;
        let class = class.map(|class| self.summary(class)).transpose()?;
        let words = if leads_to_method(pointer, self.units)? { 2 } else { 1 };
        let size = words * u64::from(pointer.unit.raw.header.address_size());
        Ok(KeyAndSize { key: key.and(class.map_or(Key::NONE, |class| class.key), size), size })
    }

    /// Makes `draft`, which is that of `pointer`, an integer or a struct.
    pub(super) fn complete_member_pointer(
        &mut self,
        pointer: Entry<'u>,
        draft: &mut DraftType,
    ) -> Result<()> {
        if !leads_to_method(pointer, self.units)? {
            let class = pointer.reference(At::ContainingType, self.units)?;
            draft.target = class.map(|class| self.drafted(class.in_type_unit(self.units)?)).transpose()?;
            (draft.kind, draft.signed) = (TypeKind::Integer, true);
            return Ok(());
        }
        draft.kind = TypeKind::Struct;
        let word = u64::from(pointer.unit.raw.header.address_size());
        let parts =
            [("function", TypeKind::Pointer, "void (*)()"), ("adjustment", TypeKind::Integer, "ptrdiff_t")];
        for (position, (name, kind, spelling)) in (0..).zip(parts) {
            let (key, size) = (Key::of(("part of a pointer to a method", name, word)), Some(word));
            let part = DraftType {
                size,
                signed: kind == TypeKind::Integer,
                ..DraftType::new(kind, spelling.into())
            };
            self.drafts.insert(key, part);
            let bit_offset = Some(position * word * 8);
            draft.members.push(DraftMember {
                is_embedded: false,
                name: Some(name.into()),
                type_key: Some(key),
                bit_offset,
                bit_size: None,
                size,
            });
        }
        Ok(())
    }
}
