//! Describing a type, the first time that a thread meets it.

use probedex_schema::TypeKind;

use super::keys::{array_name, array_summary, known_size};
use super::{Types, tags};
use crate::draft::{DraftMember, DraftType, Key, exact};
use crate::input::text;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::names::spelling;
use crate::sources::dwarf::reader::arrays::dimensions;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::type_entries::{
    Placement, enumerators, is_irregular, is_member, is_signed, kind_of, placement,
};

impl<'u> Types<'u> {
    pub(super) fn draft(
        &mut self,
        entry: Entry<'u>,
        key: Key,
        name_only: bool,
        name_key: Option<Key>,
    ) -> Result<()> {
        if kind_of(entry) == TypeKind::Array {
            return self.draft_array(entry);
        }
        let draft = self.describe(entry, name_only, name_key)?;
        self.drafts.insert(key, draft);
        Ok(())
    }

    /// `entry` is no array.
    fn describe(&mut self, entry: Entry<'u>, name_only: bool, name_key: Option<Key>) -> Result<DraftType> {
        let kind = kind_of(entry);
        let mut draft = DraftType::new(kind, spelling::spell(entry, 0, self.unit.language, self.units)?);
        draft.name_key = name_key;
        draft.name = spelling::qualified_name(entry, self.units)?;
        draft.declared = name_only;
        draft.irregular = is_irregular(entry);
        if kind == TypeKind::Pointer {
            draft.address_space = tags::address_space(entry, self.units)?;
        }
        // The size of an alias follows from its target, which this unit may only declare.
        if !name_only && !matches!(kind, TypeKind::Typedef | TypeKind::Qualified) {
            draft.size = known_size(self.summary(entry)?.size);
        }
        let leads_to_function =
            entry.type_(self.units)?.is_some_and(|target| kind_of(target) == TypeKind::Function);
        match kind {
            _ if name_only => {}
            TypeKind::Integer => draft.signed = is_signed(entry, self.units)?,
            TypeKind::Enum => {
                draft.signed = is_signed(entry, self.units)?;
                for constant in enumerators(entry) {
                    let name = text(constant.string(At::Name)?.unwrap_or_default());
                    let value = constant.number(At::ConstValue).unwrap_or(0) as i64;
                    draft.enumerators.push((name, value));
                }
            }
            TypeKind::Struct | TypeKind::Union => {
                for member in entry.children().filter(is_member) {
                    draft.members.push(self.draft_member(member)?);
                }
                if self.is_rust(entry) {
                    self.complete_rust_struct(entry, &mut draft)?;
                }
            }
            _ if entry.tag() == gimli::DW_TAG_ptr_to_member_type => {
                self.complete_member_pointer(entry, &mut draft)?
            }
            TypeKind::Pointer if leads_to_function || self.points_to_itself(entry)? => {}
            TypeKind::Pointer | TypeKind::Reference | TypeKind::Typedef | TypeKind::Qualified => {
                draft.target = self.draft_target(entry)?;
            }
            _ => {}
        }
        // A variable of a function's type holds a pointer in Go.
        if kind == TypeKind::Function && self.is_go() {
            (draft.kind, draft.size) = (TypeKind::Pointer, entry.number(At::ByteSize));
        }
        (draft.members, draft.enumerators) = (exact(&mut draft.members), exact(&mut draft.enumerators));
        Ok(draft)
    }

    /// Makes sure that the pool has the type of [`Self::target_summary`].
    fn draft_target(&mut self, outer: Entry<'u>) -> Result<Option<Key>> {
        let Some((pointer, space)) = tags::handed_down(outer, self.units)? else {
            return self.draft_for(outer);
        };
        let key = self.target_summary(outer)?.key;
        if !self.drafts.has(key) {
            let draft = DraftType { address_space: Some(space), ..self.describe(pointer, false, None)? };
            self.drafts.insert(key, draft);
        }
        Ok(Some(key))
    }

    pub(super) fn draft_member(&mut self, member: Entry<'u>) -> Result<DraftMember> {
        let size = self.summary_of_type_of(member)?.size;
        let Placement { bit_offset, bit_size } = placement(member, size);
        let name = member.string(At::Name)?.map(text);
        Ok(DraftMember {
            name,
            type_key: self.draft_for(member)?,
            bit_offset,
            bit_size,
            size: known_size(size),
            is_embedded: self.is_go() && member.flag(At::GoEmbedded),
        })
    }

    /// Each dimension becomes a type of its own, so that a row has its own size.
    fn draft_array(&mut self, array: Entry<'u>) -> Result<()> {
        let (element, mut target) = (self.target_summary(array)?, self.draft_target(array)?);
        let language = self.unit.language;
        let dimensions = dimensions(array, known_size(element.size), language);
        for (skipped, dimension) in dimensions.iter().enumerate().rev() {
            let mut draft =
                DraftType::new(TypeKind::Array, spelling::spell(array, skipped, language, self.units)?);
            (draft.count, draft.first_index, draft.stride) =
                (dimension.count, dimension.first_index, dimension.stride);
            draft.irregular = dimension.is_irregular;
            let key = array_summary(array_name(array)?, &dimensions[skipped..], element).key;
            draft.target = target.replace(key);
            self.drafts.insert(key, draft);
        }
        Ok(())
    }
}
