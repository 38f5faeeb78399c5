//! What the walk produces. Threads cannot agree on ids as they go, so a draft names the things
//! that units share by a hash of their content.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use probedex_schema::{
    Address, AddressRange, Block, Codegen, Declaration, Enumerator, File, LineBlock, Location, LocationId,
    LocationRange, Member, Point, Refusal, Role, Type,
};

use super::catalog::UnitNumber;
use super::types::TypePool;
use super::unit::Tables;

/// A hash of content. Equal keys are taken for equal content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(u64);

impl Key {
    /// The key of nothing.
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(crate) fn of(content: impl Hash) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(content))
    }

    /// The key of content that fits in one.
    pub(crate) fn exact(content: u64) -> Self {
        Self(content)
    }

    /// The key of this one's content followed by `other`'s and by a number.
    #[inline(always)]
    pub(crate) fn and(self, other: Self, number: u64) -> Self {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        // The constants are digits of pi. The inner product does not wait for the key so far.
        let added = fold(other.0 ^ 0x243f_6a88_85a3_08d3, number ^ 0x1319_8a2e_0370_7344);
        Self(fold(self.0 ^ added, 0xa409_3822_299f_31d1))
    }
}

/// A record whose type is still a key.
pub(crate) struct Typed<R> {
    pub(crate) record: R,
    pub(crate) type_key: Option<Key>,
}

pub(crate) struct DraftType {
    /// With the key of its target.
    pub(crate) head: Typed<Type>,
    /// For the definition of a named struct, union or enum, the key by which others refer to it.
    pub(crate) name_key: Option<Key>,
    pub(crate) members: Vec<Typed<Member>>,
    pub(crate) enumerators: Vec<Enumerator>,
}

pub(crate) struct DraftDeclaration {
    /// With the key of its return type.
    pub(crate) head: Typed<Declaration>,
    pub(crate) file: Option<Key>,
    pub(crate) variables: Vec<DraftVariable>,
}

pub(crate) struct DraftVariable {
    pub(crate) name: CompactString,
    /// `Key::NONE` if it has no type.
    pub(crate) type_key: Key,
    pub(crate) line: u32,
    pub(crate) parameter: bool,
    pub(crate) nested: bool,
}

/// A [`LocationRange`] in little room, since a kernel has millions.
#[derive(Clone, Copy)]
pub(crate) struct DraftLocation {
    pub(crate) variable: u32,
    pub(crate) location: LocationId,
    /// Bytes from the instance's entry, and a view.
    pub(crate) start: (i32, u32),
    pub(crate) end: (i32, u32),
}

impl DraftLocation {
    pub(crate) fn expand(self, entry: Address, location: LocationId) -> LocationRange {
        let point = |(offset, view): (i32, u32)| Point { address: entry.plus(offset as u64), view };
        LocationRange { variable: self.variable, start: point(self.start), end: point(self.end), location }
    }
}

/// What one thread has met, across all the units that it walked.
#[derive(Default)]
pub(crate) struct Pool {
    /// Absent while a walk has it.
    pub(crate) types: Option<TypePool>,
    pub(crate) declarations: HashMap<Key, Box<DraftDeclaration>>,
    /// By the way that a unit spells the path, with the key of the whole path.
    pub(crate) files: HashMap<Key, (Key, File)>,
    pub(crate) locations: LocationPool,
    /// The declarations and constants that headers give to many units.
    pub(super) globals: HashMap<Key, Arc<DraftGlobal>>,
    /// The lists of the last unit, emptied. A walk fills these and keeps copies of the exact size.
    pub(super) scratch: DraftUnit,
    pub(super) tables: Tables,
}

/// The locations that one thread has met, by ids that hold in this pool alone.
#[derive(Default)]
pub(crate) struct LocationPool {
    pub(crate) list: Vec<(Key, Location)>,
    /// How often each is used.
    pub(crate) uses: Vec<u32>,
    ids: HashMap<Key, LocationId>,
}

impl LocationPool {
    pub(crate) fn id(&mut self, location: Location) -> LocationId {
        let key = Key::of(&location);
        *self.ids.entry(key).or_insert_with(|| {
            self.list.push((key, location));
            self.uses.push(0);
            LocationId(self.uses.len() as u32 - 1)
        })
    }
}

pub(crate) struct DraftInstance {
    pub(crate) declaration: Key,
    pub(crate) entry: Point,
    /// Places in [`DraftUnit::instances`].
    pub(crate) body: Option<u32>,
    pub(crate) parent: Option<u32>,
    pub(crate) call_file: Option<Key>,
    pub(crate) call_line: u32,
    pub(crate) role: Role,
    pub(crate) refusal: Option<Refusal>,
    /// Whether an earlier unit describes the same code.
    pub(crate) duplicate: bool,
    /// Whether it is in a body that several functions of the source share.
    pub(crate) shares_code: bool,
    /// The unit whose statics and types it sees.
    pub(crate) home: UnitNumber,
    /// Parts of the unit's lists.
    pub(crate) ranges: Range<u32>,
    pub(crate) locations: Range<u32>,
    pub(crate) in_fixed_slots: Range<u32>,
    pub(crate) blocks: Range<u32>,
}

pub(crate) struct DraftBody {
    /// It, then the copies inlined in it, as places in [`DraftUnit::instances`].
    pub(crate) instances: Range<u32>,
    /// Its mangled name, or else its name.
    pub(crate) linked_as: String,
    /// Its symbol, where that is not the function's name.
    pub(crate) symbol: Option<String>,
    pub(crate) is_mangled: bool,
}

/// A function that the source defines and the DWARF gives no code. It was dropped, or folded into another.
pub(crate) struct CodelessFunction {
    /// The key of its mangled name, or else of its name.
    pub(crate) linked_as: Key,
    pub(crate) declaration: Key,
    pub(crate) home: UnitNumber,
    pub(crate) role: Role,
    /// Whether it was compiled, and the linker discarded its code.
    pub(crate) was_discarded: bool,
}

/// What a second name for one of a unit's functions looks like, if its source asks for one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Aliases {
    /// A symbol without DWARF, as in C.
    #[default]
    SymbolOnly,
    /// A symbol with DWARF of its own, as in assembly.
    Described,
    /// The language has no way to ask for one, as in Rust.
    Impossible,
}

#[derive(Clone)]
pub(crate) struct DraftGlobal {
    /// The same for all that are one variable if they are external or constant, or in one unit.
    pub(crate) identity: Key,
    pub(crate) name: String,
    pub(crate) scope: Option<String>,
    pub(crate) linkage_name: Option<String>,
    pub(crate) file: Option<Key>,
    pub(crate) line: u32,
    pub(crate) type_key: Option<Key>,
    pub(crate) external: bool,
    pub(crate) defined: bool,
    pub(crate) location: Option<Location>,
}

/// Everything in one unit that is not shared with others.
#[derive(Default)]
pub(crate) struct DraftUnit {
    pub(crate) number: UnitNumber,
    /// The pool whose location ids it uses.
    pub(crate) pool: usize,
    pub(crate) codegen: Option<Codegen>,
    pub(crate) aliases: Aliases,
    pub(crate) bodies: Vec<DraftBody>,
    pub(crate) codeless: Vec<CodelessFunction>,
    pub(crate) instances: Vec<DraftInstance>,
    pub(crate) ranges: Vec<AddressRange>,
    pub(crate) locations: Vec<DraftLocation>,
    pub(crate) in_fixed_slots: Vec<u32>,
    pub(crate) blocks: Vec<Block>,
    /// Each with the unit that it belongs to in the source.
    pub(crate) globals: Vec<(UnitNumber, Arc<DraftGlobal>)>,
    /// The named structs, unions and enums that it defines.
    pub(crate) definitions: Vec<Key>,
    /// With the key of each block's file.
    pub(crate) lines: Vec<(Key, LineBlock)>,
}

impl DraftGlobal {
    /// Whether every unit that mentions it means the same variable.
    pub(crate) fn is_shared(&self) -> bool {
        self.external || matches!(self.location, Some(Location::Value(_)))
    }

    /// Its address, if it is simply in memory.
    pub(crate) fn address(&self) -> Option<Address> {
        match &self.location {
            Some(Location::Memory(chain)) => chain.as_address(),
            _ => None,
        }
    }
}

impl DraftInstance {
    /// A call at `address` that has no contents.
    pub(crate) fn new(declaration: Key, address: Address) -> Self {
        Self {
            declaration,
            entry: Point::first(address),
            body: None,
            parent: None,
            call_file: None,
            call_line: 0,
            role: Role::Call,
            refusal: None,
            duplicate: false,
            shares_code: false,
            home: UnitNumber(0),
            ranges: 0..0,
            locations: 0..0,
            in_fixed_slots: 0..0,
            blocks: 0..0,
        }
    }
}

/// The part of a unit's list that an instance owns.
pub(crate) fn part<'a, T>(list: &'a [T], range: &Range<u32>) -> &'a [T] {
    &list[range.start as usize..range.end as usize]
}
