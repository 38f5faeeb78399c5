//! The stored form of a [`Location`], in the table of locations and in the arguments of markers.

use rusqlite::types::ValueRef;

use super::column::Column;
use super::packed::{Numbers, Packed, Packer};
use super::rows::Rows;
use crate::{Arch, Base, Chain, Load, Location, MarkerArgument, Opaque, Piece, Register};

/// A row of the table of locations. Distinct locations are few, so variables refer to them by the number of
/// their row, which is their [`LocationId`](crate::LocationId).
#[derive(Clone, Debug, PartialEq)]
pub struct StoredLocation {
    /// For the views to show.
    text: String,
    /// For Rust to decode.
    code: Packed,
}

table!(StoredLocation in "_locations", key 1, numbered by id { text, code });

impl StoredLocation {
    /// Packs `location`.
    pub fn new(location: &Location, arch: Arch) -> Self {
        let mut packer = Packer::default();
        pack(location, &mut packer);
        Self { text: location.text(arch), code: packer.finish() }
    }

    /// Unpacks the location.
    pub(crate) fn location(&self) -> Location {
        unpack(&mut self.code.numbers())
    }
}

/// For each argument, a pair of its size and its sign, and then its location.
impl Column for Vec<MarkerArgument> {
    const SQL_TYPE: &str = "BLOB";

    fn store(&self, rows: &mut Rows) {
        let mut packer = Packer::default();
        for argument in self {
            packer.push_pair(argument.size.into(), argument.signed.into());
            pack(&argument.location, &mut packer);
        }
        packer.finish().store(rows);
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        let packed = Packed::get(value)?;
        let mut numbers = packed.numbers();
        let next = || {
            let (size, signed) = (numbers.next()? as u8, numbers.next()? != 0);
            Some(MarkerArgument { size, signed, location: unpack(&mut numbers) })
        };
        Some(std::iter::from_fn(next).collect())
    }
}

// The first number of a location gives its kind.
const VALUE: u64 = 0;
const MEMORY: u64 = 1;
const PIECES: u64 = 2;
const OPAQUE: u64 = 3;

fn pack(location: &Location, packer: &mut Packer) {
    match location {
        Location::Value(chain) => pack_chain(VALUE, chain, packer),
        Location::Memory(chain) => pack_chain(MEMORY, chain, packer),
        Location::Opaque(opaque) => packer.push_pair(OPAQUE, *opaque as u64),
        Location::Pieces(pieces) => {
            packer.push_pair(PIECES, pieces.len() as u64);
            for piece in pieces {
                packer.push(piece.bits);
                pack(&piece.location, packer);
            }
        }
    }
}

/// A pair of the kind and the base, the offset, the number of loads, and the size and offset of each.
fn pack_chain(kind: u64, chain: &Chain, packer: &mut Packer) {
    let base = match chain.base {
        Base::Zero => 0,
        Base::Image => 1,
        Base::Register(register) => 2 + 2 * u64::from(register.0),
        Base::EntryRegister(register) => 3 + 2 * u64::from(register.0),
    };
    packer.push_pair(kind, base);
    packer.push_signed(chain.offset);
    packer.push(chain.loads.len() as u64);
    for load in &chain.loads {
        packer.push(load.size.into());
        packer.push_signed(load.offset);
    }
}

fn unpack(numbers: &mut Numbers<'_>) -> Location {
    let location = numbers.next().and_then(|kind| match kind {
        PIECES => (0..numbers.next_count()?)
            .map(|_| Some(Piece { bits: numbers.next()?, location: unpack_whole(numbers.next()?, numbers)? }))
            .collect::<Option<_>>()
            .map(Location::Pieces),
        _ => unpack_whole(kind, numbers),
    });
    location.unwrap_or(Location::Opaque(Opaque::Undecoded))
}

/// Anything but pieces, which do not nest.
fn unpack_whole(kind: u64, numbers: &mut Numbers<'_>) -> Option<Location> {
    match kind {
        VALUE => unpack_chain(numbers).map(Location::Value),
        MEMORY => unpack_chain(numbers).map(Location::Memory),
        OPAQUE => Opaque::from_code(numbers.next()?).map(Location::Opaque),
        _ => None,
    }
}

fn unpack_chain(numbers: &mut Numbers<'_>) -> Option<Chain> {
    let base = match numbers.next()? {
        0 => Base::Zero,
        1 => Base::Image,
        code if code % 2 == 0 => Base::Register(Register((code / 2 - 1) as u16)),
        code => Base::EntryRegister(Register((code / 2 - 1) as u16)),
    };
    let offset = numbers.next_signed()?;
    let loads = (0..numbers.next_count()?)
        .map(|_| Some(Load { size: numbers.next()? as u8, offset: numbers.next_signed()? }))
        .collect::<Option<_>>()?;
    Some(Chain { base, offset, loads })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locations_come_back_and_read_well() {
        let stack = Chain::new(Base::Register(Register(7)), 8);
        let pieces = vec![
            Piece { bits: 64, location: Location::Value(Chain::new(Base::EntryRegister(Register(5)), 0)) },
            Piece { bits: 32, location: Location::Opaque(Opaque::OptimizedOut) },
        ];
        let cases = [
            (Location::Value(Chain::new(Base::Zero, -5)), "-5"),
            (Location::Value(stack.clone()), "%sp+8"),
            (Location::Memory(stack.clone()), "[%sp+8]"),
            (Location::Value(stack.load(8).plus(-16).load(2)), "[[%sp+8]-16]:u16"),
            (Location::Memory(Chain::new(Base::Image, -0x7e00_0000)), "[0xffffffff82000000]"),
            (Location::Pieces(pieces), "{64 bits: entry(%di), 32 bits: optimized out}"),
        ];
        for (location, text) in cases {
            let stored = StoredLocation::new(&location, Arch::X86_64);
            assert_eq!((stored.location(), stored.text.as_str()), (location, text));
        }
    }
}
