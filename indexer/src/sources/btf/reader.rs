//! The bytes of BTF, as `include/uapi/linux/btf.h` lays them out.
//!
//! A file has a header, a list of entries and a table of strings. Entries are numbered from 1, and 0 is `void`.
//! A module's BTF is *split*: its numbers and its string offsets go on from those of the kernel's.

use crate::error::BtfFault;
use crate::limits;

pub(super) type Result<T> = std::result::Result<T, BtfFault>;

/// The magic number, little-endian, and then version 1.
const SIGNATURE: &[u8] = &[0x9f, 0xeb, 1];
/// The shortest header. From Linux 7.1 on, it also locates a table of the size of each kind of entry.
const HEADER_SIZE: usize = 24;
/// Every entry starts with three words: its name, its kind and count, and a size or a type.
const ENTRY_SIZE: usize = 12;

/// The number of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Id(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Integer,
    Pointer,
    Array,
    Struct,
    Union,
    Enum,
    /// A struct or a union that is only declared.
    Forward,
    Typedef,
    Volatile,
    Const,
    Restrict,
    Function,
    Prototype,
    Variable,
    Section,
    Float,
    DeclarationTag,
    TypeTag,
    Enum64,
    /// A later kind, which the file's own table of sizes lets a reader pass over.
    Skipped,
}

/// The kinds from code 1 on, each with its bytes after the first three words, and those of each of its items.
const KINDS: [(Kind, usize, usize); 19] = [
    (Kind::Integer, 4, 0),
    (Kind::Pointer, 0, 0),
    (Kind::Array, 12, 0),
    (Kind::Struct, 0, 12),
    (Kind::Union, 0, 12),
    (Kind::Enum, 0, 8),
    (Kind::Forward, 0, 0),
    (Kind::Typedef, 0, 0),
    (Kind::Volatile, 0, 0),
    (Kind::Const, 0, 0),
    (Kind::Restrict, 0, 0),
    (Kind::Function, 0, 0),
    (Kind::Prototype, 0, 8),
    (Kind::Variable, 4, 0),
    (Kind::Section, 0, 12),
    (Kind::Float, 0, 0),
    (Kind::DeclarationTag, 4, 0),
    (Kind::TypeTag, 0, 0),
    (Kind::Enum64, 0, 12),
];

/// The word at `position`, counted in words, or 0 past the end.
fn word(bytes: &[u8], position: usize) -> u32 {
    bytes.as_chunks().0.get(position).map_or(0, |&word| u32::from_le_bytes(word))
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) kind: Kind,
    /// One bit whose meaning depends on the kind.
    pub(super) flag: bool,
    pub(super) name: u32,
    size_or_type: u32,
    rest: &'a [u8],
}

pub(super) struct Member {
    pub(super) name: u32,
    pub(super) type_id: Id,
    pub(super) bit_offset: u32,
    /// 0 unless it is a bitfield.
    pub(super) bit_size: u32,
}

impl<'a> Entry<'a> {
    /// The bytes of a number, an enum, a struct or a union.
    pub(super) fn size(self) -> u64 {
        self.size_or_type.into()
    }

    /// The type that it points to, holds, names, qualifies, returns or has. It is `void` for other kinds.
    pub(super) fn target(self) -> Id {
        use Kind::*;
        Id(match self.kind {
            Array => word(self.rest, 0),
            Pointer | Typedef | Volatile | Const | Restrict | TypeTag | Function | Prototype | Variable => {
                self.size_or_type
            }
            _ => 0,
        })
    }

    /// Whether it is its target under another name, or with a qualifier or a tag.
    pub(super) fn is_alias(self) -> bool {
        matches!(self.kind, Kind::Typedef | Kind::Volatile | Kind::Const | Kind::Restrict | Kind::TypeTag)
    }

    pub(super) fn is_record(self) -> bool {
        matches!(self.kind, Kind::Struct | Kind::Union)
    }

    pub(super) fn array_length(self) -> u64 {
        word(self.rest, 2).into()
    }

    pub(super) fn is_signed_integer(self) -> bool {
        word(self.rest, 0) >> 24 & 1 != 0
    }

    /// The first bit and the width of an integer. Before 2019, this was how BTF gave a bitfield.
    pub(super) fn integer_bits(self) -> (u32, u32) {
        (word(self.rest, 0) >> 16 & 0xff, word(self.rest, 0) & 0xff)
    }

    /// Nothing unless it is a struct or a union.
    pub(super) fn members(self) -> impl Iterator<Item = Member> + 'a {
        let items = if self.is_record() { self.rest } else { &[] };
        items.chunks_exact(12).map(move |item| {
            let place = word(item, 2);
            let (bit_offset, bit_size) =
                if self.flag { (place & 0xff_ffff, place >> 24) } else { (place, 0) };
            Member { name: word(item, 0), type_id: Id(word(item, 1)), bit_offset, bit_size }
        })
    }

    /// The name and the type of each parameter of a prototype. A last one of type `void` stands for `...`.
    pub(super) fn parameters(self) -> impl Iterator<Item = (u32, Id)> + 'a {
        let items = if self.kind == Kind::Prototype { self.rest } else { &[] };
        items.chunks_exact(8).map(|item| (word(item, 0), Id(word(item, 1))))
    }

    /// The name and the bits of each constant of an enum.
    pub(super) fn enumerators(self) -> impl ExactSizeIterator<Item = (u32, u64)> + 'a {
        let items = self.rest.chunks_exact(if self.kind == Kind::Enum64 { 12 } else { 8 });
        items.map(|item| (word(item, 0), u64::from(word(item, 2)) << 32 | u64::from(word(item, 1))))
    }
}

/// The BTF of a kernel or a module. Every name and number in it has been checked to lead somewhere.
pub(crate) struct Btf<'a> {
    /// The kernel's, if this is a module's.
    pub(super) base: Option<&'a Btf<'a>>,
    first_id: u32,
    first_string: usize,
    entries: Vec<Entry<'a>>,
    strings: &'a str,
}

impl<'a> Btf<'a> {
    pub(super) fn parse(bytes: &'a [u8], base: Option<&'a Btf<'a>>) -> Result<Self> {
        if !bytes.iter().zip(SIGNATURE).all(|(found, expected)| found == expected) {
            return Err(BtfFault::NotBtf);
        }
        let header_size = (word(bytes, 1) as usize).max(HEADER_SIZE);
        let (header, body) = bytes.split_at_checked(header_size).ok_or(BtfFault::CutShort)?;
        let section = |position| {
            let (start, size) = (word(header, position) as usize, word(header, position + 1) as usize);
            body.get(start..).and_then(|rest| rest.get(..size)).ok_or(BtfFault::CutShort)
        };
        let first_id = base.map_or(1, |base| base.ids().end);
        let btf = Self {
            base,
            first_id,
            first_string: base.map_or(0, |base| base.strings.len()),
            entries: split_entries(section(2)?, section(6)?, first_id)?,
            strings: str::from_utf8(section(4)?).map_err(|_| BtfFault::Strings)?,
        };
        btf.check_references()?;
        Ok(btf)
    }

    fn check_references(&self) -> Result<()> {
        if self.strings.split('\0').any(|name| name.len() > limits::BTF_NAME) {
            return Err(BtfFault::Strings);
        }
        let (ids, names) = (self.ids().end, self.first_string + self.strings.len());
        for (id, entry) in self.entries() {
            let exists = |name: u32, target: Id| (name as usize) < names && target.0 < ids;
            let is_whole = match entry.kind {
                Kind::Skipped => true,
                Kind::Enum | Kind::Enum64 => {
                    exists(entry.name, Id(0)) && entry.enumerators().all(|(name, _)| exists(name, Id(0)))
                }
                _ => {
                    exists(entry.name, entry.target())
                        && entry.members().all(|member| exists(member.name, member.type_id))
                        && entry.parameters().all(|(name, type_id)| exists(name, type_id))
                }
            };
            if !is_whole {
                return Err(BtfFault::Dangling(id.0));
            }
        }
        Ok(())
    }

    /// The numbers of its own entries.
    pub(super) fn ids(&self) -> std::ops::Range<u32> {
        self.first_id..self.first_id + self.entries.len() as u32
    }

    /// Its own entries, in order.
    pub(super) fn entries(&self) -> impl Iterator<Item = (Id, Entry<'a>)> {
        self.ids().map(Id).zip(self.entries.iter().copied())
    }

    /// `None` is `void`.
    pub(super) fn entry(&self, id: Id) -> Option<Entry<'a>> {
        match id.0.checked_sub(self.first_id) {
            Some(position) => self.entries.get(position as usize).copied(),
            None => self.base?.entry(id),
        }
    }

    /// The string at `offset`. That of something without a name is empty.
    pub(super) fn name(&self, offset: u32) -> &'a str {
        match (offset as usize).checked_sub(self.first_string) {
            Some(start) => {
                let rest = self.strings.get(start..).unwrap_or_default();
                &rest[..memchr::memchr(0, rest.as_bytes()).unwrap_or(rest.len())]
            }
            None => self.base.map_or("", |base| base.name(offset)),
        }
    }
}

/// `layouts` has four bytes for each kind, of which the first two are the sizes that [`KINDS`] has.
fn split_entries<'a>(mut bytes: &'a [u8], layouts: &[u8], first_id: u32) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    while !bytes.is_empty() {
        let (head, tail) = bytes.split_at_checked(ENTRY_SIZE).ok_or(BtfFault::CutShort)?;
        let info = word(head, 1);
        let (code, count) = ((info >> 24 & 0x7f) as usize, (info & 0xff_ffff) as usize);
        let (kind, fixed, each) = match (KINDS.get(code.wrapping_sub(1)), layouts.get(code * 4..code * 4 + 2))
        {
            (Some(&known), _) => known,
            (None, Some(&[fixed, each])) if code > 0 => (Kind::Skipped, fixed.into(), each.into()),
            _ => return Err(BtfFault::UnknownKind { id: first_id + entries.len() as u32, kind: code as u8 }),
        };
        let rest;
        (rest, bytes) = tail.split_at_checked(fixed + each * count).ok_or(BtfFault::CutShort)?;
        entries.push(Entry {
            kind,
            flag: info >> 31 != 0,
            name: word(head, 0),
            size_or_type: word(head, 2),
            rest,
        });
    }
    Ok(entries)
}
