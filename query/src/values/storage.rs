//! Where a value is stored, and which register, memory or constant holds a given run of its bits.

use probedex_schema::{ArchFacts, Load, Location, ObjectId, Opaque, Piece};

use super::access::{Access, Start};
use crate::reason::Unavailable;

/// What holds a whole value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    /// The access gives the value itself.
    Value(Access),
    /// The access gives the address of the value.
    Memory(Access),
    /// The compiler has split the value up. The parts are in memory order.
    Pieces(Vec<Piece>),
    Opaque(Opaque),
}

/// Whose link-time addresses an [`Access`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressOwner {
    /// The target's. In a library, the loader may have bound the variable at such an address to another file.
    Target,
    /// Those of an object of the same index, such as the vmlinux of a module.
    Object(ObjectId),
    /// Those of the kernel that a lone module runs on.
    Kernel,
    /// A program's, at the very address that its code uses, which no other file can take over.
    Bound,
}

/// Where a value starts, which can be inside a larger one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    pub(crate) holder: Holder,
    /// From the start of what the holder holds, in memory order.
    bit_offset: u64,
    /// The width of what the holder holds, if this is only a part of that.
    whole_bits: Option<u64>,
    /// Whose addresses it has.
    pub owner: AddressOwner,
    /// How many reads come before the first that reads the memory of the current process, if any does.
    pub user_from: Option<usize>,
}

/// A run of bits, as the hardware holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// At an address, this many bits on.
    Memory(Access, u64),
    /// This many low bytes of the run are at an address, and the rest is zero.
    Narrow(Access, u8),
    /// In a register, this many bits up.
    Register(Start, u64),
    /// Known without running the program.
    Constant(u64),
    /// The result of an access that ends in an addition.
    Sum(Access),
}

impl From<Location> for Holder {
    fn from(location: Location) -> Self {
        match location {
            Location::Value(chain) => Self::Value(chain.into()),
            Location::Memory(chain) => Self::Memory(chain.into()),
            Location::Pieces(pieces) => Self::Pieces(pieces),
            Location::Opaque(opaque) => Self::Opaque(opaque),
        }
    }
}

impl Storage {
    /// All of what `holder` holds.
    pub(crate) fn new(holder: impl Into<Holder>, owner: AddressOwner) -> Self {
        Self { holder: holder.into(), bit_offset: 0, whole_bits: None, owner, user_from: None }
    }

    /// The part that starts `bits` into this value, which has `width` bits.
    pub(crate) fn part(self, bits: u64, width: Option<u64>) -> Self {
        Self {
            bit_offset: self.bit_offset.saturating_add(bits),
            whole_bits: self.whole_bits.or(width),
            ..self
        }
    }

    /// What holds the first `bits` of the value.
    pub fn operand(&self, bits: u64, arch: &ArchFacts) -> Result<Operand, Unavailable> {
        let run = Run { offset: self.bit_offset, bits, whole: self.whole_bits.unwrap_or(bits) };
        operand_of(&self.holder, run, arch.big_endian)
    }

    /// The memory that this value, a pointer, points to. With `user`, that is the current process's.
    pub(crate) fn pointee(&self, user: bool, arch: &ArchFacts) -> Result<Self, Unavailable> {
        let address = match self.operand(u64::from(arch.word_size) * 8, arch)? {
            Operand::Memory(slot, bit) if bit % 8 == 0 => slot.plus((bit / 8) as i64).load(arch.word_size),
            Operand::Register(start, 0) => Access::new(start, 0),
            Operand::Constant(value) => Access::new(Start::Zero, value as i64),
            Operand::Sum(sum) => sum,
            _ => return Err(Unavailable::Computed),
        };
        let user_from = self.user_from.or(user.then_some(address.loads.len()));
        Ok(Self { user_from, ..Self::new(Holder::Memory(address), self.owner) })
    }
}

/// The `bits` that start `offset` bits into a value of `whole` bits, in memory order.
#[derive(Clone, Copy)]
struct Run {
    offset: u64,
    bits: u64,
    whole: u64,
}

fn operand_of(holder: &Holder, run: Run, big_endian: bool) -> Result<Operand, Unavailable> {
    let end = run.offset.saturating_add(run.bits);
    match holder {
        Holder::Opaque(opaque) => Err(opaque_reason(*opaque)),
        Holder::Memory(address) => Ok(Operand::Memory(address.clone(), run.offset)),
        Holder::Pieces(pieces) => {
            let mut start = 0u64;
            for piece in pieces {
                let piece_end = start.saturating_add(piece.bits);
                if run.offset < piece_end {
                    if end > piece_end {
                        return Err(Unavailable::Split);
                    }
                    let run = Run { offset: run.offset - start, whole: piece.bits, ..run };
                    return operand_of(&piece.location.clone().into(), run, big_endian);
                }
                start = piece_end;
            }
            // DWARF lets a compiler leave out the last pieces.
            Err(Unavailable::OptimizedOut)
        }
        Holder::Value(_) if end > run.whole.min(64) => Err(Unavailable::Split),
        Holder::Value(number) => {
            let shift = if big_endian { run.whole - end } else { run.offset };
            bits_of_number(number, shift, run.bits, big_endian)
        }
    }
}

/// What holds the `bits` of `number` that lie `shift` bits above its lowest.
fn bits_of_number(number: &Access, shift: u64, bits: u64, big_endian: bool) -> Result<Operand, Unavailable> {
    let mut address = number.clone();
    match address.loads.pop() {
        None if number.start == Start::Zero => Ok(Operand::Constant(low_bits(
            (number.offset as u64).checked_shr(shift as u32).unwrap_or(0),
            bits,
        ))),
        None if number.offset == 0 && number.start != Start::Image => {
            Ok(Operand::Register(number.start, shift))
        }
        // A number that is loaded and then left as it is can be read where it was loaded from.
        Some(Load { size, offset: 0 }) => {
            let loaded = u64::from(size) * 8;
            if shift + bits <= loaded {
                Ok(Operand::Memory(address, if big_endian { loaded - shift - bits } else { shift }))
            } else if shift == 0 && size.is_power_of_two() {
                Ok(Operand::Narrow(address, size))
            } else {
                Err(Unavailable::Computed)
            }
        }
        _ if shift == 0 => Ok(Operand::Sum(number.clone())),
        _ => Err(Unavailable::Computed),
    }
}

/// The lowest `bits` of `value`.
pub(crate) fn low_bits(value: u64, bits: u64) -> u64 {
    value & u64::MAX.checked_shr(64u32.saturating_sub(bits.min(64) as u32)).unwrap_or(0)
}

fn opaque_reason(opaque: Opaque) -> Unavailable {
    match opaque {
        Opaque::OptimizedOut => Unavailable::OptimizedOut,
        Opaque::Computed => Unavailable::Computed,
        Opaque::ImplicitPointer => Unavailable::ImplicitPointer,
        Opaque::ThreadLocal => Unavailable::ThreadLocal,
        Opaque::PerCpu => Unavailable::PerCpu,
        Opaque::UnknownFrame => Unavailable::UnknownFrame,
        Opaque::External => Unavailable::External,
        Opaque::Undecoded => Unavailable::Undecoded,
        Opaque::Misplaced => Unavailable::Misplaced,
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::{Base, Chain, Register};

    use super::*;

    const R: Register = Register(3);

    #[test]
    fn a_run_of_bits_is_found_in_either_byte_order() {
        use Operand::{Constant, Memory, Narrow, Sum};
        let at = |offset| Access::new(Start::Register(R), offset);
        let in_register = |shift| Ok(Operand::Register(Start::Register(R), shift));
        let constant = Holder::Value(Access::new(Start::Zero, 0x1122_3344_5566_7788));
        let half = Piece { bits: 32, location: Location::Value(Chain::new(Base::Register(R), 0)) };
        // Each holder has 64 bits. The run is given by its offset and its width.
        let cases = [
            (Holder::Value(at(0)), 0, 16, in_register(0), in_register(48)),
            (constant, 8, 8, Ok(Constant(0x77)), Ok(Constant(0x22))),
            (Holder::Memory(at(8)), 32, 32, Ok(Memory(at(8), 32)), Ok(Memory(at(8), 32))),
            (Holder::Value(at(8).load(8)), 16, 16, Ok(Memory(at(8), 16)), Ok(Memory(at(8), 16))),
            (Holder::Value(at(8).load(2)), 0, 64, Ok(Narrow(at(8), 2)), Ok(Narrow(at(8), 2))),
            (Holder::Value(at(4)), 0, 32, Ok(Sum(at(4))), Err(Unavailable::Computed)),
            (Holder::Value(at(0)), 48, 32, Err(Unavailable::Split), Err(Unavailable::Split)),
            (Holder::Pieces(vec![half.clone(), half.clone()]), 32, 8, in_register(0), in_register(24)),
            (
                Holder::Pieces(vec![half.clone(), half.clone()]),
                16,
                32,
                Err(Unavailable::Split),
                Err(Unavailable::Split),
            ),
            (
                Holder::Pieces(vec![half]),
                32,
                32,
                Err(Unavailable::OptimizedOut),
                Err(Unavailable::OptimizedOut),
            ),
        ];
        for (holder, offset, bits, little, big) in cases {
            let found = [false, true]
                .map(|big_endian| operand_of(&holder, Run { offset, bits, whole: 64 }, big_endian));
            assert_eq!(found, [little, big], "{bits} bits at {offset} of {holder:?}");
        }
    }
}
