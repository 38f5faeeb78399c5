//! The parts of a Rust struct that are not its members: an enum's variants, and the elements of a `Vec`.

use probedex_schema::TAG_MEMBER;

use super::Types;
use crate::draft::{DraftMember, DraftType};
use crate::input::text;
use crate::languages::rust;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::type_entries::is_signed;
use crate::sources::dwarf::reader::variant_parts::{
    Discriminant, discriminant, is_uninhabited, tag_member, variant_part, variants,
};

impl<'u> Types<'u> {
    pub(super) fn complete_rust_struct(&mut self, entry: Entry<'u>, draft: &mut DraftType) -> Result<()> {
        if let Some(part) = variant_part(entry) {
            self.add_variants(part, draft)?;
        } else if draft.name.as_deref().is_some_and(rust::is_vector)
            && let Some(element) =
                entry.children().find(|child| child.tag() == gimli::DW_TAG_template_type_parameter)
        {
            draft.target = self.draft_for(element)?;
        }
        Ok(())
    }

    /// [`TAG_MEMBER`] describes the result.
    fn add_variants(&mut self, part: Entry<'u>, draft: &mut DraftType) -> Result<()> {
        let tag = tag_member(part);
        let absent = DraftMember {
            name: None,
            type_key: None,
            bit_offset: None,
            bit_size: None,
            size: None,
            is_embedded: false,
        };
        let stored = tag.map_or(Ok(absent), |tag| self.draft_member(tag))?;
        draft.members.push(DraftMember { name: Some(TAG_MEMBER.into()), ..stored });
        let has_sign = tag.map_or(Ok(false), |tag| is_signed(tag, self.units))?;
        for (variant, fields) in variants(part) {
            let value = discriminant(variant, has_sign);
            // rustc gives no value to a variant that cannot occur, as if it had all the others.
            if value == Discriminant::Otherwise && is_uninhabited(fields, self.units)? {
                continue;
            }
            let name = self.variant_name(fields)?;
            match value {
                Discriminant::Value(value) => draft.enumerators.push((name.clone(), value)),
                Discriminant::Otherwise => {}
                Discriminant::TooWide => draft.irregular = true,
            }
            draft.members.push(DraftMember { name: Some(name), ..self.draft_member(fields)? });
        }
        Ok(())
    }

    fn variant_name(&self, fields: Entry<'u>) -> Result<String> {
        let own = fields.string(At::Name)?.unwrap_or_default();
        let named_type = fields.type_(self.units)?.filter(|_| rust::is_numbered_variant(own));
        Ok(text(named_type.map(|found| found.string(At::Name)).transpose()?.flatten().unwrap_or(own)))
    }
}
