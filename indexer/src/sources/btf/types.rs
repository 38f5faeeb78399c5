//! Drafts of BTF's types.
//!
//! BTF has merged equal types already, so a type's key is its number. A struct that is only declared is keyed
//! by its name, as in DWARF, and the merge ties it to its definition.

use probedex_schema::{AddressSpace, ObjectId, TypeKind};

use super::reader::{Btf, Entry, Id, Kind, Member};
use super::shapes::{self, WORD, untagged};
use super::spelling::spell;
use crate::draft::{DraftMember, DraftType, Key};

/// The types of one object.
#[derive(Clone, Copy)]
pub(super) struct Types<'a> {
    pub(super) btf: &'a Btf<'a>,
    object: ObjectId,
    /// `None` if the BTF says which types have a sign. Otherwise, whether a plain `char` has one.
    assumed_char_sign: Option<bool>,
}

/// pahole recorded no sign for `char` types or enums before version 1.24. `signed char` shows which it was.
fn records_signs(btf: &Btf<'_>) -> bool {
    let is_signed_char =
        |entry: &Entry<'_>| entry.kind == Kind::Integer && btf.name(entry.name) == "signed char";
    btf.entries().map(|(_, entry)| entry).find(is_signed_char).is_none_or(Entry::is_signed_integer)
}

fn kind_of(entry: Entry<'_>) -> Option<TypeKind> {
    Some(match entry.kind {
        Kind::Integer => TypeKind::Integer,
        Kind::Float => TypeKind::Float,
        Kind::Pointer => TypeKind::Pointer,
        Kind::Array => TypeKind::Array,
        Kind::Union => TypeKind::Union,
        Kind::Forward if entry.flag => TypeKind::Union,
        Kind::Struct | Kind::Forward => TypeKind::Struct,
        Kind::Enum | Kind::Enum64 => TypeKind::Enum,
        Kind::Typedef => TypeKind::Typedef,
        Kind::Volatile | Kind::Const | Kind::Restrict => TypeKind::Qualified,
        Kind::Prototype => TypeKind::Function,
        _ => return None,
    })
}

fn is_declaration(entry: Entry<'_>) -> bool {
    entry.kind == Kind::Forward || entry.kind == Kind::Enum && entry.enumerators().len() == 0
}

impl<'a> Types<'a> {
    pub(super) fn new(btf: &'a Btf<'a>, object: ObjectId, char_is_signed: bool) -> Self {
        let assumed_char_sign = (!records_signs(btf.base.unwrap_or(btf))).then_some(char_is_signed);
        Self { btf, object, assumed_char_sign }
    }

    /// `None` for `void`.
    pub(super) fn key(self, id: Id) -> Option<Key> {
        let id = untagged(self.btf, id);
        let entry = self.btf.entry(id)?;
        if is_declaration(entry) {
            return self.name_key(entry);
        }
        let owner = if self.btf.ids().contains(&id.0) { self.object.0 } else { 0 };
        Some(Key::exact(u64::from(owner) << 32 | u64::from(id.0)))
    }

    fn name(self, offset: u32) -> Option<&'a str> {
        Some(self.btf.name(offset)).filter(|name| !name.is_empty())
    }

    fn name_key(self, entry: Entry<'_>) -> Option<Key> {
        let kind = kind_of(entry)
            .filter(|kind| matches!(kind, TypeKind::Struct | TypeKind::Union | TypeKind::Enum))?;
        Some(Key::of((kind, self.name(entry.name)?)))
    }

    /// The drafts for the entry `id`. Every function has a prototype, and the index needs only those that
    /// have a typedef, so that drafts them.
    pub(super) fn drafts(self, id: Id) -> impl Iterator<Item = (Key, Box<DraftType>)> {
        let is_prototype = |id| self.btf.entry(id).is_some_and(|entry| entry.kind == Kind::Prototype);
        let alias = self.btf.entry(id).filter(|entry| entry.is_alias());
        let prototype = alias.map(Entry::target).filter(|&target| is_prototype(target));
        let own = Some(id).filter(|&id| !is_prototype(id));
        own.into_iter().chain(prototype).filter_map(move |id| self.draft(id))
    }

    fn draft(self, id: Id) -> Option<(Key, Box<DraftType>)> {
        let entry = self.btf.entry(id)?;
        let mut draft = DraftType::new(kind_of(entry)?, spell(self.btf, id));
        draft.name = self.name(entry.name).map(Into::into);
        draft.declared = is_declaration(entry);
        if draft.declared {
            return Some((self.key(id)?, draft.into()));
        }
        draft.name_key = self.name_key(entry);
        match draft.kind {
            TypeKind::Pointer => {
                draft.size = Some(WORD);
                draft.address_space = self.address_space(entry);
                let target = self.btf.entry(untagged(self.btf, entry.target()));
                if target.is_some_and(|target| target.kind != Kind::Prototype) {
                    draft.target = self.key(entry.target());
                }
            }
            TypeKind::Array => {
                draft.target = self.key(entry.target());
                // BTF writes a flexible array as one of length 0.
                draft.count = Some(entry.array_length()).filter(|&length| length > 0);
            }
            TypeKind::Typedef | TypeKind::Qualified => draft.target = self.key(entry.target()),
            TypeKind::Function => {}
            _ => {
                draft.size = Some(entry.size());
                draft.signed = self.is_signed(entry);
                draft.members = entry.members().map(|member| self.member(member)).collect();
                draft.enumerators = self.enumerators(entry, draft.signed);
            }
        }
        Some((self.key(id)?, draft.into()))
    }

    /// The kernel's `__user`, `__percpu` and `__iomem` are tags between a pointer and its target.
    fn address_space(self, pointer: Entry<'_>) -> Option<AddressSpace> {
        let targets =
            std::iter::successors(self.btf.entry(pointer.target()), |tag| self.btf.entry(tag.target()));
        let mut tags = targets.take_while(|entry| entry.kind == Kind::TypeTag);
        tags.find_map(|tag| {
            AddressSpace::ALL.iter().copied().find(|space| space.label() == self.btf.name(tag.name))
        })
    }

    fn is_signed(self, entry: Entry<'_>) -> bool {
        match (entry.kind, self.assumed_char_sign, self.btf.name(entry.name)) {
            (Kind::Integer, Some(_), "signed char") => true,
            (Kind::Integer, Some(is_signed), "char") => is_signed,
            (Kind::Integer, ..) => entry.is_signed_integer(),
            // C makes an enum signed if a constant is negative. Those are small, where a flag or a mask that has
            // the highest bit is not. `__NETDEV_TX_MIN` is there just to make its enum signed.
            (Kind::Enum, Some(_), _) => entry.enumerators().any(|(name, bits)| {
                (-4096..0).contains(&(bits as i32))
                    || bits as i32 == i32::MIN && self.btf.name(name).ends_with("MIN")
            }),
            (Kind::Enum | Kind::Enum64, ..) => entry.flag,
            _ => false,
        }
    }

    fn enumerators(self, entry: Entry<'_>, is_signed: bool) -> Vec<(String, i64)> {
        let value = |bits: u64| {
            if entry.kind == Kind::Enum && is_signed { i64::from(bits as i32) } else { bits as i64 }
        };
        // Before BTF had `Enum64`, it kept the low half of each constant of a 64-bit enum.
        let has_whole_values = entry.kind == Kind::Enum64 || entry.kind == Kind::Enum && entry.size() <= 4;
        let constants = entry.enumerators().filter(|_| has_whole_values);
        constants.map(|(name, bits)| (self.btf.name(name).into(), value(bits))).collect()
    }

    fn member(self, Member { name, type_id, bit_offset, mut bit_size }: Member) -> DraftMember {
        let mut bit_offset = u64::from(bit_offset);
        if let Some(integer) = shapes::bare(self.btf, type_id).filter(|entry| entry.kind == Kind::Integer) {
            let (first, width) = integer.integer_bits();
            if bit_size == 0 && u64::from(width) < integer.size() * 8 {
                (bit_offset, bit_size) = (bit_offset + u64::from(first), width);
            }
        }
        DraftMember {
            name: self.name(name).map(Into::into),
            type_key: self.key(type_id),
            bit_offset: Some(bit_offset),
            bit_size: (bit_size > 0).then_some(bit_size.into()),
            size: shapes::size(self.btf, type_id),
            is_embedded: false,
        }
    }
}
