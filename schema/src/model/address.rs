//! The kinds of number that name a place.

use std::fmt;

/// An address as the linker assigned it, before any KASLR slide or load bias.
///
/// A module has no link-time addresses, so the indexer gives its sections synthetic ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// The address `bytes` further on.
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// The address `bytes` further back.
    pub fn minus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }

    /// The signed distance from `origin` to this address.
    pub fn offset_from(self, origin: Self) -> i64 {
        self.0.wrapping_sub(origin.0) as i64
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A half-open range of addresses. It may be empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AddressRange {
    /// The first address.
    pub start: Address,
    /// The address after the last.
    pub end: Address,
}

impl AddressRange {
    /// The `size` bytes from `start` on, cut off at the top of the address space.
    pub fn sized(start: Address, size: u64) -> Self {
        Self { start, end: Address(start.0.saturating_add(size)) }
    }

    /// Whether `address` is in the range.
    pub fn contains(self, address: Address) -> bool {
        self.start <= address && address < self.end
    }

    /// Whether each of the two starts before the other ends.
    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// The lowest of its addresses that is in one of `others` too.
    pub fn first_shared(self, others: &[Self]) -> Option<Address> {
        others.iter().filter(|other| other.overlaps(self)).map(|other| other.start.max(self.start)).min()
    }

    /// The number of bytes.
    pub fn size(self) -> u64 {
        self.end.0.saturating_sub(self.start.0)
    }
}

/// A byte position in an ELF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// A moment in a program. Optimised code can hold several source statements at one address, and
/// GCC's location views number them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    /// The instruction that is about to run.
    pub address: Address,
    /// The statement at that address, from 0.
    pub view: u32,
}

impl Point {
    /// The moment of arriving at `address`.
    pub fn first(address: Address) -> Self {
        Self { address, view: 0 }
    }

    /// The moment just before the instruction at `address` runs.
    pub fn last(address: Address) -> Self {
        Self { address, view: u32::MAX }
    }
}
