//! A way to compute a value: a start, then additions of constants and loads.

use probedex_schema::{Address, Base, Chain, Load, Register};
use smallvec::SmallVec;

/// What an [`Access`] starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Zero, so that the offset is a constant.
    Zero,
    /// The load bias, so that the offset is a link-time address.
    Image,
    /// What a register holds now.
    Register(Register),
    /// What a register held when the function was entered.
    EntryRegister(Register),
    /// What the function returns.
    ReturnValue,
}

/// `start + offset`, and then each of `loads` in turn. With `file` in `%di`, the address of
/// `file->f_inode->i_size` is `%di + 32`, a load of 8 bytes, and `+ 80`.
///
/// It is flat, so that the values of every site in a kernel can be resolved without allocating.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// What it starts from.
    pub start: Start,
    /// Added to the start.
    pub offset: i64,
    /// Applied in order to the sum.
    pub loads: SmallVec<[Load; 2]>,
}

impl Access {
    pub(crate) fn new(start: Start, offset: i64) -> Self {
        Self { start, offset, loads: SmallVec::new() }
    }

    /// The result, if it is a link-time address.
    pub fn as_address(&self) -> Option<Address> {
        (self.start == Start::Image && self.loads.is_empty()).then_some(Address(self.offset as u64))
    }

    pub(crate) fn plus(mut self, amount: i64) -> Self {
        let last = self.loads.last_mut().map_or(&mut self.offset, |load| &mut load.offset);
        *last = last.wrapping_add(amount);
        self
    }

    pub(crate) fn load(mut self, size: u8) -> Self {
        self.loads.push(Load { size, offset: 0 });
        self
    }
}

impl From<Chain> for Access {
    fn from(Chain { base, offset, loads }: Chain) -> Self {
        let start = match base {
            Base::Zero => Start::Zero,
            Base::Image => Start::Image,
            Base::Register(register) => Start::Register(register),
            Base::EntryRegister(register) => Start::EntryRegister(register),
        };
        Self { start, offset, loads }
    }
}
