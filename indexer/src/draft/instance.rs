//! Instances: the out-of-line bodies and the inlined copies of functions.

use std::ops::Range;

use probedex_schema::{Address, Point, Refusal, Role};

use super::{Key, OptionalKey, UnitNumber};

/// An out-of-line body, an inlined copy, or a function that is known from its symbol alone.
pub(crate) struct DraftInstance {
    pub(crate) declaration: Key,
    pub(crate) entry: Point,
    /// The body that it is, or is in, as a place among its unit's instances. A bare symbol has none.
    pub(crate) body: Option<u32>,
    /// The inlined copy that it is directly in, likewise.
    pub(crate) parent: Option<u32>,
    pub(crate) call_file: OptionalKey,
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
            entry: Point::first(address),
            body: None,
            parent: None,
            call_file: OptionalKey::default(),
            call_line: 0,
            role: Role::Call,
            refusal: None,
            duplicate: false,
            shares_code: false,
            home: UnitNumber(0),
            ranges: 0..0,
            locations: 0..0,
        }
    }
}
