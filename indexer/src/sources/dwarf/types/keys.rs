//! The keys by which types are merged.
//!
//! A reference to a named struct, union or enum is keyed by the name alone. That breaks every cycle,
//! and gives a struct one key whether the types that it points to are defined in this unit or only
//! declared. Each definition is keyed by its layout, so two with one name stay two.

use probedex_schema::TypeKind;

use super::{Types, tags};
use crate::draft::Key;
use crate::error::Fault;
use crate::limits;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::names::{self, spelling, templates};
use crate::sources::dwarf::reader::arrays::{Dimension, dimensions};
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;
use crate::sources::dwarf::reader::type_entries::{
    Placement, enumerators, is_irregular, is_member, is_signed, is_tagged, kind_of, placement, ref_qualifier,
};
use crate::sources::dwarf::reader::variant_parts::{discriminant, tag_member, variants};

/// A type's summary: all that a reference to it needs to know.
#[derive(Clone, Copy)]
pub(super) struct KeyAndSize {
    pub(super) key: Key,
    /// `UNKNOWN` where the type has none.
    pub(super) size: u64,
}

const UNKNOWN: u64 = u64::MAX;
pub(super) const VOID: KeyAndSize = KeyAndSize { key: Key::NONE, size: UNKNOWN };

impl<'u> Types<'u> {
    #[inline(always)]
    pub(super) fn summary_of_type_of(&mut self, holder: Entry<'u>) -> Result<KeyAndSize> {
        holder.reference(At::Type, self.units)?.map_or(Ok(VOID), |entry| self.summary(entry))
    }

    #[inline(always)]
    pub(super) fn summary(&mut self, entry: Entry<'u>) -> Result<KeyAndSize> {
        if entry.unit.number == self.unit.number && self.own[entry.index as usize].key != Key::NONE {
            Ok(self.own[entry.index as usize])
        } else {
            self.summarize(entry)
        }
    }

    fn summarize(&mut self, entry: Entry<'u>) -> Result<KeyAndSize> {
        let is_own = entry.unit.number == self.unit.number;
        if !is_own && let Some(&summary) = self.foreign.get(&entry.id()) {
            return Ok(summary);
        }
        self.depth += 1;
        if self.depth > limits::REFERENCE_CHAIN {
            return Err(Fault::Cycle);
        }
        let summary = self.compute_summary(entry.in_type_unit(self.units)?)?;
        self.depth -= 1;
        if is_own {
            self.own[entry.index as usize] = summary;
        } else {
            self.foreign.insert(entry.id(), summary);
        }
        Ok(summary)
    }

    /// The summary of the type that `outer` points to, holds, names or qualifies.
    #[inline(always)]
    pub(super) fn target_summary(&mut self, outer: Entry<'u>) -> Result<KeyAndSize> {
        let Some((pointer, space)) = tags::handed_down(outer, self.units)? else {
            return self.summary_of_type_of(outer);
        };
        let untagged = self.summary(pointer)?;
        Ok(KeyAndSize { key: untagged.key.and(Key::NONE, space as u64), ..untagged })
    }

    fn compute_summary(&mut self, entry: Entry<'u>) -> Result<KeyAndSize> {
        let (kind, stated_size) = (kind_of(entry), entry.number(At::ByteSize));
        if is_tagged(kind) {
            let key = match self.name_key(entry)? {
                Some(key) => {
                    if entry.unit.number != self.unit.number && !entry.unit.is_compile_unit() {
                        self.reached.push(entry);
                    }
                    key
                }
                None => self.anonymous_key(entry)?,
            };
            return Ok(KeyAndSize { key, size: stated_size.unwrap_or(UNKNOWN) });
        }
        let target = if self.points_to_itself(entry)? { VOID } else { self.target_summary(entry)? };
        if kind == TypeKind::Array {
            let dimensions = dimensions(entry, known_size(target.size), self.unit.language);
            return Ok(array_summary(array_name(entry)?, &dimensions, target));
        }
        let mut key = Key::NONE.and(target.key, entry.tag().0.into());
        if entry.tag() == gimli::DW_TAG_ptr_to_member_type {
            return self.member_pointer_summary(entry, key);
        }
        if entry.has(At::Name) {
            key = key.and(entry.name_key()?, stated_size.unwrap_or(UNKNOWN));
            key = key.and(self.scope_key(entry)?, entry.number(At::Encoding).unwrap_or(0));
        }
        match kind {
            TypeKind::Pointer => {
                if let Some(space) = tags::address_space(entry, self.units)? {
                    key = key.and(Key::NONE, space as u64);
                }
            }
            TypeKind::Typedef | TypeKind::Qualified => {}
            // Fortran's strings have no name to tell their lengths apart.
            _ => key = key.and(Key::exact(is_irregular(entry).into()), stated_size.unwrap_or(UNKNOWN)),
        }
        let size = match kind {
            TypeKind::Pointer | TypeKind::Reference => entry.unit.raw.header.address_size().into(),
            TypeKind::Typedef | TypeKind::Qualified => target.size,
            // Go names each function type, and one can be among its own parameters.
            TypeKind::Function if self.is_go() => UNKNOWN,
            TypeKind::Function => {
                for parameter in entry.children() {
                    key = key
                        .and(self.summary_of_type_of(parameter)?.key, parameter.flag(At::Artificial).into());
                }
                let marks = (ref_qualifier(entry), spelling::lacks_prototype(entry, self.unit.language));
                if marks != (None, false) {
                    key = key.and(Key::of(marks), 0);
                }
                UNKNOWN
            }
            _ => UNKNOWN,
        };
        Ok(KeyAndSize { key, size: stated_size.unwrap_or(size) })
    }

    fn scope_key(&self, entry: Entry<'u>) -> Result<Key> {
        if entry.parent().is_none() && !entry.has(At::Specification) {
            return Ok(Key::NONE);
        }
        let mut around = names::surroundings(entry, self.units)?;
        // A struct that a prototype mentions first is still the one that the file defines later.
        around.function.take_if(|_| entry.flag(At::Declaration));
        Ok(if around == Default::default() { Key::NONE } else { Key::of(around) })
    }

    /// The key by which others refer to a named struct, union or enum.
    pub(super) fn name_key(&self, entry: Entry<'u>) -> Result<Option<Key>> {
        let kind = kind_of(entry);
        if !is_tagged(kind) {
            return Ok(None);
        }
        let name = templates::whole_name(entry.declaration(self.units)?, self.units)?;
        // A C or C++ type of the same name, such as `struct string`, is spelled differently.
        let is_go = entry.unit.language == Some(gimli::DW_LANG_Go);
        let flavor = kind as u64 | u64::from(self.is_rust(entry)) << 8 | u64::from(is_go) << 9;
        name.map(|name| Ok(self.scope_key(entry)?.and(Key::of(&*name), flavor))).transpose()
    }

    /// A unit that others share does not say what its language is.
    pub(super) fn is_rust(&self, entry: Entry<'u>) -> bool {
        entry.unit.language.or(self.unit.language) == Some(gimli::DW_LANG_Rust)
    }

    /// The key of a struct's, union's or enum's content.
    pub(super) fn layout_key(&mut self, entry: Entry<'u>, name: Key) -> Result<Key> {
        self.fold_layout(entry, name, Entry::name_key)
    }

    /// A cheaper stand-in for [`Self::layout_key`], by which a thread knows a definition that it has met
    /// before. Where the linker has merged equal strings, it hashes the offsets of the members' names and not
    /// their text. Equal fingerprints mean equal layouts, but equal layouts can have different fingerprints.
    pub(super) fn layout_fingerprint(&mut self, entry: Entry<'u>, name: Key) -> Result<Key> {
        if entry.unit.file.has_merged_strings() {
            self.fold_layout(entry, name, Entry::name_fingerprint)
        } else {
            self.layout_key(entry, name)
        }
    }

    /// A struct, union or enum without a name can be referred to only by its layout.
    fn anonymous_key(&mut self, entry: Entry<'u>) -> Result<Key> {
        let fingerprint = self.layout_fingerprint(entry, Key::NONE)?;
        if !entry.unit.file.has_merged_strings() {
            return Ok(fingerprint);
        }
        if let Some(&known) = self.cache.anonymous.get(&fingerprint) {
            return Ok(known);
        }
        let key = self.layout_key(entry, Key::NONE)?;
        self.cache.anonymous.insert(fingerprint, key);
        Ok(key)
    }

    fn fold_layout(
        &mut self,
        entry: Entry<'u>,
        name: Key,
        name_of: impl Fn(Entry<'u>) -> Result<Key>,
    ) -> Result<Key> {
        let mut key = Key::NONE
            .and(name, entry.tag().0.into())
            .and(Key::NONE, entry.number(At::ByteSize).unwrap_or(UNKNOWN));
        if entry.tag() == gimli::DW_TAG_enumeration_type {
            for enumerator in enumerators(entry) {
                key = key.and(name_of(enumerator)?, enumerator.number(At::ConstValue).unwrap_or(0));
            }
            return Ok(key.and(Key::NONE, is_signed(entry, self.units)?.into()));
        }
        for member in entry.children() {
            let (summary, Placement { bit_offset, bit_size }) = match member.as_plain_member() {
                Some((own_type, bytes)) => {
                    (self.summary(own_type?)?, Placement { bit_offset: Some(bytes * 8), bit_size: None })
                }
                None if is_member(&member) => self
                    .summary_of_type_of(member)
                    .map(|summary| (summary, placement(member, summary.size)))?,
                None => {
                    if member.tag() == gimli::DW_TAG_variant_part && self.is_rust(member) {
                        key = self.fold_variants(member, key)?;
                    }
                    continue;
                }
            };

            key = key.and(name_of(member)?, bit_offset.unwrap_or(UNKNOWN)).and(summary.key, summary.size);
            if let Some(bit_size) = bit_size {
                key = key.and(Key::NONE, bit_size);
            }
        }
        Ok(key)
    }

    /// Two versions of a crate can give one enum different variants.
    #[cold]
    fn fold_variants(&mut self, part: Entry<'u>, mut key: Key) -> Result<Key> {
        if let Some(tag) = tag_member(part) {
            key = key.and(self.key_for(tag)?, tag.number(At::MemberLocation).unwrap_or(0));
        }
        for (variant, fields) in variants(part) {
            key = key.and(Key::of(discriminant(variant, false)), 0).and(self.key_for(fields)?, 0);
        }
        Ok(key)
    }
}

/// In Go, `type Key [16]byte` and `[16]byte` are two arrays that differ only in their names.
pub(super) fn array_name(array: Entry<'_>) -> Result<Key> {
    if array.has(At::Name) { array.name_key() } else { Ok(Key::NONE) }
}

pub(super) fn array_summary(name: Key, dimensions: &[Dimension], element: KeyAndSize) -> KeyAndSize {
    let (mut key, mut size) =
        (name.and(element.key, gimli::DW_TAG_array_type.0.into()), known_size(element.size));
    for dimension @ &Dimension { count, first_index, stride, is_irregular } in dimensions {
        let is_as_in_c = first_index.is_none() && stride.is_none() && !is_irregular;
        key = key.and(if is_as_in_c { Key::NONE } else { Key::of(dimension) }, count.unwrap_or(UNKNOWN));
        size = size.and_then(|size| size.checked_mul(count.unwrap_or(0)));
    }
    KeyAndSize { key, size: size.unwrap_or(UNKNOWN) }
}

pub(super) fn known_size(size: u64) -> Option<u64> {
    (size != UNKNOWN).then_some(size)
}

#[cfg(test)]
mod tests {
    use gimli::{
        DW_AT_byte_size, DW_AT_data_member_location, DW_AT_declaration, DW_AT_name, DW_AT_type,
        DW_TAG_member, DW_TAG_structure_type,
    };

    use super::*;
    use crate::sources::dwarf::handmade::Program;
    use crate::sources::dwarf::handmade::Value::{Byte, Reference, Text};

    /// `struct NAME { struct TARGET *MEMBER; }`, with the member at `offset`.
    #[derive(Clone, Copy)]
    struct Source {
        name: &'static str,
        member: &'static str,
        offset: u8,
        target: &'static str,
        is_target_defined: bool,
    }

    const USUAL: Source =
        Source { name: "list", member: "head", offset: 0, target: "node", is_target_defined: false };

    /// The key by which the struct is referred to, and that of its definition.
    fn keys(source: Source) -> (Key, Key) {
        let target =
            if source.is_target_defined { (DW_AT_byte_size, Byte(0)) } else { (DW_AT_declaration, Byte(1)) };
        let member = [
            (DW_AT_name, Text(source.member)),
            (DW_AT_type, Reference(3)),
            (DW_AT_data_member_location, Byte(source.offset)),
        ];
        let program = Program::new(
            &[
                (1, DW_TAG_structure_type, &[(DW_AT_name, Text(source.name)), (DW_AT_byte_size, Byte(16))]),
                (2, DW_TAG_member, &member),
                (1, gimli::DW_TAG_pointer_type, &[(DW_AT_type, Reference(4))]),
                (1, DW_TAG_structure_type, &[(DW_AT_name, Text(source.target)), target]),
            ],
            &[],
        );
        program.with_unit(|unit, units| {
            let mut types =
                Types::new(Default::default(), unit, units, Default::default(), Default::default());
            types.define_among(unit, &[1, 3, 4])?;
            let reference = types.summary(unit.entry(1))?.key;
            let (.., definitions) = types.finish();
            Ok((reference, definitions[0]))
        })
    }

    #[test]
    fn a_reference_is_keyed_by_name_and_a_definition_by_layout() {
        // Whether the reference stays the same, and whether the definition does.
        let cases = [
            ("another unit", USUAL, true, true),
            ("the target is defined", Source { is_target_defined: true, ..USUAL }, true, true),
            ("another target", Source { target: "page", ..USUAL }, true, false),
            ("another member", Source { member: "tail", ..USUAL }, true, false),
            ("another offset", Source { offset: 8, ..USUAL }, true, false),
            ("another name", Source { name: "queue", ..USUAL }, false, false),
        ];
        let usual = keys(USUAL);
        for (name, source, same_reference, same_definition) in cases {
            let found = keys(source);
            assert_eq!((found.0 == usual.0, found.1 == usual.1), (same_reference, same_definition), "{name}");
        }
    }

    #[test]
    fn arrays_differ_by_their_dimensions() {
        let array = |counts: &[Option<u64>]| {
            let dimensions: Vec<_> =
                counts.iter().map(|&count| Dimension { count, ..Dimension::default() }).collect();
            array_summary(Key::NONE, &dimensions, KeyAndSize { key: Key::of("int"), size: 4 })
        };
        let all = [
            array(&[Some(2), Some(3)]),
            array(&[Some(3), Some(2)]),
            array(&[Some(6)]),
            array(&[Some(0)]),
            array(&[None]),
        ];
        assert_eq!(all.map(|array| array.size), [24, 24, 24, 0, 0]);
        let keys: std::collections::BTreeSet<Key> = all.iter().map(|array| array.key).collect();
        assert_eq!(keys.len(), all.len());
    }
}
