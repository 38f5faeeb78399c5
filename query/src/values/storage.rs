//! Where a value is stored, and how to get at its bits, its address and what it points to.

use std::convert::Infallible;
use std::sync::Arc;

use probedex_schema::{
    AddressOwner, ArchFacts, Base, BinaryOp, Chain, ChainMemory, Expr, Location, Numeric, Piece, Pointee,
    TypeId,
};

use super::operand::{Operand, Run, opaque_reason, operand_of};
use crate::languages::number_set::NumberSet;
use crate::reason::Unavailable;

/// The widest value that an [`Expr`] gives.
const EXPR_BITS: u64 = 128;

/// Where a value starts, which can be inside a larger one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    /// Where the whole value is.
    pub(crate) location: Location,
    /// From the start of the whole value, in memory order.
    bit_offset: u64,
    /// The width of the whole value, if this is only a part of that.
    whole_bits: Option<u64>,
    /// Whose addresses it has.
    pub owner: AddressOwner,
    /// How many reads come before the first that reads the memory of the current process, if any does. The
    /// loads inside an expression say that for themselves, and are not counted.
    pub user_from: Option<usize>,
    /// What has to hold for the value to exist at all.
    guard: Option<Arc<Guard>>,
}

/// What decides whether a value exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decider {
    /// The tag of the enum that it is a part of.
    Tag,
    /// The length of the slice that it is in.
    Length,
}

/// A condition on a number in the traced program. A value that has one holds garbage while the condition fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Guard {
    pub(crate) decider: Decider,
    /// Where the number is. That can have a guard in turn.
    pub(crate) number: Storage,
    pub(crate) type_id: TypeId,
    pub(crate) kind: Numeric,
    /// Those for which the condition holds.
    pub(crate) values: NumberSet,
}

impl Guard {
    /// 1 if it holds, and otherwise 0.
    pub(crate) fn test(&self, arch: &ArchFacts) -> Result<Expr, Unavailable> {
        Ok(self.values.test(&self.number.expr(self.kind.bits().into(), arch)?, self.kind))
    }
}

impl Storage {
    /// All of what is at `location`.
    pub(crate) fn new(location: Location, owner: AddressOwner) -> Self {
        Self { location, bit_offset: 0, whole_bits: None, owner, user_from: None, guard: None }
    }

    /// The same value, which exists only while `guard` holds. Its number is in the same whole as the value, and so has
    /// any earlier guard.
    pub(super) fn guarded(self, guard: Guard, arch: &ArchFacts) -> Result<Self, Unavailable> {
        match guard.test(arch)?.as_constant() {
            Some(0) => Err(Unavailable::Absent),
            Some(_) => Ok(self),
            None => Ok(Self { guard: Some(guard.into()), ..self }),
        }
    }

    pub(crate) fn has_guard(&self) -> bool {
        self.guard.is_some()
    }

    /// Takes off the guard. Whoever reads the value then has to see to it.
    pub(crate) fn take_guard(&mut self) -> Option<Guard> {
        self.guard.take().map(Arc::unwrap_or_clone)
    }

    /// `expr` if the value exists, and otherwise nothing.
    fn if_present(&self, expr: Expr, arch: &ArchFacts) -> Result<Expr, Unavailable> {
        let Some(guard) = &self.guard else { return Ok(expr) };
        Ok(Expr::conditional(guard.test(arch)?, expr, Expr::Absent))
    }

    /// The value that `expr` gives.
    pub fn of(expr: Expr) -> Self {
        match Chain::from_expr(&expr) {
            Some((chain, ChainMemory { owner, user_from })) => {
                Self { user_from, ..Self::new(Location::Value(chain), owner) }
            }
            None => Self::new(Location::ComputedValue(expr.into()), AddressOwner::Target),
        }
    }

    /// The memory at `address`. With `user`, that is the current process's.
    pub fn at(address: Expr, user: bool) -> Self {
        let (location, owner, user_from) = match Chain::from_expr(&address) {
            Some((chain, memory)) => {
                let user_from = memory.user_from.or(user.then_some(chain.loads.len()));
                (Location::Memory(chain), memory.owner, user_from)
            }
            None => (Location::ComputedMemory(address.into()), AddressOwner::Target, user.then_some(0)),
        };
        Self { user_from, ..Self::new(location, owner) }
    }

    /// The part that starts `bits` into this value, which has `width` bits.
    pub(crate) fn part(self, bits: u64, width: Option<u64>) -> Self {
        Self {
            bit_offset: self.bit_offset.saturating_add(bits),
            whole_bits: self.whole_bits.or(width),
            ..self
        }
    }

    /// The element that starts `bytes` from the start of this array, which has `width` bits.
    pub(crate) fn element(self, bytes: i64, width: Option<u64>) -> Result<Self, Unavailable> {
        let location = match self.location {
            Location::Memory(address) => Location::Memory(address.plus(bytes)),
            Location::ComputedMemory(address) => {
                Location::ComputedMemory(Expr::clone(&address).plus(bytes).into())
            }
            // A small array can be in registers, and nothing comes before the start of the variable there.
            _ => {
                let start = self.bit_offset.checked_add_signed(bytes.saturating_mul(8));
                return Ok(Self { bit_offset: 0, ..self }.part(start.ok_or(Unavailable::Split)?, width));
            }
        };
        Ok(Self { location, ..self })
    }

    /// Whether the value is in the memory of the current process, or was read from there.
    pub fn is_user(&self) -> bool {
        self.user_from.is_some()
    }

    fn run(&self, bits: u64) -> Run {
        Run { offset: self.bit_offset, bits, whole: self.whole_bits.unwrap_or(bits) }
    }

    /// The one register, read of memory or constant that holds the first `bits` of the value.
    pub fn operand(&self, bits: u64, arch: &ArchFacts) -> Result<Operand, Unavailable> {
        let operand = operand_of(&self.location, self.run(bits), arch.big_endian)?;
        if self.has_guard() { Err(Unavailable::Computed) } else { Ok(operand) }
    }

    /// The first `bits` of the value as a number, however they are stored.
    pub fn expr(&self, bits: u64, arch: &ArchFacts) -> Result<Expr, Unavailable> {
        if bits == 0 || bits > EXPR_BITS {
            return Err(Unavailable::Aggregate);
        }
        self.if_present(self.bits_at(&self.location, self.run(bits), arch)?, arch)
    }

    /// The address of the value, if it is in memory.
    pub fn address(&self) -> Result<Expr, Unavailable> {
        let address = match &self.location {
            // Whatever is read through a bare address would escape the guard.
            _ if self.has_guard() => return Err(Unavailable::Computed),
            Location::Memory(chain) if self.bit_offset.is_multiple_of(8) => self.chain_expr(chain),
            Location::ComputedMemory(address) if self.bit_offset.is_multiple_of(8) => {
                self.with_owner(address)
            }
            Location::Opaque(opaque) => return Err(opaque_reason(*opaque)),
            _ => return Err(Unavailable::ImplicitPointer),
        };
        Ok(address.plus((self.bit_offset / 8) as i64))
    }

    /// What this value, a pointer, points to. With `user`, that is in the memory of the current process.
    pub(crate) fn pointee(&self, user: bool, arch: &ArchFacts) -> Result<Self, Unavailable> {
        if self.has_guard() {
            let pointee = Self { guard: None, ..self.clone() }.pointee(user, arch)?;
            return Ok(Self { guard: self.guard.clone(), ..pointee });
        }
        let bits = u64::from(arch.word_size) * 8;
        let address = match self.operand(bits, arch) {
            Ok(Operand::Memory(slot, bit)) if bit % 8 == 0 => {
                slot.plus((bit / 8) as i64).load(arch.word_size)
            }
            Ok(Operand::Register(base, 0)) => Chain::new(base, 0),
            Ok(Operand::Constant(value)) => Chain::new(Base::Zero, value as i64),
            Ok(Operand::Sum(sum)) => sum,
            Err(Unavailable::ImplicitPointer) => return self.implicit_pointee(bits, arch),
            _ => {
                return match self.expr(bits, arch)? {
                    // No CPU's copy is at that address itself.
                    Expr::PerCpuAddress(..) => Err(Unavailable::PerCpu),
                    address => Ok(Self::at(address, user || self.is_user())),
                };
            }
        };
        let user_from = self.user_from.or(user.then_some(address.loads.len()));
        Ok(Self { user_from, ..Self::new(Location::Memory(address), self.owner) })
    }

    /// The variable that this pointer of `bits` stands for, from the byte that it points to.
    fn implicit_pointee(&self, bits: u64, arch: &ArchFacts) -> Result<Self, Unavailable> {
        let pointer = match &self.location {
            Location::Pieces(pieces) => overlapping(pieces, self.run(bits)).next().map(|(piece, _)| piece),
            whole => Some(whole),
        };
        let Some(Location::ImplicitPointer(pointee)) = pointer else {
            return Err(Unavailable::ImplicitPointer);
        };
        let Pointee { location, offset, .. } = Pointee::clone(pointee);
        // Where the bytes of a big-endian number are depends on its width, and the variable's is not known.
        if arch.big_endian && matches!(location, Location::Value(_) | Location::ComputedValue(_)) {
            return Err(Unavailable::ImplicitPointer);
        }
        Self::new(location, self.owner).element(offset, Some(EXPR_BITS))
    }

    fn chain_expr(&self, chain: &Chain) -> Expr {
        chain.to_expr(ChainMemory { owner: self.owner, user_from: self.user_from })
    }

    /// An index does not store whose addresses an expression has.
    fn with_owner(&self, expr: &Expr) -> Expr {
        match *expr {
            Expr::Address(address, AddressOwner::Target) => Expr::Address(address, self.owner),
            Expr::PerCpuAddress(address, AddressOwner::Target) => Expr::PerCpuAddress(address, self.owner),
            _ => {
                let Ok(owned) =
                    expr.try_map_operands(|operand| Ok::<_, Infallible>(self.with_owner(operand)));
                owned
            }
        }
    }

    fn bits_at(&self, location: &Location, run: Run, arch: &ArchFacts) -> Result<Expr, Unavailable> {
        let of_number = |number: Expr, limit| Ok(cut(&number, run.shift(limit, arch.big_endian)?, run.bits));
        match location {
            Location::Value(chain) if chain.base == Base::Zero => of_number(self.chain_expr(chain), 64),
            Location::Value(chain) => of_number(self.chain_expr(chain), u64::from(arch.word_size) * 8),
            Location::ComputedValue(expr) => of_number(self.with_owner(expr), expr.width().max(64).into()),
            Location::Memory(chain) => read_bits(self.chain_expr(chain), self.is_user(), run, arch),
            Location::ComputedMemory(address) => {
                read_bits(self.with_owner(address), self.is_user(), run, arch)
            }
            Location::Pieces(pieces) => {
                let part = |(piece, run): (_, Run)| Ok((run.bits as u8, self.bits_at(piece, run, arch)?));
                let parts = overlapping(pieces, run).map(part).collect::<Result<Vec<_>, Unavailable>>()?;
                // DWARF lets a compiler leave out the last pieces.
                let is_whole = parts.iter().map(|&(bits, _)| u64::from(bits)).sum::<u64>() == run.bits;
                if is_whole { Ok(join(parts, arch)) } else { Err(Unavailable::OptimizedOut) }
            }
            Location::ImplicitPointer(_) => Err(Unavailable::ImplicitPointer),
            Location::Opaque(opaque) => Err(opaque_reason(*opaque)),
        }
    }
}

/// Each piece that has some of `run`, with that part as a run of its own.
fn overlapping(pieces: &[Piece], run: Run) -> impl Iterator<Item = (&Location, Run)> {
    let mut end = 0u64;
    pieces.iter().filter_map(move |piece| {
        let start = end;
        end = end.saturating_add(piece.bits);
        let (from, to) = (run.offset.max(start), run.end().min(end));
        (from < to)
            .then(|| (&piece.location, Run { offset: from - start, bits: to - from, whole: piece.bits }))
    })
}

/// The number that has these `parts`, which are in memory order.
fn join(mut parts: Vec<(u8, Expr)>, arch: &ArchFacts) -> Expr {
    if arch.big_endian {
        parts.reverse();
    }
    if parts.len() == 1 { parts.remove(0).1 } else { Expr::Pieces(parts) }
}

/// The `bits` of `number` that lie `shift` bits above its lowest.
fn cut(number: &Expr, shift: u64, bits: u64) -> Expr {
    let (source, shift) = number.source_of_bits(shift, bits);
    let kind = Numeric::Unsigned(if source.width() > 64 { 128 } else { 64 });
    Expr::binary(BinaryOp::ShiftRight, kind, source, Expr::Constant(shift)).low_bits(bits as u8)
}

/// A `run` of the memory at `address`. No byte outside the run is read, since it could be in the next page.
fn read_bits(address: Expr, user: bool, run: Run, arch: &ArchFacts) -> Result<Expr, Unavailable> {
    let within = run.offset % 8;
    let (first, bytes) = (run.offset / 8, (within + run.bits).div_ceil(8));
    let run = Run { offset: within, bits: run.bits, whole: bytes * 8 };
    if run.whole > EXPR_BITS {
        return Err(Unavailable::Split);
    }
    let shift = run.shift(EXPR_BITS, arch.big_endian)?;
    let (mut loads, mut done) = (Vec::new(), 0);
    while done < bytes {
        let size = 1u8 << (bytes - done).min(8).ilog2();
        loads.push((size * 8, address.clone().plus((first + done) as i64).load(size, user)));
        done += u64::from(size);
    }
    Ok(cut(&join(loads, arch), shift, run.bits))
}

#[cfg(test)]
mod tests {
    use probedex_schema::{Arch, Opaque, Register};

    use super::*;

    const DI: Expr = Expr::Register(Register(5));
    const SI: Expr = Expr::Register(Register(4));

    fn x86() -> &'static ArchFacts {
        Arch::X86_64.facts()
    }

    fn text(storage: &Storage, bits: u64) -> Result<String, Unavailable> {
        storage.expr(bits, x86()).map(|expr| expr.text(Arch::X86_64))
    }

    fn pair() -> Location {
        Location::Pieces([DI, SI].map(|half| Piece { bits: 32, location: Location::value(half) }).into())
    }

    #[test]
    fn any_run_of_bits_has_an_expression() {
        let sum = Expr::binary(BinaryOp::Add, Numeric::U64, DI, SI);
        let stored = |location| Storage::new(location, AddressOwner::Target);
        let cases = [
            (Storage::of(DI.plus(8)), 64, Ok("%di+8")),
            (Storage::of(DI).part(8, Some(64)), 8, Ok("(u8)(%di >> 8)")),
            (Storage::at(DI, true).part(32, None), 32, Ok("user[%di+4]:u32")),
            (Storage::at(DI, false).part(14, None), 3, Ok("(u3)([%di+1]:u16 >> 6)")),
            (Storage::at(DI, false), 24, Ok("join(16 bits: [%di]:u16, 8 bits: [%di+2]:u8)")),
            (Storage::of(sum).pointee(false, x86()).unwrap().part(64, None), 64, Ok("[(%di + %si)+8]")),
            (stored(pair()), 64, Ok("join(32 bits: (u32)%di, 32 bits: (u32)%si)")),
            (stored(pair()), 128, Err(Unavailable::OptimizedOut)),
            (stored(Location::Opaque(Opaque::Misplaced)), 8, Err(Unavailable::Misplaced)),
            (Storage::of(DI), 128, Err(Unavailable::Split)),
        ];
        for (storage, bits, expected) in cases {
            assert_eq!(text(&storage, bits), expected.map(String::from), "{storage:?}");
        }
    }

    #[test]
    fn an_implicit_pointer_has_no_value_but_leads_to_its_variable() {
        let pointee = Pointee { location: pair(), offset: 4, is_parameter: false };
        let pointer = Storage::new(Location::ImplicitPointer(pointee.into()), AddressOwner::Target);
        assert_eq!(text(&pointer, 64), Err(Unavailable::ImplicitPointer));
        let second = pointer.pointee(false, x86()).unwrap();
        assert_eq!(second.operand(32, x86()), Ok(Operand::Register(Base::Register(Register(4)), 0)));
        assert_eq!(text(&second.element(-4, None).unwrap(), 32).as_deref(), Ok("(u32)%di"));
    }
}
