//! Instances: the out-of-line bodies and the inlined copies of functions.

use std::num::NonZeroU32;
use std::ops::Range;

use probedex_schema::{Address, Refusal, Role};

use super::{Key, OptionalKey, UnitNumber};

/// An out-of-line body, an inlined copy, or a function that is known from its symbol alone. A kernel has most of a
/// million, and they are read out of order, so each is kept to the 64 bytes of a cache line.
pub(crate) struct DraftInstance {
    pub(crate) declaration: Key,
    /// The point of its entry.
    pub(crate) address: Address,
    pub(crate) view: u32,
    /// The body that it is, or is in, as a place among its unit's instances. A bare symbol has none.
    pub(crate) body: OptionalPlace,
    /// The inlined copy that it is directly in, likewise.
    pub(crate) parent: OptionalPlace,
    pub(crate) call_file: OptionalKey,
    pub(crate) call_line: u32,
    pub(crate) role: Role,
    pub(crate) refusal: Option<Refusal>,
    pub(crate) ownership: Ownership,
    /// Whether its unit has [`InstanceDetails`] for it.
    pub(crate) has_details: bool,
    /// The unit whose statics and types it sees.
    pub(crate) home: UnitNumber,
    /// Parts of the unit's lists.
    pub(crate) ranges: Range<u32>,
    pub(crate) locations: Range<u32>,
}

const _: () = assert!(size_of::<DraftInstance>() <= 64);

/// Who else has the code of an instance.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    Sole,
    /// It is in a body that several functions of the source share.
    Shared,
    /// An earlier unit describes the same code, so the index leaves this one out.
    Duplicate,
}

/// An `Option` of a place among a unit's instances, in half the room.
#[derive(Clone, Copy, Default)]
pub(crate) struct OptionalPlace(Option<NonZeroU32>);

impl OptionalPlace {
    pub(crate) fn get(self) -> Option<u32> {
        self.0.map(|next| next.get() - 1)
    }
}

impl From<Option<u32>> for OptionalPlace {
    fn from(place: Option<u32>) -> Self {
        Self(place.and_then(|place| NonZeroU32::new(place + 1)))
    }
}

/// The parts of its unit's lists that only some instances have.
#[derive(Default)]
pub(crate) struct InstanceDetails {
    /// The instance's place in its unit.
    pub(crate) instance: u32,
    /// The variables that have one stack slot for their whole scope.
    pub(crate) in_fixed_slots: Range<u32>,
    pub(crate) blocks: Range<u32>,
}

impl DraftInstance {
    /// A call at `address` that has no contents.
    pub(crate) fn new(declaration: Key, address: Address) -> Self {
        Self {
            declaration,
            address,
            view: 0,
            body: OptionalPlace::default(),
            parent: OptionalPlace::default(),
            call_file: OptionalKey::default(),
            call_line: 0,
            role: Role::Call,
            refusal: None,
            ownership: Ownership::Sole,
            has_details: false,
            home: UnitNumber(0),
            ranges: 0..0,
            locations: 0..0,
        }
    }

    /// The place of the body or the copy that it is directly in. A body gives its own.
    pub(crate) fn caller(&self) -> Option<u32> {
        self.parent.get().or(self.body.get())
    }
}
