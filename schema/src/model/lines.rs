//! The line table.

use crate::{Address, AddressRange, Point};

/// One row of the line table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineRow {
    /// Where the row begins.
    pub point: Point,
    /// The bytes of code from there on that belong to the line. A statement that left no
    /// instruction has none.
    pub size: u32,
    /// The source line.
    pub line: u32,
    /// The column at which a statement begins, up to 255. It is 0 where the index does not have it.
    pub column: u8,
    /// Whether a statement begins here.
    pub statement: bool,
    /// Whether the function's prologue ends here.
    pub prologue_end: bool,
}

impl LineRow {
    /// The addresses of its code.
    pub fn range(&self) -> AddressRange {
        AddressRange::sized(self.point.address, self.size.into())
    }
}

/// An instruction that calls, or that stores to anything but the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Effect {
    /// Where it is.
    pub address: Address,
    /// Whether it is a call.
    pub is_call: bool,
}
