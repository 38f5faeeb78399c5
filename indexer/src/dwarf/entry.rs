//! A debugging information entry, and its attributes.

use gimli::{Attribute, AttributeValue, Endianity, EntriesRaw, Section, UnitOffset};

use super::attribute::{At, Place, Slot};
use super::catalog::{UnitNumber, Units};
use super::unit::{Die, Unit};
use super::{Result, Slice};
use crate::error::Fault;
use crate::limits;

#[derive(Clone, Copy)]
pub(super) struct Entry<'u> {
    pub(super) unit: &'u Unit<'u>,
    pub(super) index: u32,
}

/// Tells an entry from every other in its object.
pub(super) type EntryId = (UnitNumber, u32);

impl<'u> Entry<'u> {
    #[inline]
    fn die(self) -> &'u Die {
        &self.unit.dies[self.index as usize]
    }

    pub(super) fn id(self) -> EntryId {
        (self.unit.number, self.index)
    }

    #[inline]
    pub(super) fn tag(self) -> gimli::DwTag {
        self.die().tag
    }

    /// The entry around this one, unless that is the unit.
    #[inline]
    pub(super) fn parent(self) -> Option<Self> {
        let index = self.die().parent;
        (index != 0).then_some(Self { index, ..self })
    }

    #[inline]
    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        let (mut index, end) = (self.index + 1, self.die().next);
        std::iter::from_fn(move || {
            let child = (index < end).then_some(Self { index, ..self })?;
            index = child.die().next;
            Some(child)
        })
    }

    #[inline]
    pub(super) fn has(self, at: At) -> bool {
        self.unit.shapes[self.die().shape as usize].slot(at).is_some()
    }

    /// An attribute's description, and the bytes from its start on.
    #[inline(always)]
    fn find(self, at: At) -> Option<(&'u Slot, &'u [u8])> {
        let (unit, die) = (self.unit, self.die());
        let slot = &unit.slots[unit.shapes[die.shape as usize].slot(at)?];
        let offset = match slot.place {
            Place::FromStart(bytes) => die.start + bytes,
            Place::FromEnd(bytes) => die.end - bytes,
            Place::After(count) => self.skip(count)?,
        };
        Some((slot, &unit.bytes[offset as usize..]))
    }

    fn skip(self, count: u32) -> Option<u32> {
        let (unit, die) = (self.unit, self.die());
        let abbreviation = unit.raw.abbreviations.get(unit.shapes[die.shape as usize].code)?;
        let mut reader = self.reader(&unit.bytes[die.start as usize..]);
        reader.skip_attributes(&abbreviation.attributes()[..count as usize]).ok()?;
        Some(die.start + reader.next_offset().0 as u32)
    }

    fn reader(self, bytes: &'u [u8]) -> EntriesRaw<'u, Slice<'u>> {
        let raw = &self.unit.raw;
        EntriesRaw::new(
            Slice::new(bytes, self.unit.endian),
            raw.encoding(),
            &raw.abbreviations,
            UnitOffset(0),
        )
    }

    /// Loading the unit has already stepped over every attribute, so one that is there can be read.
    pub(super) fn attribute(self, at: At) -> Option<Attribute<Slice<'u>>> {
        let (slot, bytes) = self.find(at)?;
        self.reader(bytes).read_attribute(slot.spec).ok()
    }

    pub(super) fn value(self, at: At) -> Option<AttributeValue<Slice<'u>>> {
        self.attribute(at).map(|attribute| attribute.value())
    }

    /// A constant. A negative one is given in two's complement.
    #[inline(always)]
    pub(super) fn number(self, at: At) -> Option<u64> {
        let (slot, bytes) = self.find(at)?;
        match slot.spec.form() {
            gimli::DW_FORM_data1 => Some(bytes[0].into()),
            gimli::DW_FORM_data2 => Some(self.unit.endian.read_u16(bytes).into()),
            gimli::DW_FORM_implicit_const => slot.spec.implicit_const_value().map(|value| value as u64),
            _ => self.any_number(at),
        }
    }

    fn any_number(self, at: At) -> Option<u64> {
        match self.attribute(at)?.raw_value() {
            AttributeValue::Sdata(value) => Some(value as u64),
            AttributeValue::SecOffset(value) => Some(value as u64),
            value => value.udata_value(),
        }
    }

    #[inline]
    pub(super) fn flag(self, at: At) -> bool {
        self.find(at).is_some_and(|(slot, bytes)| slot.spec.form() != gimli::DW_FORM_flag || bytes[0] != 0)
    }

    #[inline(always)]
    pub(super) fn string(self, at: At) -> Result<Option<&'u [u8]>> {
        let Some((slot, bytes)) = self.find(at) else { return Ok(None) };
        let unit = self.unit;
        let from = match slot.spec.form() {
            gimli::DW_FORM_string => Some(bytes),
            gimli::DW_FORM_strp if unit.raw.encoding().format == gimli::Format::Dwarf32 => {
                unit.file.dwarf.debug_str.reader().slice().get(unit.endian.read_u32(bytes) as usize..)
            }
            _ => return self.any_string(at),
        };
        let text = from.and_then(|from| Some(&from[..memchr::memchr(0, from)?]));
        text.ok_or(Fault::Dangling).map(Some)
    }

    fn any_string(self, at: At) -> Result<Option<&'u [u8]>> {
        let string = self.value(at).map(|value| self.unit.file.dwarf.attr_string(&self.unit.raw, value));
        Ok(string.transpose()?.map(|string| string.slice()))
    }

    pub(super) fn address(self, at: At) -> Result<Option<u64>> {
        self.attribute(at).map_or(Ok(None), |value| {
            Ok(self.unit.file.dwarf.attr_address(&self.unit.raw, value.raw_value())?)
        })
    }

    #[inline(always)]
    pub(super) fn reference(self, at: At, units: &'u dyn Units) -> Result<Option<Self>> {
        let Some((slot, bytes)) = self.find(at) else { return Ok(None) };
        match slot.spec.form() {
            gimli::DW_FORM_ref4 => self.unit.entry_at(self.unit.endian.read_u32(bytes) as usize).map(Some),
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
    #[inline]
    fn follow(self, links: &[At], units: &'u dyn Units, wanted: impl Fn(Self) -> bool) -> Result<Self> {
        let mut entry = self;
        for _ in 0..limits::REFERENCE_CHAIN {
            let link = links.iter().find(|&&link| entry.has(link)).filter(|_| !wanted(entry));
            match link.map(|&link| entry.reference(link, units)).transpose()?.flatten() {
                Some(next) => entry = next,
                None => return Ok(entry),
            }
        }
        Err(Fault::Cycle)
    }

    /// The entry that this one is a copy of, or else this one.
    pub(super) fn origin(self, units: &'u dyn Units) -> Result<Self> {
        self.follow(&[At::AbstractOrigin], units, |_| false)
    }

    /// The entry that stands where the source first declares this one.
    #[inline]
    pub(super) fn declaration(self, units: &'u dyn Units) -> Result<Self> {
        self.follow(&[At::AbstractOrigin, At::Signature, At::Specification], units, |_| false)
    }

    /// The entry that gives this one its attribute `at`: itself, its origin or its declaration.
    #[inline]
    pub(super) fn holder(self, at: At, units: &'u dyn Units) -> Result<Self> {
        self.follow(&[At::AbstractOrigin, At::Specification], units, |entry| entry.has(at))
    }

    /// The entry's type, from a type unit if it lives in one.
    #[inline(always)]
    pub(super) fn type_(self, units: &'u dyn Units) -> Result<Option<Self>> {
        match self.reference(At::Type, units)? {
            Some(stub) if stub.has(At::Signature) => stub.reference(At::Signature, units),
            found => Ok(found),
        }
    }
}
