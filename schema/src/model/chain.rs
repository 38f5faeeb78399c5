//! The flat form of the commonest computations: loads, and additions of constants.

use smallvec::SmallVec;

use crate::{Address, AddressOwner, BinaryOp, Expr, Numeric, Register};

/// A computation made of loads and of additions of constants. `[%sp+8]-16` has the base `%sp`, the offset
/// 8, and one load with the offset -16.
///
/// An [`Expr`] can say the same. A chain is flat, so that the values of every site in a kernel can be resolved
/// without allocating, and it is just what a kprobe can follow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    /// What it starts from.
    pub base: Base,
    /// Added to the base.
    pub offset: i64,
    /// Applied in order to the sum.
    pub loads: SmallVec<[Load; 2]>,
}

/// The start of a [`Chain`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// Zero, so that the offset is a constant.
    Zero,
    /// The load bias, so that the offset is a link-time address.
    Image,
    /// A register's present value.
    Register(Register),
    /// The value that a register had at the function's entry.
    EntryRegister(Register),
    /// What the function returns.
    ReturnValue,
    /// What a register holds at a return instruction, for a language that has several results.
    ReturnRegister(Register),
    /// The address of the running task's `task_struct`.
    CurrentTask,
}

/// One step of a [`Chain`]: read memory at the result so far, then add a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    /// Bytes read, and extended with zeros.
    pub size: u8,
    /// Added to what was read.
    pub offset: i64,
}

/// What an [`Expr`] says about memory and a [`Chain`] does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChainMemory {
    /// Whose address it starts from, if it starts from one.
    pub owner: AddressOwner,
    /// How many loads come before the first that reads the memory of the current process, if any does. All
    /// that follow do too.
    pub user_from: Option<usize>,
}

impl ChainMemory {
    /// That of a chain in an index.
    pub const STORED: Self = Self { owner: AddressOwner::Target, user_from: None };
}

impl Chain {
    /// `base + offset`.
    pub fn new(base: Base, offset: i64) -> Self {
        Self { base, offset, loads: SmallVec::new() }
    }

    /// A link-time address.
    pub fn address(address: Address) -> Self {
        Self::new(Base::Image, address.0 as i64)
    }

    /// The chain's result if it is a constant.
    pub fn as_constant(&self) -> Option<i64> {
        (self.base == Base::Zero && self.loads.is_empty()).then_some(self.offset)
    }

    /// The chain's result if it is a link-time address.
    pub fn as_address(&self) -> Option<Address> {
        (self.base == Base::Image && self.loads.is_empty()).then_some(Address(self.offset as u64))
    }

    /// The chain with `amount` added to its result.
    pub fn plus(mut self, amount: i64) -> Self {
        let last = self.loads.last_mut().map_or(&mut self.offset, |load| &mut load.offset);
        *last = last.wrapping_add(amount);
        self
    }

    /// The chain that reads `size` bytes at this one's result.
    pub fn load(mut self, size: u8) -> Self {
        self.loads.push(Load { size, offset: 0 });
        self
    }

    /// The same computation as a tree.
    pub fn to_expr(&self, memory: ChainMemory) -> Expr {
        let base = match self.base {
            Base::Zero => Expr::Constant(0),
            Base::Image => Expr::Address(Address(0), memory.owner),
            Base::Register(register) => Expr::Register(register),
            Base::EntryRegister(register) => Expr::EntryRegister(register),
            Base::ReturnValue => Expr::ReturnValue,
            Base::ReturnRegister(register) => Expr::ReturnRegister(register),
            Base::CurrentTask => Expr::CurrentTask,
        };
        self.loads.iter().enumerate().fold(base.plus(self.offset), |address, (number, load)| {
            address.load(load.size, memory.user_from.is_some_and(|from| number >= from)).plus(load.offset)
        })
    }

    /// The chain that does what `expr` does, if there is one.
    pub fn from_expr(expr: &Expr) -> Option<(Self, ChainMemory)> {
        let start = |base, offset| Some((Self::new(base, offset), ChainMemory::STORED));
        match *expr {
            Expr::Constant(value) => start(Base::Zero, value as i64),
            Expr::Address(address, owner) => {
                Some((Self::address(address), ChainMemory { owner, user_from: None }))
            }
            Expr::Register(register) => start(Base::Register(register), 0),
            Expr::EntryRegister(register) => start(Base::EntryRegister(register), 0),
            Expr::ReturnRegister(register) => start(Base::ReturnRegister(register), 0),
            Expr::ReturnValue => start(Base::ReturnValue, 0),
            Expr::CurrentTask => start(Base::CurrentTask, 0),
            Expr::Binary(BinaryOp::Add, Numeric::U64, ref left, ref right) => {
                let amount = right.as_constant()? as i64;
                Self::from_expr(left).map(|(chain, memory)| (chain.plus(amount), memory))
            }
            Expr::Load { ref address, size, user } => {
                let (chain, mut memory) = Self::from_expr(address)?;
                if user {
                    memory.user_from.get_or_insert(chain.loads.len());
                }
                (user || memory.user_from.is_none()).then(|| (chain.load(size), memory))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arch;

    #[test]
    fn a_chain_comes_back_from_its_tree() {
        let chain = Chain::address(Address(0x40)).load(8).plus(-16).load(4);
        let memory = ChainMemory { owner: AddressOwner::Kernel, user_from: Some(1) };
        let expr = chain.to_expr(memory);
        assert_eq!(expr.text(Arch::X86_64), "user[[0x40]-16]:u32");
        assert_eq!(Chain::from_expr(&expr), Some((chain, memory)));
        assert_eq!(Chain::from_expr(&expr.load(8, false)), None);
    }
}
