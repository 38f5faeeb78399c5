//! Turning a DWARF expression into a [`Location`].
//!
//! An expression is a program for a stack machine. It is run here on [`Chain`]s, each a base, an offset and
//! some loads, in place of numbers. `DW_OP_breg5 8; DW_OP_deref; DW_OP_plus_uconst 16` leaves the chain
//! "register 5, plus 8, loaded, plus 16". No operation is ever passed over: one whose result is no chain makes
//! the location opaque, with the reason.

use gimli::{Expression, Operation, Reader};
use probedex_schema::{Base, Chain, Location, Opaque, Piece, Register};
use smallvec::SmallVec;

use super::reader::attribute::At;
use super::reader::unit::Unit;
use super::{Result, Slice};
use crate::input::space::Space;

/// The largest constant that is kept, in bytes.
const CONSTANT_SIZE: usize = 64;
/// No fetch can follow more loads than this.
const LOADS: usize = 16;

/// An item of the stack.
type Value = std::result::Result<Chain, Opaque>;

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
}

struct Evaluator<'m> {
    unit: &'m Unit<'m>,
    space: &'m Space,
    frame: &'m Frame,
    uses_frame: bool,
    may_use_base_register: bool,
    stack: SmallVec<[Value; 4]>,
    /// The location of the current piece, once an operation has settled it.
    settled: Option<Location>,
    /// After conversions between integer types, how many low bits are still those of the chain.
    kept_bits: Option<u64>,
}

pub(super) fn decode(
    expression: Expression<Slice<'_>>,
    unit: &Unit<'_>,
    space: &Space,
    frame: &Frame,
) -> Result<Decoded> {
    let mut evaluator = Evaluator {
        unit,
        space,
        frame,
        uses_frame: false,
        may_use_base_register: false,
        stack: SmallVec::new(),
        settled: None,
        kept_bits: None,
    };
    let (mut input, mut pieces) = (expression.0, Vec::new());
    while !input.is_empty() {
        match Operation::parse(&mut input, unit.raw.encoding()) {
            Ok(Operation::Piece { size_in_bits, bit_offset }) => {
                let location = evaluator.take_location();
                let is_converted = evaluator.kept_bits.take().is_some_and(|kept| kept < size_in_bits);
                let is_shifted = bit_offset.is_some_and(|offset| offset != 0);
                let location = if is_converted {
                    Location::Opaque(Opaque::Computed)
                } else if is_shifted {
                    Location::Opaque(Opaque::Undecoded)
                } else {
                    location
                };
                pieces.push(Piece { bits: size_in_bits, location });
            }
            Ok(operation) => evaluator.step(operation)?,
            Err(gimli::Error::InvalidExpression(_)) => {
                let location = Location::Opaque(Opaque::Undecoded);
                return Ok(Decoded { location, uses_frame: false, may_use_base_register: false });
            }
            Err(error) => return Err(error.into()),
        }
    }
    let location = match (evaluator.take_location(), evaluator.kept_bits) {
        _ if !pieces.is_empty() => Location::Pieces(pieces),
        // A variable that is no wider than this piece can be read.
        (location @ Location::Value(_), Some(bits)) => Location::Pieces(vec![Piece { bits, location }]),
        (Location::Memory(_), Some(_)) => Location::Opaque(Opaque::Computed),
        (location, _) => location,
    };
    Ok(Decoded {
        location,
        uses_frame: evaluator.uses_frame,
        may_use_base_register: evaluator.may_use_base_register,
    })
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

fn number(value: i64) -> Value {
    Ok(Chain::new(Base::Zero, value))
}

fn register(register: gimli::Register, offset: i64) -> Chain {
    Chain::new(Base::Register(Register(register.0)), offset)
}

/// Whether it is an operation that no chain could follow, however well it were decoded.
fn is_arithmetic(operation: &Operation<Slice<'_>>) -> bool {
    use Operation::*;
    matches!(operation, Abs | And | Div | Mod | Or | Shr | Shra | Xor | Convert { .. } | Reinterpret { .. })
        || matches!(operation, Eq | Ge | Gt | Le | Lt | Ne | Bra { .. })
}

impl Evaluator<'_> {
    /// Ends a piece, or the whole. Unless an operation has said otherwise, the top of the stack is an address.
    fn take_location(&mut self) -> Location {
        let top = self.stack.pop().unwrap_or(Err(Opaque::OptimizedOut));
        self.stack.clear();
        self.settled.take().unwrap_or_else(|| top.map_or_else(Location::Opaque, Location::Memory))
    }

    fn pop(&mut self) -> Value {
        self.stack.pop().unwrap_or(Err(Opaque::Undecoded))
    }

    /// Drops the top of the stack, or moves it below the next one or two. Fails if there are too few values.
    fn rearrange(&mut self, operation: &Operation<Slice<'_>>) -> Option<()> {
        let moved = match operation {
            Operation::Swap => 2,
            Operation::Rot => 3,
            _ => return self.stack.pop().map(drop),
        };
        let lowest = self.stack.len().checked_sub(moved)?;
        self.stack[lowest..].rotate_right(1);
        Some(())
    }

    fn address(&self, raw: u64) -> Value {
        let address = self.space.address(raw);
        self.space.data_obstacle(address).map_or(Ok(Chain::address(address)), Err)
    }

    fn in_frame(&mut self, chain: Option<Chain>, offset: i64) -> Value {
        self.uses_frame = true;
        chain.map(|chain| chain.plus(offset)).ok_or(Opaque::UnknownFrame)
    }

    fn register_offset(&mut self, name: gimli::Register, offset: i64) -> Value {
        let (number, arch) = (Register(name.0), self.space.arch.facts());
        self.may_use_base_register |= number == arch.stack_pointer || number == arch.frame_pointer;
        if self.frame.base_register == Some(number) {
            self.in_frame(self.frame.base.clone(), offset)
        } else if number == arch.stack_pointer && self.frame.stack_has_moved {
            Err(Opaque::UnknownFrame)
        } else {
            Ok(register(name, offset))
        }
    }

    fn step(&mut self, operation: Operation<Slice<'_>>) -> Result<()> {
        if let Some(settled) = &mut self.settled {
            // Only a piece may follow an operation that names the location.
            if !matches!(settled, Location::Opaque(_)) {
                let is_unset = matches!(operation, Operation::Uninitialized);
                *settled = Location::Opaque(if is_unset { Opaque::OptimizedOut } else { Opaque::Undecoded });
            }
            return Ok(());
        }
        let indexed = |index| self.unit.file.dwarf.address(&self.unit.raw, index);
        let value = match operation {
            Operation::Convert { base_type } if self.integer_bits(base_type).is_some() => {
                self.kept_bits = self.kept_bits.into_iter().chain(self.integer_bits(base_type)).min();
                return Ok(());
            }
            _ if self.kept_bits.is_some() && !matches!(operation, Operation::StackValue) => {
                self.settled = Some(Location::Opaque(Opaque::Computed));
                return Ok(());
            }
            Operation::UnsignedConstant { value } => number(value as i64),
            Operation::SignedConstant { value } => number(value),
            Operation::Address { address } => self.address(address),
            Operation::AddressIndex { index } => self.address(indexed(index)?),
            Operation::ConstantIndex { index } => number(indexed(index)? as i64),
            // The bits of a float are not its value, and a conversion may follow.
            Operation::RegisterOffset { base_type, .. } | Operation::Deref { base_type, .. }
                if base_type.0 != 0 && self.integer_bits(base_type).is_none() =>
            {
                Err(Opaque::Computed)
            }
            Operation::RegisterOffset { register: name, offset, .. } => self.register_offset(name, offset),
            Operation::FrameOffset { offset } => self.in_frame(self.frame.base.clone(), offset),
            Operation::CallFrameCFA => self.in_frame(self.frame.cfa.clone(), 0),
            Operation::EntryValue { expression } => self.entry_value(expression),
            Operation::PlusConstant { value } => self.pop().map(|chain| chain.plus(value as i64)),
            Operation::Deref { size, space: false, .. } => self.pop().and_then(|chain| {
                (size <= 8 && chain.loads.len() < LOADS).then(|| chain.load(size)).ok_or(Opaque::Computed)
            }),
            Operation::Pick { index } => {
                self.stack.iter().rev().nth(index.into()).cloned().unwrap_or(Err(Opaque::Undecoded))
            }
            Operation::Drop | Operation::Swap | Operation::Rot => {
                if self.rearrange(&operation).is_none() {
                    self.settled = Some(Location::Opaque(Opaque::Undecoded));
                }
                return Ok(());
            }
            // This does not settle the location, so that the arithmetic that nearly always follows gives the
            // reason.
            Operation::TypedLiteral { .. } => Err(Opaque::Undecoded),
            Operation::Neg => self.fold_one(i64::wrapping_neg),
            Operation::Not => self.fold_one(|value| !value),
            Operation::Plus | Operation::Minus | Operation::Mul | Operation::Shl => self.combine(&operation),
            Operation::Nop => return Ok(()),
            other => {
                self.settled = Some(self.settle(other));
                return Ok(());
            }
        };
        self.stack.push(value);
        Ok(())
    }

    /// The location that an operation gives, if it is one after which nothing more can be computed.
    fn settle(&mut self, operation: Operation<Slice<'_>>) -> Location {
        match operation {
            Operation::Register { register: name } => Location::Value(register(name, 0)),
            Operation::StackValue => self.pop().map_or_else(Location::Opaque, Location::Value),
            Operation::ImplicitValue { data } => constant(data),
            Operation::ImplicitPointer { .. } => Location::Opaque(Opaque::ImplicitPointer),
            Operation::TLS => Location::Opaque(Opaque::ThreadLocal),
            // The caller would have passed this parameter, had the clone not dropped it.
            Operation::ParameterRef { .. } | Operation::Uninitialized => {
                Location::Opaque(Opaque::OptimizedOut)
            }
            _ if is_arithmetic(&operation) => Location::Opaque(Opaque::Computed),
            _ => Location::Opaque(Opaque::Undecoded),
        }
    }

    /// The width of the integer type at `offset`. A conversion to it keeps the low bits, which are the first
    /// piece of a value only on a little-endian machine. So elsewhere this is `None`.
    fn integer_bits(&self, offset: gimli::UnitOffset<usize>) -> Option<u64> {
        let base =
            self.unit.entry_at(offset.0).ok().filter(|_| self.unit.endian == gimli::RunTimeEndian::Little)?;
        let is_integer = matches!(
            gimli::DwAte(base.number(At::Encoding)? as u8),
            gimli::DW_ATE_signed | gimli::DW_ATE_unsigned
        );
        base.number(At::ByteSize).filter(|&size| is_integer && size <= 8).map(|size| size * 8)
    }

    fn entry_value(&self, mut expression: Slice<'_>) -> Value {
        match Operation::parse(&mut expression, self.unit.raw.encoding()) {
            Ok(Operation::Register { register }) if expression.is_empty() => {
                Ok(Chain::new(Base::EntryRegister(Register(register.0)), 0))
            }
            _ => Err(Opaque::Undecoded),
        }
    }

    fn fold_one(&mut self, fold: fn(i64) -> i64) -> Value {
        number(fold(self.pop()?.as_constant().ok_or(Opaque::Computed)?))
    }

    /// A chain can take on a constant, and two constants can be folded. GCC writes some large constants as
    /// shifts of small ones, such as `DW_OP_lit1; DW_OP_const1u 40; DW_OP_shl`.
    fn combine(&mut self, operation: &Operation<Slice<'_>>) -> Value {
        let (right, left) = (self.pop(), self.pop());
        let (left, right) = (left?, right?);
        match (operation, left.as_constant(), right.as_constant()) {
            (Operation::Plus, _, Some(amount)) => Ok(left.plus(amount)),
            (Operation::Plus, Some(amount), _) => Ok(right.plus(amount)),
            (Operation::Minus, _, Some(amount)) => Ok(left.plus(amount.wrapping_neg())),
            (Operation::Mul, Some(a), Some(b)) => number(a.wrapping_mul(b)),
            (Operation::Shl, Some(value), Some(shift @ 0..64)) => number(value << shift),
            _ => Err(Opaque::Computed),
        }
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::Address;

    use super::Location::{Memory, Pieces};
    use super::*;
    use crate::input::handmade::bytes;
    use crate::sources::dwarf::handmade::{Program, Value::Byte};

    const RDI: u16 = 5;
    const RBP: u16 = 6;
    const RSP: u16 = 7;
    const UNDECODED: Location = Location::Opaque(Opaque::Undecoded);
    const COMPUTED: Location = Location::Opaque(Opaque::Computed);
    const OPTIMIZED_OUT: Location = Location::Opaque(Opaque::OptimizedOut);
    const UNKNOWN_FRAME: Location = Location::Opaque(Opaque::UnknownFrame);

    fn at(number: u16, offset: i64) -> Chain {
        register(gimli::Register(number), offset)
    }

    fn literal(value: i64) -> Location {
        Location::Value(Chain::new(Base::Zero, value))
    }

    /// The unit has a 32-bit integer type at offset 0x15.
    #[track_caller]
    fn check(frame: &Frame, cases: &[(&str, &str, Location)]) {
        let int = [(gimli::DW_AT_byte_size, Byte(4)), (gimli::DW_AT_encoding, Byte(gimli::DW_ATE_signed.0))];
        let program = Program::new(&[(1, gimli::DW_TAG_base_type, &int)], &[]);
        for (text, hex, expected) in cases {
            let found = program.with_unit(|unit, _| {
                decode(Expression(Slice::new(&bytes(hex), unit.endian)), unit, &program.space, frame)
            });
            assert_eq!(found.location, *expected, "{text}");
        }
    }

    #[test]
    fn operations_build_a_chain() {
        let at_entry = Chain::new(Base::EntryRegister(Register(RDI)), 0);
        check(
            &Frame::default(),
            &[
                ("reg5", "55", Location::Value(at(RDI, 0))),
                ("breg5 -8", "75 78", Memory(at(RDI, -8))),
                ("breg5 8; stack_value", "75 08 9f", Location::Value(at(RDI, 8))),
                ("breg5 8; deref; plus_uconst 16", "75 08 06 23 10", Memory(at(RDI, 8).load(8).plus(16))),
                ("breg5 0; deref_size 2; stack_value", "75 00 94 02 9f", Location::Value(at(RDI, 0).load(2))),
                ("breg5 0; lit3; minus", "75 00 33 1c", Memory(at(RDI, -3))),
                ("lit3; breg5 0; plus", "33 75 00 22", Memory(at(RDI, 3))),
                ("addr 0x1010", "03 1010000000000000", Memory(Chain::address(Address(0x1010)))),
                ("entry_value(reg5); stack_value", "a3 01 55 9f", Location::Value(at_entry)),
            ],
        );
    }

    #[test]
    fn constants_are_folded() {
        check(
            &Frame::default(),
            &[
                ("lit1; const1u 40; shl; stack_value", "31 08 28 24 9f", literal(1 << 40)),
                ("lit0; not; stack_value", "30 20 9f", literal(-1)),
                ("lit2; lit7; swap; minus; stack_value", "32 37 16 1c 9f", literal(5)),
                ("lit1; lit2; lit3; rot; stack_value", "31 32 33 17 9f", literal(2)),
                ("implicit_value 0x1234", "9e 02 3412", literal(0x1234)),
            ],
        );
    }

    #[test]
    fn what_is_no_chain_has_a_reason() {
        check(
            &Frame::default(),
            &[
                ("nothing", "", OPTIMIZED_OUT),
                ("breg5 0; lit7; and; stack_value", "75 00 37 1a 9f", COMPUTED),
                ("breg5 0; breg4 0; plus", "75 00 74 00 22", COMPUTED),
                ("lit3; breg5 0; minus", "33 75 00 1c", COMPUTED),
                ("addr 0, of a discarded variable", "03 0000000000000000", OPTIMIZED_OUT),
                ("reg5; GNU_uninit", "55 f0", OPTIMIZED_OUT),
                ("const1u 8; form_tls_address", "08 08 9b", Location::Opaque(Opaque::ThreadLocal)),
                ("implicit_pointer", "a0 15000000 00", Location::Opaque(Opaque::ImplicitPointer)),
                ("reg5; deref", "55 06", UNDECODED),
                ("deref of an empty stack", "06", UNDECODED),
                ("an unassigned opcode", "55 01", UNDECODED),
                ("fbreg 0 with no frame base", "91 00", UNKNOWN_FRAME),
            ],
        );
    }

    #[test]
    fn pieces_and_conversions_keep_their_widths() {
        let piece = |bits, location| Piece { bits, location };
        let rdi = || Location::Value(at(RDI, 0));
        check(
            &Frame::default(),
            &[
                (
                    "piece 4; reg5; piece 8",
                    "93 04 55 93 08",
                    Pieces(vec![piece(32, OPTIMIZED_OUT), piece(64, rdi())]),
                ),
                ("reg5; bit_piece 8 at bit 8", "55 9d 08 08", Pieces(vec![piece(8, UNDECODED)])),
                ("breg5 0; convert to int; stack_value", "75 00 a8 15 9f", Pieces(vec![piece(32, rdi())])),
                (
                    "the same, as a piece of 8 bytes",
                    "75 00 a8 15 9f 93 08",
                    Pieces(vec![piece(64, COMPUTED)]),
                ),
            ],
        );
    }

    #[test]
    fn slots_follow_the_frame() {
        let (base, cfa) = (Some(at(RSP, 32)), Some(at(RSP, 48)));
        let frame = Frame {
            base,
            cfa,
            base_register: Some(Register(RBP)),
            stack_has_moved: true,
            ..Frame::default()
        };
        check(
            &frame,
            &[
                ("fbreg -8", "91 78", Memory(at(RSP, 24))),
                ("call_frame_cfa", "9c", Memory(at(RSP, 48))),
                ("breg6 -8, from the base register", "76 78", Memory(at(RSP, 24))),
                ("breg7 0, where the stack has moved", "77 00", UNKNOWN_FRAME),
            ],
        );
    }
}
