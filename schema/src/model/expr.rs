//! How to compute a value from the registers and memory of a stopped program.

use crate::{Address, Base, Chain, Location, Opaque, Register};

/// A computation that gives a value at a probe. It says nothing about who can carry it out: each back
/// end lowers the shapes that it supports, and gives a reason for the others.
///
/// `file->f_flags`, with `file` in `%di` and the member 72 bytes in, is
/// `Expr::Register(di).plus(72).load(4, Memory::Own)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A number.
    Constant(i64),
    /// A link-time address, as it is once the code has been loaded and relocated.
    Address(Address),
    /// What a register holds now.
    Register(Register),
    /// What a register held when the function was entered.
    EntryRegister(Register),
    /// What the function returns, in a return probe.
    ReturnValue,
    /// A value plus a constant. Build it with [`plus`](Self::plus), which keeps sums flat.
    Add(Box<Expr>, i64),
    /// The bytes at an address. As a number, they are extended with zeros.
    Load {
        /// Where they are.
        address: Box<Expr>,
        /// How many there are.
        size: u64,
        /// Whose memory holds them.
        memory: Memory,
    },
    /// A value that the compiler has split up: each part's width in bits and its value, in memory order.
    Pieces(Vec<(u64, Expr)>),
    /// A value that the index cannot describe.
    Opaque(Opaque),
}

/// Whose memory a [`Load`](Expr::Load) reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// That of the probed code: the kernel's in a kernel, and the program's in a program.
    Own,
    /// That of the current process, read from the kernel.
    User,
}

impl Expr {
    /// This value plus `amount`, wrapping. The result is never a sum of a sum, of a constant, of an
    /// address or of zero, so that equal values have equal trees.
    pub fn plus(self, amount: i64) -> Self {
        match self {
            _ if amount == 0 => self,
            Self::Constant(value) => Self::Constant(value.wrapping_add(amount)),
            Self::Address(address) => Self::Address(address.plus(amount as u64)),
            Self::Add(value, earlier) => match earlier.wrapping_add(amount) {
                0 => *value,
                total => Self::Add(value, total),
            },
            value => Self::Add(Box::new(value), amount),
        }
    }

    /// The `size` bytes that this value points to.
    pub fn load(self, size: u64, memory: Memory) -> Self {
        Self::Load { address: Box::new(self), size, memory }
    }

    /// The value that a constant is added to, and that constant. It is 0 unless this is a sum.
    pub fn split_offset(&self) -> (&Self, i64) {
        match self {
            Self::Add(value, offset) => (value, *offset),
            value => (value, 0),
        }
    }

    /// The value of a variable of `size` bytes that is at `location`.
    pub fn of_location(location: &Location, size: u64) -> Self {
        match location {
            Location::Value(chain) => chain.into(),
            Location::Memory(chain) => Self::from(chain).load(size, Memory::Own),
            Location::Opaque(opaque) => Self::Opaque(*opaque),
            Location::Pieces(pieces) => Self::Pieces(
                pieces
                    .iter()
                    .map(|piece| (piece.bits, Self::of_location(&piece.location, piece.bits.div_ceil(8))))
                    .collect(),
            ),
        }
    }
}

impl From<&Chain> for Expr {
    fn from(chain: &Chain) -> Self {
        let base = match chain.base {
            Base::Zero => Self::Constant(0),
            Base::Image => Self::Address(Address(0)),
            Base::Register(register) => Self::Register(register),
            Base::EntryRegister(register) => Self::EntryRegister(register),
        };
        let start = base.plus(chain.offset);
        chain
            .loads
            .iter()
            .fold(start, |value, load| value.load(load.size.into(), Memory::Own).plus(load.offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Piece;

    const SP: Register = Register(7);

    fn sum(value: Expr, amount: i64) -> Expr {
        Expr::Add(Box::new(value), amount)
    }

    #[test]
    fn sums_stay_flat() {
        let sp = || Expr::Register(SP);
        let cases = [
            (sp().plus(0), sp()),
            (sp().plus(8).plus(16), sum(sp(), 24)),
            (sp().plus(8).plus(-8), sp()),
            (Expr::Constant(i64::MAX).plus(1), Expr::Constant(i64::MIN)),
            (Expr::Address(Address(0x1000)).plus(-16), Expr::Address(Address(0xff0))),
        ];
        for (built, expected) in cases {
            assert_eq!(built, expected);
        }
    }

    #[test]
    fn a_location_gives_the_value_of_its_variable() {
        let slot = Chain::new(Base::Register(SP), 8);
        let slot_address = || sum(Expr::Register(SP), 8);
        let pieces = vec![
            Piece { bits: 12, location: Location::Memory(slot.clone()) },
            Piece { bits: 20, location: Location::Opaque(Opaque::OptimizedOut) },
        ];
        let parts = vec![(12, slot_address().load(2, Memory::Own)), (20, Expr::Opaque(Opaque::OptimizedOut))];
        let cases = [
            (Location::Value(Chain::new(Base::Zero, -5)), Expr::Constant(-5)),
            (Location::Value(Chain::new(Base::EntryRegister(SP), 0)), Expr::EntryRegister(SP)),
            (Location::Value(Chain::address(Address(64))), Expr::Address(Address(64))),
            (Location::Memory(slot.clone()), slot_address().load(4, Memory::Own)),
            (Location::Value(slot.load(8).plus(-16)), sum(slot_address().load(8, Memory::Own), -16)),
            (Location::Pieces(pieces), Expr::Pieces(parts)),
        ];
        for (location, expected) in cases {
            assert_eq!(Expr::of_location(&location, 4), expected);
        }
    }
}
