//! Which one register, read of memory or constant holds a given run of a value's bits.

use probedex_schema::{Base, Chain, ChainMemory, Expr, Load, Location, Opaque};

use crate::reason::Unavailable;

/// A run of bits, as the hardware holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// At an address, this many bits on.
    Memory(Chain, u64),
    /// This many low bytes of the run are at an address, and the rest is zero.
    Narrow(Chain, u8),
    /// In a register, this many bits up.
    Register(Base, u64),
    /// Known without running the program.
    Constant(u64),
    /// The result of a chain that ends in an addition.
    Sum(Chain),
}

/// The `bits` that start `offset` bits into a value of `whole` bits, in memory order.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) offset: u64,
    pub(super) bits: u64,
    pub(super) whole: u64,
}

impl Run {
    pub(super) fn end(self) -> u64 {
        self.offset.saturating_add(self.bits)
    }

    /// How far the run lies above the lowest bit, where the whole value is a number of at most `limit` bits.
    pub(super) fn shift(self, limit: u64, big_endian: bool) -> Result<u64, Unavailable> {
        if self.end() > self.whole.min(limit) {
            return Err(Unavailable::Split);
        }
        Ok(if big_endian { self.whole - self.end() } else { self.offset })
    }
}

pub(super) fn operand_of(location: &Location, run: Run, big_endian: bool) -> Result<Operand, Unavailable> {
    match location {
        Location::Opaque(opaque) => Err(opaque_reason(*opaque)),
        Location::Memory(address) => Ok(Operand::Memory(address.clone(), run.offset)),
        Location::Pieces(pieces) => {
            let mut start = 0u64;
            for piece in pieces {
                let piece_end = start.saturating_add(piece.bits);
                if run.offset < piece_end {
                    if run.end() > piece_end {
                        return Err(Unavailable::Split);
                    }
                    let run = Run { offset: run.offset - start, whole: piece.bits, ..run };
                    return operand_of(&piece.location, run, big_endian);
                }
                start = piece_end;
            }
            // DWARF lets a compiler leave out the last pieces.
            Err(Unavailable::OptimizedOut)
        }
        Location::Value(number) => bits_of_number(number, run.shift(64, big_endian)?, run.bits, big_endian),
        Location::ComputedValue(expr) => {
            let (source, shift) = expr.source_of_bits(run.shift(128, big_endian)?, run.bits);
            match Chain::from_expr(&source) {
                Some((number, ChainMemory::STORED)) if shift + run.bits <= 64 => {
                    bits_of_number(&number, shift, run.bits, big_endian)
                }
                _ => Err(computed_reason(expr)),
            }
        }
        Location::ComputedMemory(address) => Err(computed_reason(address)),
        Location::ImplicitPointer(_) => Err(Unavailable::ImplicitPointer),
    }
}

fn computed_reason(expr: &Expr) -> Unavailable {
    let is_per_cpu = expr.any(&|node| matches!(node, Expr::ThisCpu(_) | Expr::PerCpuAddress(..)));
    if is_per_cpu { Unavailable::PerCpu } else { Unavailable::Computed }
}

/// What holds the `bits` of `number` that lie `shift` bits above its lowest.
fn bits_of_number(number: &Chain, shift: u64, bits: u64, big_endian: bool) -> Result<Operand, Unavailable> {
    let mut address = number.clone();
    match address.loads.pop() {
        None if number.base == Base::Zero => Ok(Operand::Constant(low_bits(
            (number.offset as u64).checked_shr(shift as u32).unwrap_or(0),
            bits,
        ))),
        None if number.offset == 0 && number.base != Base::Image => Ok(Operand::Register(number.base, shift)),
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

pub(super) fn opaque_reason(opaque: Opaque) -> Unavailable {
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
    use probedex_schema::{Piece, Register};

    use super::*;

    const R: Register = Register(3);

    #[test]
    fn a_run_of_bits_is_found_in_either_byte_order() {
        use Operand::{Constant, Memory, Narrow, Sum};
        let at = |offset| Chain::new(Base::Register(R), offset);
        let in_register = |shift| Ok(Operand::Register(Base::Register(R), shift));
        let constant = Location::Value(Chain::new(Base::Zero, 0x1122_3344_5566_7788));
        let half = Piece { bits: 32, location: Location::Value(Chain::new(Base::Register(R), 0)) };
        // Each holder has 64 bits. The run is given by its offset and its width.
        let cases = [
            (Location::Value(at(0)), 0, 16, in_register(0), in_register(48)),
            (constant, 8, 8, Ok(Constant(0x77)), Ok(Constant(0x22))),
            (Location::Memory(at(8)), 32, 32, Ok(Memory(at(8), 32)), Ok(Memory(at(8), 32))),
            (Location::Value(at(8).load(8)), 16, 16, Ok(Memory(at(8), 16)), Ok(Memory(at(8), 16))),
            (Location::Value(at(8).load(2)), 0, 64, Ok(Narrow(at(8), 2)), Ok(Narrow(at(8), 2))),
            (Location::Value(at(4)), 0, 32, Ok(Sum(at(4))), Err(Unavailable::Computed)),
            (Location::Value(at(0)), 48, 32, Err(Unavailable::Split), Err(Unavailable::Split)),
            (Location::Pieces(vec![half.clone(), half.clone()]), 32, 8, in_register(0), in_register(24)),
            (
                Location::Pieces(vec![half.clone(), half.clone()]),
                16,
                32,
                Err(Unavailable::Split),
                Err(Unavailable::Split),
            ),
            (
                Location::Pieces(vec![half]),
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
