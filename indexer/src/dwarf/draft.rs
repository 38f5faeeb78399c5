//! What the walk produces. Threads cannot agree on ids as they go, so a draft names the things
//! that units share by a hash of their content.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use foldhash::HashMap;
use probedex_schema::{
    Address, AddressRange, Block, Codegen, Declaration, Enumerator, File, LineBlock, Location, LocationId,
    LocationRange, Member, Point, Refusal, Role, Type, Variable,
};

use super::catalog::UnitNumber;

/// A hash of content. Equal keys are taken for equal content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(u64);

pub(crate) fn hasher() -> impl std::hash::Hasher {
    foldhash::quality::FixedState::default().build_hasher()
}

impl Key {
    /// The key of nothing.
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(crate) fn of(content: impl Hash) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(content))
    }

    #[inline]
    pub(crate) fn finish(hasher: impl std::hash::Hasher) -> Self {
        Self(hasher.finish())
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
    pub(crate) variables: Vec<Typed<Variable>>,
}

/// What one thread has met, across all the units that it walked.
#[derive(Default)]
pub(crate) struct Pool {
    pub(crate) types: HashMap<Key, DraftType>,
    pub(crate) declarations: HashMap<Key, DraftDeclaration>,
    /// By the way that a unit spells the path, with the key of the whole path.
    pub(crate) files: HashMap<Key, (Key, File)>,
    /// With ids that hold in this pool alone.
    pub(crate) locations: HashMap<Location, LocationId>,
    /// How often each location is used.
    pub(crate) location_uses: Vec<u32>,
}

impl Pool {
    pub(crate) fn location_id(&mut self, location: Location) -> LocationId {
        *self.locations.entry(location).or_insert_with(|| {
            self.location_uses.push(0);
            LocationId(self.location_uses.len() as u32 - 1)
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

pub(crate) struct DraftGlobal {
    pub(crate) name: String,
    pub(crate) scope: Option<String>,
    pub(crate) linkage_name: Option<String>,
    pub(crate) home: UnitNumber,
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
    pub(crate) bodies: Vec<DraftBody>,
    pub(crate) instances: Vec<DraftInstance>,
    pub(crate) ranges: Vec<AddressRange>,
    pub(crate) locations: Vec<LocationRange>,
    pub(crate) in_fixed_slots: Vec<u32>,
    pub(crate) blocks: Vec<Block>,
    pub(crate) globals: Vec<DraftGlobal>,
    /// The named structs, unions and enums that it defines.
    pub(crate) definitions: Vec<Key>,
    /// With the key of each block's file.
    pub(crate) lines: Vec<(Key, LineBlock)>,
}

impl DraftGlobal {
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
