//! Describing a type, the first time that a thread meets it.

use probedex_schema::{Enumerator, Member, Type, TypeId, TypeKind};

use super::keys::{array_summary, known};
use super::{Types, tags};
use crate::draft::{DraftType, Key, WithTypeKey};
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
        let kind = kind_of(entry);
        if kind == TypeKind::Array {
            return self.draft_array(entry);
        }
        let mut draft = new_draft(kind, spelling::spell(entry, 0, self.unit.language, self.units)?);
        draft.name_key = name_key;
        let head = &mut draft.head.record;
        head.name = spelling::qualified_name(entry, self.units)?;
        head.declared = name_only;
        head.irregular = is_irregular(entry).then_some(true);
        if kind == TypeKind::Pointer {
            head.address_space = tags::address_space(entry, self.units)?;
        }
        // The size of an alias follows from its target, which this unit may only declare.
        if !name_only && !matches!(kind, TypeKind::Typedef | TypeKind::Qualified) {
            head.size = known(self.summary(entry)?.size);
        }
        let leads_to_function =
            entry.type_(self.units)?.is_some_and(|target| kind_of(target) == TypeKind::Function);
        match kind {
            _ if name_only => {}
            TypeKind::Integer => head.signed = is_signed(entry, self.units)?,
            TypeKind::Enum => {
                head.signed = is_signed(entry, self.units)?;
                for (position, constant) in (0..).zip(enumerators(entry)) {
                    let name = text(constant.string(At::Name)?.unwrap_or_default());
                    let value = constant.number(At::ConstValue).unwrap_or(0) as i64;
                    draft.enumerators.push(Enumerator { owner: TypeId(0), position, name, value });
                }
            }
            TypeKind::Struct | TypeKind::Union => {
                for (position, member) in (0..).zip(entry.children().filter(is_member)) {
                    draft.members.push(self.draft_member(member, position)?);
                }
            }
            TypeKind::Pointer if leads_to_function => {}
            TypeKind::Pointer | TypeKind::Reference | TypeKind::Typedef | TypeKind::Qualified => {
                draft.head.type_key = self.draft_target(entry)?;
            }
            _ => {}
        }
        self.drafts.insert(key, draft.into());
        Ok(())
    }

    /// Makes sure that the pool has the type of [`Self::target_summary`].
    fn draft_target(&mut self, outer: Entry<'u>) -> Result<Option<Key>> {
        let Some((pointer, space)) = tags::handed_down(outer, self.units)? else {
            return self.draft_for(outer);
        };
        let key = self.target_summary(outer)?.key;
        if !self.drafts.contains_key(&key) {
            self.draft(pointer, key, false, None)?;
            self.drafts.entry(key).and_modify(|draft| draft.head.record.address_space = Some(space));
        }
        Ok(Some(key))
    }

    fn draft_member(&mut self, member: Entry<'u>, position: u32) -> Result<WithTypeKey<Member>> {
        let size = self.summary_for(member)?.size;
        let Placement { bit_offset, bit_size } = placement(member, size);
        let name = member.string(At::Name)?.map(text);
        let record = Member {
            owner: TypeId(0),
            position,
            name,
            type_id: None,
            bit_offset,
            bit_size,
            size: known(size),
        };
        Ok(WithTypeKey { record, type_key: self.draft_for(member)? })
    }

    /// Each dimension becomes a type of its own, so that a row has its own size.
    fn draft_array(&mut self, array: Entry<'u>) -> Result<()> {
        let (element, mut target) = (self.target_summary(array)?, self.draft_target(array)?);
        let language = self.unit.language;
        let dimensions = dimensions(array, known(element.size), language);
        for (skipped, dimension) in dimensions.iter().enumerate().rev() {
            let mut draft =
                new_draft(TypeKind::Array, spelling::spell(array, skipped, language, self.units)?);
            let head = &mut draft.head.record;
            (head.count, head.first_index, head.stride) =
                (dimension.count, dimension.first_index, dimension.stride);
            head.irregular = dimension.is_irregular.then_some(true);
            let key = array_summary(&dimensions[skipped..], element).key;
            draft.head.type_key = target.replace(key);
            self.drafts.insert(key, draft.into());
        }
        Ok(())
    }
}

fn new_draft(kind: TypeKind, spelling: String) -> DraftType {
    let record = Type {
        id: TypeId(0),
        kind,
        name: None,
        spelling,
        size: None,
        target: None,
        count: None,
        signed: false,
        declared: false,
        units: Vec::new(),
        first_index: None,
        stride: None,
        irregular: None,
        address_space: None,
    };
    DraftType {
        head: WithTypeKey { record, type_key: None },
        name_key: None,
        members: Vec::new(),
        enumerators: Vec::new(),
    }
}
