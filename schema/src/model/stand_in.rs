//! An instruction that can take the probe for a neighbour on which it would do harm.

use crate::{Address, Register};

/// An instruction on which a probe would do harm, and a neighbour to probe instead. No jump leads in or out
/// between the two, so neither runs without the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandIn {
    /// The instruction that takes no probe.
    pub refused: Address,
    /// The one that takes it instead, a little earlier or later.
    pub address: Address,
    /// What may differ between the two places.
    pub changes: Changes,
}

/// A set of registers, with or without all of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes(pub(crate) u64);

impl Changes {
    /// Any memory. The higher bits stand for the registers, by DWARF number.
    pub const MEMORY: Self = Self(1);

    /// One general register.
    pub fn of(register: Register) -> Self {
        Self(2 << register.0)
    }

    /// What is in either set.
    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether memory is in the set.
    pub fn has_memory(self) -> bool {
        self.0 & Self::MEMORY.0 != 0
    }

    /// The registers in the set.
    pub fn registers(self) -> impl Iterator<Item = Register> {
        (0..32).map(Register).filter(move |&register| self.0 & Self::of(register).0 != 0)
    }
}
