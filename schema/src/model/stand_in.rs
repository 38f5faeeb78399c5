//! An instruction that can take the probe for a neighbour on which it would do harm.

use crate::format::packed::{Packed, Packer};
use crate::{Address, Register};

/// Two instructions of one straight run of code, so that neither runs without the other.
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
pub struct Changes(u64);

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

impl StandIn {
    /// Each is three numbers: its offset from `start`, the signed distance of the move, and the changes.
    pub(crate) fn pack(list: &[Self], start: Address) -> Packed {
        let mut packer = Packer::default();
        for stand_in in list {
            packer.push(stand_in.refused.offset_from(start) as u64);
            packer.push_signed(stand_in.address.offset_from(stand_in.refused));
            packer.push(stand_in.changes.0);
        }
        packer.finish()
    }

    pub(crate) fn unpack(packed: &Packed, start: Address) -> impl Iterator<Item = Self> {
        let mut numbers = packed.numbers();
        std::iter::from_fn(move || {
            let refused = start.plus(numbers.next()?);
            let address = refused.plus(numbers.next_signed()? as u64);
            Some(Self { refused, address, changes: Changes(numbers.next()?) })
        })
    }
}
