//! A computation on registers, memory and constants: where the compiler says that a value is, or what a user
//! asks for.
//!
//! This file has the tree. `numeric` does the arithmetic, `fold` builds trees in their simplest form,
//! `evaluate` runs them, and `text` shows them.

pub(crate) mod evaluate;
mod fold;
pub(crate) mod numeric;
#[cfg(test)]
pub(crate) mod tests;
mod text;

use self::numeric::{BinaryOp, Numeric, UnaryOp};
use crate::{Address, ObjectId, Register};

/// Whose link-time address an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressOwner {
    /// That of the object that is asked about, as are all that an index stores. In a library, the loader may
    /// have bound the variable at such an address to another file.
    Target,
    /// That of an object of the same index, such as the vmlinux of a module.
    Object(ObjectId),
    /// That of the kernel that a lone module runs on.
    Kernel,
    /// A program's, the very one that its code uses, which no other file can take over.
    Bound,
}

/// A computation. Each node gives up to 128 bits, and those above its width are zero.
///
/// Bits have no type of their own. An operation names the [`Numeric`] that it reads its operands as, and wraps
/// its result to that. Build trees with [`Self::binary`] and its like, which fold constants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A number.
    Constant(u64),
    /// Where the loader has put what has this link-time address.
    Address(Address, AddressOwner),
    /// What `&` gives for the per-CPU variable that has this link-time address. No CPU's copy is there.
    PerCpuAddress(Address, AddressOwner),
    /// The address of this CPU's copy of what a per-CPU pointer points to.
    ThisCpu(Box<Expr>),
    /// A register's present value.
    Register(Register),
    /// The value that a register had at the function's entry.
    EntryRegister(Register),
    /// What a computation that reads memory would have given at the function's entry.
    AtEntry(Box<Expr>),
    /// What the function returns.
    ReturnValue,
    /// What a register holds at a return instruction, for a language that has several results.
    ReturnRegister(Register),
    /// The address of the running task's `task_struct`.
    CurrentTask,
    /// The address of the running task's name.
    TaskName,
    /// 1 if the string at an address is this text, and 0 if it is another.
    IsText {
        /// Where the string is. A back end that records the string itself puts its `Recorded` here.
        address: Box<Expr>,
        /// Whether it is in the memory of the current process, seen from the kernel.
        user: bool,
        /// The text, without a final NUL.
        text: Box<[u8]>,
    },
    /// No value at all. A field of a Rust enum's variant gives it while another variant is active, and so does an
    /// element past the end of a slice.
    Absent,
    /// An input that a back end has recorded, by the number that it gave to it.
    Recorded(usize),
    /// The contents of memory.
    Load {
        /// Where.
        address: Box<Expr>,
        /// How many bytes, at most 8.
        size: u8,
        /// Whether it is the memory of the current process, seen from the kernel.
        user: bool,
    },
    /// An operation on one number.
    Unary(UnaryOp, Numeric, Box<Expr>),
    /// An operation on two numbers.
    Binary(BinaryOp, Numeric, Box<Expr>, Box<Expr>),
    /// A conversion, as in C.
    Convert {
        /// The number.
        value: Box<Expr>,
        /// The type that it is read as.
        from: Numeric,
        /// The type of the result.
        to: Numeric,
    },
    /// C's `condition ? then : otherwise`.
    Conditional {
        /// It holds if any of its bits is set.
        condition: Box<Expr>,
        /// The result if it holds.
        then: Box<Expr>,
        /// The result if it does not.
        otherwise: Box<Expr>,
    },
    /// The low bits of several numbers side by side, each with how many. The first gives the lowest.
    Pieces(Vec<(u8, Expr)>),
}

impl Expr {
    /// The number, if it is a constant.
    pub fn as_constant(&self) -> Option<u64> {
        if let Self::Constant(value) = *self { Some(value) } else { None }
    }

    /// The nodes directly below this one.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        (0..).map_while(|position| self.operand(position))
    }

    #[inline]
    fn operand(&self, position: usize) -> Option<&Expr> {
        match self {
            Self::Constant(_)
            | Self::Address(..)
            | Self::PerCpuAddress(..)
            | Self::Register(_)
            | Self::EntryRegister(_)
            | Self::ReturnValue
            | Self::ReturnRegister(_)
            | Self::CurrentTask
            | Self::TaskName
            | Self::Absent
            | Self::Recorded(_) => None,
            Self::ThisCpu(only)
            | Self::AtEntry(only)
            | Self::Load { address: only, .. }
            | Self::IsText { address: only, .. }
            | Self::Unary(_, _, only)
            | Self::Convert { value: only, .. } => (position == 0).then_some(only),
            Self::Binary(_, _, left, right) => [&**left, right].get(position).copied(),
            Self::Conditional { condition, then, otherwise } => {
                [&**condition, then, otherwise].get(position).copied()
            }
            Self::Pieces(pieces) => pieces.get(position).map(|(_, piece)| piece),
        }
    }

    /// Whether this node, or any below it, passes `test`.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.operands().any(|operand| operand.any(test))
    }

    /// How many nodes it has.
    pub fn node_count(&self) -> usize {
        1 + self.operands().map(Self::node_count).sum::<usize>()
    }

    /// The most bits that its result can have.
    pub fn width(&self) -> u8 {
        match self {
            Self::Constant(value) => (u64::BITS - value.leading_zeros()) as u8,
            Self::Absent => 0,
            Self::Load { size, .. } => size.saturating_mul(8),
            Self::Unary(UnaryOp::Not, ..) | Self::IsText { .. } => 1,
            Self::Binary(operation, ..) if operation.is_test() => 1,
            Self::Unary(_, kind, _) | Self::Binary(_, kind, ..) | Self::Convert { to: kind, .. } => {
                kind.bits()
            }
            Self::AtEntry(value) => value.width(),
            Self::Conditional { then, otherwise, .. } => then.width().max(otherwise.width()),
            Self::Pieces(pieces) => pieces.iter().fold(0, |sum, (bits, _)| sum.saturating_add(*bits)),
            _ => 64,
        }
    }
}
