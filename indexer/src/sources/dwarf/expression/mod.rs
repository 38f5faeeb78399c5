//! Turning a DWARF expression into a [`Location`].
//!
//! An expression is a program for a stack machine. It is run here on trees in place of numbers, so that
//! `DW_OP_breg5 8; DW_OP_deref; DW_OP_lit7; DW_OP_and` leaves `[%di+8] & 7`. A branch that depends on a register
//! is followed both ways. No operation is ever passed over: one that no tree describes makes the location opaque,
//! with the reason.

mod base_types;
mod stack;
#[cfg(test)]
mod tests;

use gimli::{DebugInfoOffset, Expression, Operation, Reader};
use probedex_schema::{
    AddressOwner, Base, BinaryOp, Chain, ChainMemory, Expr, Location, Numeric, Opaque, Piece, Register,
};
use smallvec::SmallVec;

use self::base_types::{base_type, literal};
use self::stack::{Item, Number, Stack, generic, within_limit};
use super::reader::unit::Unit;
use super::{Result, Slice};
use crate::input::space::Space;

/// The largest constant that is kept, in bytes.
const CONSTANT_SIZE: usize = 64;
/// The most operations that are run for one expression, over all the ways through its branches.
const STEPS: usize = 4096;
/// The most branches that one way through an expression leaves undecided.
const OPEN_BRANCHES: usize = 8;

/// The frame at one point of a function.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Frame {
    pub(super) base: Option<Chain>,
    pub(super) cfa: Option<Chain>,
    /// The register that the DWARF names as the frame base, as LLVM does. A slot that is given from it
    /// or from the stack pointer means the value that the prologue left there.
    pub(super) base_register: Option<Register>,
    /// Whether the stack pointer does not have that value.
    pub(super) stack_has_moved: bool,
    /// Whether the slots of the stack parameters hold the arguments of a tail call.
    pub(super) has_lost_arguments: bool,
}

pub(super) struct Decoded {
    pub(super) location: Location,
    /// Whether another frame would give another location.
    pub(super) uses_frame: bool,
    /// Whether it names the stack or frame pointer, which counts as a use of the frame if that is its base
    /// register.
    pub(super) may_use_base_register: bool,
    /// The parts of `location` that are `Opaque::ImplicitPointer` until their variables have been looked up.
    pub(super) pointers: SmallVec<[ImplicitPointer; 1]>,
}

/// A `DW_OP_implicit_pointer`.
#[derive(Clone, Copy)]
pub(super) struct ImplicitPointer {
    /// Which piece it is, if the location has pieces.
    pub(super) piece: usize,
    pub(super) variable: DebugInfoOffset<usize>,
    /// How many bytes into the variable it points.
    pub(super) offset: i64,
}

/// What the operations of one piece, or of the whole, come to.
enum Outcome {
    Value(Number),
    Memory(Expr),
    Pointer(DebugInfoOffset<usize>, i64),
    Other(Location),
}

impl From<Opaque> for Outcome {
    fn from(opaque: Opaque) -> Self {
        Self::Other(Location::Opaque(opaque))
    }
}

/// The `DW_OP_piece` or `DW_OP_bit_piece` that ends a piece.
#[derive(Clone, Copy, PartialEq)]
struct PieceEnd {
    bits: u64,
    /// How far above the lowest bit of its register or value the piece starts.
    shift: u64,
    /// Where the next piece starts in the expression.
    next: usize,
}

struct Evaluator<'m> {
    bytes: Slice<'m>,
    unit: &'m Unit<'m>,
    space: &'m Space,
    frame: &'m Frame,
    uses_frame: bool,
    may_use_base_register: bool,
    steps_left: usize,
    /// Where the branches are that the current way through the expression has left undecided.
    open_branches: SmallVec<[usize; 4]>,
    /// Why the whole location is opaque, once it is not even known where the current piece ends.
    lost: Option<Opaque>,
}

pub(super) fn decode(
    expression: Expression<Slice<'_>>,
    unit: &Unit<'_>,
    space: &Space,
    frame: &Frame,
) -> Result<Decoded> {
    let mut evaluator = Evaluator {
        bytes: expression.0,
        unit,
        space,
        frame,
        uses_frame: false,
        may_use_base_register: false,
        steps_left: STEPS,
        open_branches: SmallVec::new(),
        lost: None,
    };
    let (mut position, mut pieces, mut pointers) = (0, Vec::new(), SmallVec::new());
    let location = loop {
        let (outcome, end) = evaluator.run(position, Stack::new(space.arch.facts().word_size))?;
        if let Some(reason) = evaluator.lost {
            pointers.clear();
            break Location::Opaque(reason);
        }
        if end.is_none() && !pieces.is_empty() {
            break Location::Pieces(pieces);
        }
        if let Outcome::Pointer(variable, offset) = outcome {
            pointers.push(ImplicitPointer { piece: pieces.len(), variable, offset });
        }
        let Some(end) = end else { break whole_location(outcome, space.arch.facts().big_endian) };
        pieces.push(Piece { bits: end.bits, location: piece_location(outcome, end) });
        position = end.next;
    };
    let Evaluator { uses_frame, may_use_base_register, .. } = evaluator;
    Ok(Decoded { location, uses_frame, may_use_base_register, pointers })
}

/// A value that is given as its bytes.
pub(super) fn constant(mut bytes: Slice<'_>) -> Location {
    let size = bytes.len();
    let mut word = || {
        let size = bytes.len().min(8);
        let value = (size > 0).then(|| bytes.read_uint(size))?.ok()?;
        Some(Piece { bits: size as u64 * 8, location: Location::Value(Chain::new(Base::Zero, value as i64)) })
    };
    match size {
        0..=8 => word().map_or(Location::Opaque(Opaque::OptimizedOut), |piece| piece.location),
        9..=CONSTANT_SIZE => Location::Pieces(std::iter::from_fn(word).collect()),
        _ => Location::Opaque(Opaque::Undecoded),
    }
}

fn location_of(outcome: Outcome) -> Location {
    match outcome {
        Outcome::Value(number) => Location::value(number.expr),
        Outcome::Memory(address @ Expr::PerCpuAddress(..)) => Location::memory(address.this_cpu()),
        Outcome::Memory(address) => Location::memory(address),
        Outcome::Pointer(..) => Location::Opaque(Opaque::ImplicitPointer),
        Outcome::Other(location) => location,
    }
}

/// A value of a narrow type says nothing of the rest of a wider variable, so it becomes that variable's first
/// piece. The low bits come first only on a little-endian machine.
fn whole_location(outcome: Outcome, big_endian: bool) -> Location {
    match outcome {
        Outcome::Value(Number { kind: Some(kind), .. }) if kind.bits() < 64 && !big_endian => {
            let bits = u64::from(kind.bits()).next_multiple_of(8);
            let location = piece_location(outcome, PieceEnd { bits, shift: 0, next: 0 });
            Location::Pieces(vec![Piece { bits, location }])
        }
        _ => location_of(outcome),
    }
}

fn piece_location(outcome: Outcome, PieceEnd { bits, shift, .. }: PieceEnd) -> Location {
    match outcome {
        Outcome::Value(Number { kind: Some(kind), .. })
            if u64::from(kind.bits()).next_multiple_of(8) < shift.saturating_add(bits) =>
        {
            Location::Opaque(Opaque::Computed)
        }
        Outcome::Value(number) if shift.saturating_add(bits) <= number.expr.width().max(64).into() => {
            let (source, shift) = number.expr.source_of_bits(shift, bits);
            let kind = Numeric::Unsigned(source.width().max(64));
            Location::value(Expr::binary(BinaryOp::ShiftRight, kind, source, Expr::Constant(shift)))
        }
        _ if shift == 0 => location_of(outcome),
        Outcome::Memory(address) if shift % 8 == 0 => Location::memory(address.plus((shift / 8) as i64)),
        _ => Location::Opaque(Opaque::Undecoded),
    }
}

/// The outcome that is `taken` if `condition` holds, and `passed` if not.
fn either(condition: Expr, taken: Outcome, passed: Outcome) -> Outcome {
    let chosen = |taken, passed, kind| {
        within_limit(Number { expr: Expr::conditional(condition, taken, passed), kind })
    };
    let outcome = match (taken, passed) {
        (Outcome::Value(taken), Outcome::Value(passed)) => {
            chosen(taken.expr, passed.expr, taken.kind).map(Outcome::Value)
        }
        (Outcome::Memory(taken), Outcome::Memory(passed)) => {
            chosen(taken, passed, None).map(|address| Outcome::Memory(address.expr))
        }
        (Outcome::Other(Location::Opaque(reason)), _) | (_, Outcome::Other(Location::Opaque(reason))) => {
            Err(reason)
        }
        _ => Err(Opaque::Undecoded),
    };
    outcome.unwrap_or_else(Outcome::from)
}

impl<'m> Evaluator<'m> {
    /// Runs from `position` to the end of the piece, or of the whole.
    fn run(&mut self, mut position: usize, mut stack: Stack) -> Result<(Outcome, Option<PieceEnd>)> {
        // The outcome, once an operation has named it.
        let mut settled = None;
        let end = loop {
            if position == self.bytes.len() {
                break None;
            }
            let Some((operation, next)) = self.operation_at(position)? else { break None };
            position = next;
            match (operation, &mut settled) {
                (Operation::Piece { size_in_bits, bit_offset }, _) => {
                    break Some(PieceEnd { bits: size_in_bits, shift: bit_offset.unwrap_or(0), next });
                }
                (_, Some(Outcome::Other(Location::Opaque(_)))) => {}
                (Operation::Uninitialized, _) => settled = Some(Opaque::OptimizedOut.into()),
                // Only a piece may follow an operation that names the location.
                (_, Some(outcome)) => *outcome = Opaque::Undecoded.into(),
                (Operation::Skip { target }, None) => position = next.wrapping_add_signed(target.into()),
                (Operation::Bra { target }, None) => {
                    let target = next.wrapping_add_signed(target.into());
                    match stack.pop_condition() {
                        Ok(Expr::Constant(0)) => {}
                        Ok(Expr::Constant(_)) => position = target,
                        Ok(condition) => return self.run_both_ways(condition, target, next, stack),
                        Err(reason) => settled = Some(reason.into()),
                    }
                }
                (operation, None) => settled = self.step(operation, &mut stack)?,
            }
        };
        // Unless an operation has said otherwise, the top of the stack is an address.
        let outcome = settled.unwrap_or_else(|| {
            let top = if stack.is_empty() { Err(Opaque::OptimizedOut) } else { stack.pop() };
            top.map_or_else(Outcome::from, |address| Outcome::Memory(address.expr))
        });
        Ok((outcome, end))
    }

    /// The operation at `position` and where the next one starts, or `None` if the expression is `lost`.
    fn operation_at(&mut self, position: usize) -> Result<Option<(Operation<Slice<'m>>, usize)>> {
        if position > self.bytes.len() || self.steps_left == 0 {
            self.lost.get_or_insert(if self.steps_left == 0 { Opaque::Computed } else { Opaque::Undecoded });
            return Ok(None);
        }
        self.steps_left -= 1;
        let mut input = self.bytes.range_from(position..);
        match Operation::parse(&mut input, self.unit.raw.encoding()) {
            Ok(operation) => Ok(Some((operation, self.bytes.len() - input.len()))),
            Err(gimli::Error::InvalidExpression(_)) => {
                self.lost = Some(Opaque::Undecoded);
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Follows a branch that leads to `target` if `condition` holds, and else to `next`.
    ///
    /// GCC counts bits with a loop, for `__builtin_popcount` and its like. No tree describes that.
    fn run_both_ways(
        &mut self,
        condition: Expr,
        target: usize,
        next: usize,
        stack: Stack,
    ) -> Result<(Outcome, Option<PieceEnd>)> {
        if self.open_branches.contains(&next) || self.open_branches.len() == OPEN_BRANCHES {
            self.lost = Some(Opaque::Computed);
            return Ok((Opaque::Computed.into(), None));
        }
        self.open_branches.push(next);
        let (taken, end) = self.run(target, stack.clone())?;
        let (passed, other_end) = self.run(next, stack)?;
        self.open_branches.pop();
        if end != other_end {
            self.lost.get_or_insert(Opaque::Undecoded);
        }
        Ok((either(condition, taken, passed), end))
    }

    /// Runs any operation but a branch or a piece. It gives the outcome if nothing more can be computed.
    fn step(&mut self, operation: Operation<Slice<'m>>, stack: &mut Stack) -> Result<Option<Outcome>> {
        let unit = self.unit;
        let indexed = |index| unit.file.dwarf.address(&unit.raw, index);
        let number = |value: u64| Ok(generic(Expr::Constant(value)));
        let unless_short = |done: Option<()>| Ok(done.is_none().then(|| Opaque::Undecoded.into()));
        let item = match operation {
            Operation::UnsignedConstant { value } => number(value),
            Operation::SignedConstant { value } => number(value as u64),
            Operation::ConstantIndex { index } => number(indexed(index)?),
            Operation::Address { address } => self.address(address),
            Operation::AddressIndex { index } => self.address(indexed(index)?),
            Operation::TypedLiteral { base_type: kind, value } => {
                base_type(unit, kind).and_then(|kind| Ok(Number { expr: literal(value)?, kind }))
            }
            Operation::RegisterOffset { register, offset, base_type: kind } => {
                let value = self.register_offset(Register(register.0), offset);
                base_type(unit, kind).and_then(|kind| self.typed_register(value?.expr, kind))
            }
            Operation::FrameOffset { offset } => self.in_frame(self.frame.base.as_ref(), offset),
            Operation::CallFrameCFA => self.in_frame(self.frame.cfa.as_ref(), 0),
            Operation::EntryValue { expression } => self.entry_value(expression),
            Operation::Deref { base_type: kind, size, space: false } => {
                stack.pop().and_then(|address| self.load(address.expr, size, base_type(unit, kind)?))
            }
            Operation::Convert { base_type: kind } => match base_type(unit, kind) {
                Ok(kind) => stack.convert(kind),
                Err(reason) => stack.pop().and(Err(reason)),
            },
            Operation::Reinterpret { base_type: kind } => {
                stack.pop().and_then(|number| Ok(Number { kind: base_type(unit, kind)?, ..number }))
            }
            Operation::Pick { index } => stack.pick(index),
            Operation::Drop => return unless_short((!stack.is_empty()).then(|| drop(stack.pop()))),
            Operation::Swap => return unless_short(stack.rotate(2)),
            Operation::Rot => return unless_short(stack.rotate(3)),
            Operation::Nop => return Ok(None),
            // The caller would have passed this parameter, had the clone not dropped it.
            Operation::ParameterRef { .. } => Err(Opaque::OptimizedOut),
            other => match stack.calculate(&other) {
                Some(result) => result,
                None => return Ok(Some(settle(other, stack))),
            },
        };
        stack.push(item);
        Ok(None)
    }

    fn address(&self, raw: u64) -> Item {
        let address = self.space.address(raw);
        match self.space.data_obstacle(address) {
            None => Ok(generic(Expr::Address(address, AddressOwner::Target))),
            Some(Opaque::PerCpu) => Ok(generic(Expr::PerCpuAddress(address, AddressOwner::Target))),
            Some(reason) => Err(reason),
        }
    }

    fn in_frame(&mut self, chain: Option<&Chain>, offset: i64) -> Item {
        self.uses_frame = true;
        let chain = chain.ok_or(Opaque::UnknownFrame)?;
        Ok(generic(chain.clone().plus(offset).to_expr(ChainMemory::STORED)))
    }

    fn register_offset(&mut self, register: Register, offset: i64) -> Item {
        let arch = self.space.arch.facts();
        self.may_use_base_register |= register == arch.stack_pointer || register == arch.frame_pointer;
        if self.frame.base_register == Some(register) {
            self.in_frame(self.frame.base.as_ref(), offset)
        } else if register == arch.stack_pointer && self.frame.stack_has_moved {
            Err(Opaque::UnknownFrame)
        } else {
            Ok(generic(Expr::Register(register).plus(offset)))
        }
    }

    /// A type that is wider than a word goes on in another register, and nothing says which.
    fn typed_register(&self, register: Expr, kind: Option<Numeric>) -> Item {
        match kind.map(Numeric::bits) {
            None => Ok(generic(register)),
            Some(bits) if bits > self.space.arch.facts().word_size * 8 => Err(Opaque::Computed),
            Some(bits) => Ok(Number { expr: register.low_bits(bits), kind }),
        }
    }

    fn load(&self, address: Expr, size: u8, kind: Option<Numeric>) -> Item {
        let expr = match size {
            // The expression does not say whose copy it reads.
            _ if matches!(address, Expr::PerCpuAddress(..)) => return Err(Opaque::PerCpu),
            1..=8 => address.load(size, false),
            16 => {
                let order = if self.space.arch.facts().big_endian { [8, 0] } else { [0, 8] };
                Expr::Pieces(order.map(|offset| (64, address.clone().plus(offset).load(8, false))).into())
            }
            _ => return Err(Opaque::Computed),
        };
        Ok(Number { expr, kind })
    }

    /// GCC names a register, a register with a type, or the memory that a register points to.
    fn entry_value(&self, mut expression: Slice<'m>) -> Item {
        let encoding = self.unit.raw.encoding();
        let mut next = || (!expression.is_empty()).then(|| Operation::parse(&mut expression, encoding).ok());
        match (next().flatten(), next(), next()) {
            (Some(Operation::Register { register }), None, _) => {
                Ok(generic(Expr::EntryRegister(Register(register.0))))
            }
            (Some(Operation::RegisterOffset { register, offset, base_type: kind }), None, _) => {
                let value = Expr::EntryRegister(Register(register.0)).plus(offset);
                self.typed_register(value, base_type(self.unit, kind)?)
            }
            (
                Some(Operation::RegisterOffset { register, offset, .. }),
                Some(Some(Operation::Deref { base_type: kind, size, space: false })),
                None,
            ) => {
                let address = Expr::Register(Register(register.0)).plus(offset);
                let Number { expr, kind } = self.load(address, size, base_type(self.unit, kind)?)?;
                Ok(Number { expr: Expr::AtEntry(expr.into()), kind })
            }
            _ => Err(Opaque::Undecoded),
        }
    }
}

/// The outcome of an operation after which nothing more can be computed.
fn settle(operation: Operation<Slice<'_>>, stack: &mut Stack) -> Outcome {
    match operation {
        Operation::Register { register } => Outcome::Value(generic(Expr::Register(Register(register.0)))),
        Operation::StackValue => stack.pop().map_or_else(Outcome::from, Outcome::Value),
        Operation::ImplicitValue { data } => Outcome::Other(constant(data)),
        Operation::ImplicitPointer { value, byte_offset } => Outcome::Pointer(value, byte_offset),
        Operation::TLS => Opaque::ThreadLocal.into(),
        _ => Opaque::Undecoded.into(),
    }
}
