//! The stored form of a [`Location`], in the table of locations and in the arguments of markers.

use rusqlite::types::ValueRef;

use super::column::Column;
use super::expr::{pack_expr, unpack_expr};
use super::packed::{Numbers, Packed, Packer};
use super::rows::Rows;
use crate::{Arch, Base, Chain, Load, Location, MarkerArgument, Opaque, Piece, Pointee, Register};

/// A row of the table of locations. Distinct locations are few, so variables refer to them by the number of
/// their row, which is their [`LocationId`](crate::LocationId).
#[derive(Clone, Debug, PartialEq)]
pub struct StoredLocation {
    /// For the views to show.
    text: Box<str>,
    /// For Rust to decode.
    code: Packed,
}

table!(StoredLocation in "_locations", key 1, numbered by id { text, code });

impl StoredLocation {
    /// Packs `location`.
    pub fn new(location: &Location, arch: Arch) -> Self {
        let code = Packer::with_reused(|packer| {
            pack(location, packer);
            packer.finish()
        });
        Self { text: location.text(arch).as_str().into(), code }
    }

    /// Unpacks the location.
    pub fn location(&self) -> Location {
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
// Since format 2.
const COMPUTED_VALUE: u64 = 4;
const COMPUTED_MEMORY: u64 = 5;
const IMPLICIT_POINTER: u64 = 6;

/// Pieces and implicit pointers nest no deeper. A damaged location could otherwise overflow the stack.
const NESTING: usize = 16;

fn pack(location: &Location, packer: &mut Packer) {
    match location {
        Location::Value(chain) => pack_chain(VALUE, chain, packer),
        Location::Memory(chain) => pack_chain(MEMORY, chain, packer),
        Location::Opaque(opaque) => packer.push_pair(OPAQUE, *opaque as u64),
        Location::ComputedValue(expr) => {
            packer.push(COMPUTED_VALUE);
            pack_expr(expr, packer);
        }
        Location::ComputedMemory(address) => {
            packer.push(COMPUTED_MEMORY);
            pack_expr(address, packer);
        }
        Location::ImplicitPointer(pointee) => {
            packer.push_pair(IMPLICIT_POINTER, pointee.is_parameter.into());
            packer.push_signed(pointee.offset);
            pack(&pointee.location, packer);
        }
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
        // Only a question can start from these.
        Base::ReturnValue | Base::ReturnRegister(_) | Base::CurrentTask => {
            return pack(&Location::Opaque(Opaque::Undecoded), packer);
        }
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
    unpack_within(numbers, NESTING).unwrap_or(Location::Opaque(Opaque::Undecoded))
}

fn unpack_within(numbers: &mut Numbers<'_>, nesting: usize) -> Option<Location> {
    let nesting = nesting.checked_sub(1)?;
    Some(match numbers.next()? {
        VALUE => Location::Value(unpack_chain(numbers)?),
        MEMORY => Location::Memory(unpack_chain(numbers)?),
        OPAQUE => Location::Opaque(Opaque::from_code(numbers.next()?)?),
        COMPUTED_VALUE => Location::ComputedValue(unpack_expr(numbers)?.into()),
        COMPUTED_MEMORY => Location::ComputedMemory(unpack_expr(numbers)?.into()),
        IMPLICIT_POINTER => {
            let (is_parameter, offset) = (numbers.next()? != 0, numbers.next_signed()?);
            let location = unpack_within(numbers, nesting)?;
            Location::ImplicitPointer(Pointee { location, offset, is_parameter }.into())
        }
        PIECES => Location::Pieces(
            (0..numbers.next_count()?)
                .map(|_| Some(Piece { bits: numbers.next()?, location: unpack_within(numbers, nesting)? }))
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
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
    use crate::{Address, AddressOwner, Expr};

    #[test]
    fn locations_come_back_and_read_well() {
        let stack = Chain::new(Base::Register(Register(7)), 8);
        let pieces = vec![
            Piece { bits: 64, location: Location::Value(Chain::new(Base::EntryRegister(Register(5)), 0)) },
            Piece { bits: 32, location: Location::Opaque(Opaque::OptimizedOut) },
        ];
        let per_cpu = Expr::PerCpuAddress(Address(0x40), AddressOwner::Target);
        let pointee = Pointee { location: Location::Pieces(pieces.clone()), offset: 4, is_parameter: true };
        let cases = [
            (Location::value(Expr::Register(Register(5)).low_bits(8)), "(u8)%di"),
            (Location::memory(per_cpu.this_cpu()), "[this_cpu(per_cpu(0x40))]"),
            (Location::ImplicitPointer(pointee.into()), "&({64 bits: entry(%di), 32 bits: optimized out})+4"),
            (Location::Value(Chain::new(Base::Zero, -5)), "-5"),
            (Location::Value(stack.clone()), "%sp+8"),
            (Location::Memory(stack.clone()), "[%sp+8]"),
            (Location::Value(stack.load(8).plus(-16).load(2)), "[[%sp+8]-16]:u16"),
            (Location::Memory(Chain::new(Base::Image, -0x7e00_0000)), "[0xffffffff82000000]"),
            (Location::Pieces(pieces), "{64 bits: entry(%di), 32 bits: optimized out}"),
        ];
        for (location, text) in cases {
            let stored = StoredLocation::new(&location, Arch::X86_64);
            assert_eq!((stored.location(), &*stored.text), (location, text));
        }
    }
}
