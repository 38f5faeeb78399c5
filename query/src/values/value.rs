//! Finding the member that a step of a path names.

use probedex_schema::{Member, Type};

use super::value::{Value, part_of};
use super::{Here, Outcome};
use crate::{Unavailable, UnknownMember};

impl Here<'_> {
    pub(super) fn member(&self, value: Value, record: &Type, name: &str) -> Outcome<Value> {
        let members = self.all_members(record, value.unit)?;
        let Some(member) = members.iter().find(|member| member.name.as_deref() == Some(name)) else {
            let (spelling, name) = (record.spelling.as_str().into(), name.into());
            let unknown = UnknownMember { record: record.id, unit: value.unit, spelling, name };
            return Err(Unavailable::NoSuchMember(Box::new(unknown)).into());
        };
        let Member { type_id, bit_size, bit_offset, .. } = *member;
        let place = value
            .place
            .and_then(|place| Ok(part_of(place, bit_offset.ok_or(Unavailable::Computed)?, record.size)));
        Ok(Value { place, type_id, bit_size, ..value })
    }
}
