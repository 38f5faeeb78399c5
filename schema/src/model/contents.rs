//! The lists that an instance owns: its ranges, its blocks, and where its variables are.

use smallvec::SmallVec;

use crate::{AddressRange, LocationId, Point, UnitId};

/// Where one variable is during a stretch of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocationRange {
    /// The variable's position in its declaration.
    pub variable: u32,
    /// The first point at which the location holds.
    pub start: Point,
    /// The first point at which it no longer does.
    pub end: Point,
    /// The location.
    pub location: LocationId,
}

impl LocationRange {
    /// Whether the location holds at `point`.
    pub fn covers(&self, point: Point) -> bool {
        self.start <= point && point < self.end
    }
}

/// An inner block of a function that declares variables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// Its code.
    pub ranges: SmallVec<[AddressRange; 2]>,
    /// The positions of its variables.
    pub variables: SmallVec<[u32; 4]>,
}

/// The lists of an [`Instance`](crate::Instance).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents<'a> {
    /// The unit whose statics and types the instance sees.
    pub unit: UnitId,
    /// Its code.
    pub ranges: &'a [AddressRange],
    /// Where its variables are.
    pub locations: &'a [LocationRange],
    /// The variables that the DWARF places in one stack slot for their whole scope, even before the code has
    /// stored anything there.
    pub in_fixed_slots: &'a [u32],
    /// Its blocks, each before the blocks inside it.
    pub blocks: &'a [Block],
}
