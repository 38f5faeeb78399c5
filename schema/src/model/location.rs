//! Where a variable is, in a form that no longer needs DWARF.

use std::fmt::{self, Write};

use smallvec::SmallVec;

use crate::{Address, Arch, Register};

/// Where a variable's value is at some point of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The chain yields the value itself.
    Value(Chain),
    /// The chain yields the address of the value.
    Memory(Chain),
    /// The value is split into parts, given in memory order.
    Pieces(Vec<Piece>),
    /// No chain describes it.
    Opaque(Opaque),
}

/// A computation made of loads and of additions of constants. `[%sp+8]-16` has the base `%sp`, the offset
/// 8, and one load with the offset -16.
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
}

/// One step of a [`Chain`]: read memory at the result so far, then add a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    /// Bytes read, and extended with zeros.
    pub size: u8,
    /// Added to what was read.
    pub offset: i64,
}

/// One part of a split value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    /// Its width.
    pub bits: u64,
    /// Where it is. Never itself in pieces.
    pub location: Location,
}

coded_enum! {
    /// Why no [`Chain`] describes a location.
    pub enum Opaque {
        /// The compiler dropped the value.
        OptimizedOut = 0 => "optimized out",
        /// It takes arithmetic other than adding a constant.
        Computed = 1 => "computed",
        /// It points to an object that has no address.
        ImplicitPointer = 2 => "implicit pointer",
        /// Each thread has its own.
        ThreadLocal = 3 => "thread-local",
        /// Each CPU has its own.
        PerCpu = 4 => "per-CPU",
        /// It is relative to a frame that the call-frame information does not give.
        UnknownFrame = 5 => "unknown frame",
        /// It is in another module or library.
        External = 6 => "in another file",
        /// The expression has an operation that probedex does not decode.
        Undecoded = 7 => "undecoded",
        /// The DWARF gives a place that is known not to hold it.
        Misplaced = 8 => "misplaced",
    }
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

    fn describe(&self, arch: Arch, out: &mut String) -> fmt::Result {
        let add =
            |out: &mut String, offset: i64| if offset == 0 { Ok(()) } else { write!(out, "{offset:+}") };
        let register = |register: Register| match arch.facts().fetch(register) {
            Some(name) => name.to_owned(),
            None => format!("reg{}", register.0),
        };
        self.loads.iter().for_each(|_| out.push('['));
        match self.base {
            Base::Zero => write!(out, "{}", self.offset)?,
            Base::Image => write!(out, "{:#x}", self.offset)?,
            Base::Register(number) => out.push_str(&register(number)),
            Base::EntryRegister(number) => write!(out, "entry({})", register(number))?,
        }
        if matches!(self.base, Base::Register(_) | Base::EntryRegister(_)) {
            add(out, self.offset)?;
        }
        for load in &self.loads {
            out.push(']');
            if load.size != arch.facts().word_size {
                write!(out, ":u{}", u32::from(load.size) * 8)?;
            }
            add(out, load.offset)?;
        }
        Ok(())
    }
}

impl Location {
    /// The location as the views show it: `%di`, `[%sp+8]`, `%bx+16`, `5`.
    pub fn text(&self, arch: Arch) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = self.describe(arch, &mut text);
        text
    }

    fn describe(&self, arch: Arch, out: &mut String) -> fmt::Result {
        match self {
            Self::Value(chain) => chain.describe(arch, out),
            Self::Memory(chain) => chain.clone().load(arch.facts().word_size).describe(arch, out),
            Self::Opaque(opaque) => out.write_str(opaque.label()),
            Self::Pieces(pieces) => {
                for (position, piece) in pieces.iter().enumerate() {
                    write!(out, "{}{} bits: ", if position == 0 { "{" } else { ", " }, piece.bits)?;
                    piece.location.describe(arch, out)?;
                }
                out.write_char('}')
            }
        }
    }
}
