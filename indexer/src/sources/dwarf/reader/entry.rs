//! A debugging information entry, and its attributes.

use gimli::{Attribute, AttributeValue, Endianity, EntriesRaw, UnitOffset};

use super::attribute::{At, Form, PlainMember, Shape, Slot};
use super::unit::{Die, Unit};
use crate::draft::{Key, UnitNumber};
use crate::error::Fault;
use crate::limits;
use crate::sources::dwarf::{Result, Slice};

#[derive(Clone, Copy)]
pub(crate) struct Entry<'u> {
    pub(crate) unit: &'u Unit<'u>,
    pub(crate) index: u32,
}

/// Follows a reference out of a unit.
pub(crate) trait Units {
    fn resolve<'u>(&'u self, from: &Unit<'_>, reference: AttributeValue<Slice<'_>>) -> Result<Entry<'u>>;
}

/// Tells an entry from every other in its object.
pub(crate) type EntryId = (UnitNumber, u32);

impl<'u> Entry<'u> {
    #[inline]
    fn die(self) -> &'u Die {
        &self.unit.dies[self.index as usize]
    }

    pub(crate) fn id(self) -> EntryId {
        (self.unit.number, self.index)
    }

    #[inline]
    pub(crate) fn tag(self) -> gimli::DwTag {
        self.die().tag
    }

    /// The entry around this one, unless that is the unit.
    #[inline]
    pub(crate) fn parent(self) -> Option<Self> {
        let index = self.die().parent;
        (index != 0).then_some(Self { index, ..self })
    }

    #[inline]
    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let (mut index, end) = (self.index + 1, self.die().next);
        std::iter::from_fn(move || {
            let child = (index < end).then_some(Self { index, ..self })?;
            index = child.die().next;
            Some(child)
        })
    }

    #[inline(always)]
    fn shape(self) -> &'u Shape {
        &self.unit.shapes[usize::from(self.die().shape)]
    }

    #[inline(always)]
    pub(crate) fn has(self, at: At) -> bool {
        self.shape().has(at)
    }

    /// Where in the unit an attribute at a known offset starts.
    #[inline(always)]
    fn position(self, slot: Slot) -> usize {
        let die = self.die();
        (if slot.offset < 0 { die.end } else { die.start }).wrapping_add_signed(slot.offset.into()) as usize
    }

    #[inline(always)]
    fn word(self, slot: Slot) -> u32 {
        self.unit.endian.read_u32(&self.unit.bytes[self.position(slot)..])
    }

    #[inline(always)]
    fn double_word(self, slot: Slot) -> u64 {
        self.unit.endian.read_u64(&self.unit.bytes[self.position(slot)..])
    }

    /// The type and the offset of a [`PlainMember`], read with no branch on their forms.
    #[inline(always)]
    pub(crate) fn as_plain_member(self) -> Option<(Result<Self>, u64)> {
        let member = self.shape().plain_member.filter(|_| self.unit.endian.is_little_endian())?;
        let tail = self.unit.bytes[..self.die().end as usize].last_chunk::<{ PlainMember::TAIL }>()?;
        let last = |count: u8| u64::from_le_bytes(*tail) >> (64 - 8 * u32::from(count));
        Some((self.unit.entry_at(last(member.type_from_end) as u32 as usize), last(member.location_from_end)))
    }

    /// The offset of a list, if the attribute gives it in the usual form.
    #[inline]
    fn plain_offset(self, at: At) -> Option<usize> {
        let slot = self.shape().slot(at);
        (slot.form == Form::Offset4).then(|| self.word(slot) as usize)
    }

    /// Loading the unit has already stepped over every attribute, so one that is there can be read.
    #[inline]
    pub(crate) fn attribute(self, at: At) -> Option<Attribute<Slice<'u>>> {
        self.has(at).then(|| self.read_attribute(at))?
    }

    fn read_attribute(self, at: At) -> Option<Attribute<Slice<'u>>> {
        let (unit, shape) = (self.unit, self.shape());
        let specs = unit.raw.abbreviations.get(shape.code.into())?.attributes();
        let number = usize::from(shape.slot(at).number);
        let (start, skipped) = match shape.slot(at) {
            Slot { form: Form::Implicit, .. } => (0, 0),
            Slot { offset: Slot::VARIABLE, .. } => (self.die().start as usize, number),
            slot => (self.position(slot), 0),
        };
        let input = Slice::new(&unit.bytes[start..], unit.endian);
        let mut reader = EntriesRaw::new(input, unit.raw.encoding(), &unit.raw.abbreviations, UnitOffset(0));
        if skipped > 0 {
            reader.skip_attributes(&specs[..skipped]).ok()?;
        }
        reader.read_attribute_inline(specs[number]).ok()
    }

    #[inline(always)]
    pub(crate) fn value(self, at: At) -> Option<AttributeValue<Slice<'u>>> {
        match (at, self.plain_offset(at)) {
            (At::Location, Some(offset)) => {
                Some(AttributeValue::LocationListsRef(gimli::LocationListsOffset(offset)))
            }
            (At::Ranges, Some(offset)) => {
                Some(AttributeValue::RangeListsRef(gimli::RawRangeListsOffset(offset)))
            }
            _ => self.attribute(at).map(|attribute| attribute.value()),
        }
    }

    /// A constant. A negative one is given in two's complement.
    #[inline(always)]
    pub(crate) fn number(self, at: At) -> Option<u64> {
        let slot = self.shape().slot(at);
        match slot.form {
            Form::Absent => None,
            Form::Data1 => Some(self.unit.bytes[self.position(slot)].into()),
            Form::Data2 => Some(self.unit.endian.read_u16(&self.unit.bytes[self.position(slot)..]).into()),
            Form::Offset4 => Some(self.word(slot).into()),
            Form::Data8 => Some(self.double_word(slot)),
            Form::Implicit => Some(i64::from(slot.offset) as u64),
            _ => self.any_number(at),
        }
    }

    fn any_number(self, at: At) -> Option<u64> {
        match self.attribute(at)?.raw_value() {
            AttributeValue::Sdata(value) => Some(value as u64),
            AttributeValue::SecOffset(value) => Some(value as u64),
            AttributeValue::Flag(flag) => Some(flag.into()),
            value => value.udata_value(),
        }
    }

    #[inline]
    pub(crate) fn flag(self, at: At) -> bool {
        self.number(at).is_some_and(|flag| flag != 0)
    }

    #[inline]
    pub(crate) fn string(self, at: At) -> Result<Option<&'u [u8]>> {
        let slot = self.shape().slot(at);
        let from = match slot.form {
            Form::Absent => return Ok(None),
            Form::String => self.unit.bytes.get(self.position(slot)..),
            Form::Strp4 => self.unit.strings.get(self.word(slot) as usize..),
            _ => return self.any_string(at),
        };
        let text = from.and_then(|from| Some(&from[..memchr::memchr(0, from)?]));
        text.ok_or(Fault::Dangling).map(Some)
    }

    /// The key of the entry's own name, or `Key::NONE`.
    #[inline]
    pub(crate) fn name_key(self) -> Result<Key> {
        Ok(self.string(At::Name)?.map_or(Key::NONE, Key::of))
    }

    /// Brings the first 32 bytes of a name that is in the string section into the processor's cache.
    #[inline(always)]
    pub(crate) fn touch_name(self) -> u8 {
        let start = self.word(self.shape().slot(At::Name)) as usize;
        let byte = |offset| self.unit.strings.get(start + offset).copied().unwrap_or(0);
        byte(0) ^ byte(31)
    }

    /// A cheap stand-in for [`Self::name_key`], which does not read the string section. It is the name's offset
    /// in that section, or the very bytes of a short name that is in the entry. Equal fingerprints mean equal
    /// names, but equal names can have different fingerprints.
    #[inline(always)]
    pub(crate) fn name_fingerprint(self) -> Result<Key> {
        let slot = self.shape().slot(At::Name);
        let inline =
            || self.unit.bytes[self.position(slot)..].first_chunk().map(|&bytes| u64::from_le_bytes(bytes));
        match slot.form {
            Form::Absent => return Ok(Key::NONE),
            Form::Strp4 => {
                return Ok(Key::exact(
                    1 << 63 | u64::from(self.unit.file.serial) << 32 | u64::from(self.word(slot)),
                ));
            }
            Form::String => {
                // The lowest bit of `zeros` is the top bit of the first zero byte, so the mask below drops all
                // that follows the name. The key has no top bit then, unlike that of an offset.
                let word = inline().unwrap_or(u64::MAX);
                let zeros = word.wrapping_sub(0x0101_0101_0101_0101) & !word & 0x8080_8080_8080_8080;
                if zeros != 0 {
                    return Ok(Key::exact(word & (zeros ^ (zeros - 1))));
                }
            }
            _ => {}
        }
        self.name_key()
    }

    fn any_string(self, at: At) -> Result<Option<&'u [u8]>> {
        let string = self.value(at).map(|value| self.unit.file.dwarf.attr_string(&self.unit.raw, value));
        Ok(string.transpose()?.map(|string| string.slice()))
    }

    #[inline]
    pub(crate) fn address(self, at: At) -> Result<Option<u64>> {
        let slot = self.shape().slot(at);
        match slot.form {
            Form::Address8 => Ok(Some(self.double_word(slot))),
            Form::Other => self.attribute(at).map_or(Ok(None), |value| {
                Ok(self.unit.file.dwarf.attr_address(&self.unit.raw, value.raw_value())?)
            }),
            _ => Ok(None),
        }
    }

    #[inline(always)]
    pub(crate) fn reference(self, at: At, units: &'u dyn Units) -> Result<Option<Self>> {
        let slot = self.shape().slot(at);
        match slot.form {
            Form::Absent => Ok(None),
            Form::Ref4 => self.unit.entry_at(self.word(slot) as usize).map(Some),
            _ => self.any_reference(at, units).map(Some),
        }
    }

    fn any_reference(self, at: At, units: &'u dyn Units) -> Result<Self> {
        match self.value(at).ok_or(Fault::Dangling)? {
            AttributeValue::UnitRef(offset) => self.unit.entry_at(offset.0),
            other => units.resolve(self.unit, other),
        }
    }

    /// Follows `links` from entry to entry, up to the first that is `wanted` or else the last.
    #[inline(always)]
    fn follow(self, links: &[At], units: &'u dyn Units, wanted: Option<At>) -> Result<Self> {
        let link = |entry: Self| {
            let is_wanted = wanted.is_some_and(|wanted| entry.has(wanted));
            if is_wanted { None } else { links.iter().copied().find(|&link| entry.has(link)) }
        };
        let (mut entry, mut steps) = (self, 0);
        while let Some(link) = link(entry) {
            entry = entry
                .reference(link, units)?
                .filter(|_| steps < limits::REFERENCE_CHAIN)
                .ok_or(Fault::Cycle)?;
            steps += 1;
        }
        Ok(entry)
    }

    /// The entry that this one is a copy of, or else this one.
    #[inline]
    pub(crate) fn origin(self, units: &'u dyn Units) -> Result<Self> {
        self.follow(&[At::AbstractOrigin], units, None)
    }

    /// The entry that stands where the source first declares this one.
    #[inline]
    pub(crate) fn declaration(self, units: &'u dyn Units) -> Result<Self> {
        self.follow(&[At::AbstractOrigin, At::Signature, At::Specification], units, None)
    }

    /// The entry that gives this one its attribute `at`: itself, its origin or its declaration.
    #[inline]
    pub(crate) fn giver_of(self, at: At, units: &'u dyn Units) -> Result<Self> {
        self.follow(&[At::AbstractOrigin, At::Specification], units, Some(at))
    }

    /// The entry's type, from a type unit if it lives in one.
    #[inline]
    pub(crate) fn type_(self, units: &'u dyn Units) -> Result<Option<Self>> {
        self.reference(At::Type, units)?.map(|found| found.in_type_unit(units)).transpose()
    }

    /// The type in a type unit that this entry stands for, or else this entry.
    #[inline(always)]
    pub(crate) fn in_type_unit(self, units: &'u dyn Units) -> Result<Self> {
        Ok(self.reference(At::Signature, units)?.unwrap_or(self))
    }
}
