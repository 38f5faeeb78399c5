//! Running an [`Expr`] on the registers and memory of a machine.

use super::numeric::{BinaryOp, Numeric};
use super::{AddressOwner, Expr};
use crate::{Address, Register};

/// Why an evaluation gives no number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoValue {
    /// The machine does not have one of the inputs.
    #[error("one of its inputs is not known")]
    Unknown,
    /// A read of memory failed.
    #[error("a read of memory faulted")]
    Fault,
    /// An integer is divided by zero.
    #[error("it divides by zero")]
    DivisionByZero,
    /// It reads a field of a variant that is not active, or an element that a slice does not have.
    #[error("the field or the element does not exist")]
    Absent,
}

/// What an [`Expr`] reads. Each method gives the node of the same name, and by default does not know it.
pub trait Machine {
    /// [`Expr::Register`].
    fn register(&self, _register: Register) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::EntryRegister`].
    fn entry_register(&self, _register: Register) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::ReturnValue`].
    fn return_value(&self) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::CurrentTask`].
    fn current_task(&self) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::Address`].
    fn address(&self, _address: Address, _owner: AddressOwner) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::PerCpuAddress`].
    fn per_cpu_address(&self, _address: Address, _owner: AddressOwner) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::ThisCpu`].
    fn this_cpu(&self, _pointer: u64) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::Recorded`].
    fn recorded(&self, _input: usize) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::IsText`], for a string that was recorded as this input.
    fn is_recorded_text(&self, _input: usize, _text: &[u8]) -> Result<bool, NoValue> {
        Err(NoValue::Unknown)
    }

    /// [`Expr::Load`]: the number in `size` bytes, in the machine's byte order and extended with zeros.
    fn load(&self, _address: u64, _size: u8, _user: bool) -> Result<u64, NoValue> {
        Err(NoValue::Unknown)
    }
}

impl Expr {
    /// Its result on `machine`. As in C, `&&`, `||` and `?:` read only the operands that decide.
    pub fn evaluate(&self, machine: &impl Machine) -> Result<u128, NoValue> {
        let of = |operand: &Self| operand.evaluate(machine);
        Ok(match self {
            Self::Constant(value) => (*value).into(),
            Self::Address(address, owner) => machine.address(*address, *owner)?.into(),
            Self::PerCpuAddress(address, owner) => machine.per_cpu_address(*address, *owner)?.into(),
            Self::ThisCpu(pointer) => machine.this_cpu(of(pointer)? as u64)?.into(),
            Self::Register(register) => machine.register(*register)?.into(),
            Self::EntryRegister(register) => machine.entry_register(*register)?.into(),
            Self::AtEntry(_) | Self::TaskName => return Err(NoValue::Unknown),
            Self::Absent => return Err(NoValue::Absent),
            Self::IsText { address, user, text } => match **address {
                Self::Recorded(input) => machine.is_recorded_text(input, text)?.into(),
                _ => is_text_at(machine, of(address)? as u64, *user, text)?.into(),
            },
            Self::ReturnValue => machine.return_value()?.into(),
            Self::ReturnRegister(_) => return Err(NoValue::Unknown),
            Self::CurrentTask => machine.current_task()?.into(),
            Self::Recorded(input) => machine.recorded(*input)?.into(),
            Self::Load { address, size, user } => machine.load(of(address)? as u64, *size, *user)?.into(),
            Self::Unary(operation, kind, value) => operation.apply(*kind, of(value)?),
            Self::Binary(operation, kind, left, right) => match (operation, of(left)?) {
                (BinaryOp::LogicalAnd, left) if kind.is_zero(left) => 0,
                (BinaryOp::LogicalOr, left) if !kind.is_zero(left) => 1,
                (_, left) => operation.apply(*kind, left, of(right)?).ok_or(NoValue::DivisionByZero)?,
            },
            Self::Convert { value, from, to } => from.convert(of(value)?, *to),
            Self::Conditional { condition, then, otherwise } => {
                of(if of(condition)? != 0 { then } else { otherwise })?
            }
            Self::Pieces(pieces) => pieces.iter().rev().try_fold(0u128, |higher, (bits, piece)| {
                let own = Numeric::Unsigned(*bits).wrap(of(piece)?);
                Ok(higher.checked_shl((*bits).into()).unwrap_or(0) | own)
            })?,
        })
    }
}

/// Reads no further than the first byte that differs, since a shorter string may end at an unmapped page.
fn is_text_at(machine: &impl Machine, address: u64, user: bool, text: &[u8]) -> Result<bool, NoValue> {
    for (position, &byte) in (0..).zip(text.iter().chain(&[0])) {
        if machine.load(address.wrapping_add(position), 1, user)? != u64::from(byte) {
            return Ok(false);
        }
    }
    Ok(true)
}
