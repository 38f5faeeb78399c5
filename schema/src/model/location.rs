//! Where a variable is, in a form that no longer needs DWARF.

use std::sync::Arc;

use crate::{Arch, Base, Chain, ChainMemory, Expr, Register};

/// Where a variable's value is at some point of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The chain yields the value itself.
    Value(Chain),
    /// The chain yields the address of the value.
    Memory(Chain),
    /// The value is split into parts, given in memory order.
    Pieces(Vec<Piece>),
    /// Nothing describes it.
    Opaque(Opaque),
    /// An expression that is no chain yields the value itself.
    ComputedValue(Arc<Expr>),
    /// An expression that is no chain yields the address of the value.
    ComputedMemory(Arc<Expr>),
    /// The value is a pointer to a variable that has no address. Only what it points to can be read.
    ImplicitPointer(Arc<Pointee>),
}

/// What a [`Location::ImplicitPointer`] points to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pointee {
    /// Where that variable is.
    pub location: Location,
    /// How many bytes into it the pointer points.
    pub offset: i64,
    /// Whether it is a parameter of a function body, which compilers track less well than other variables.
    pub is_parameter: bool,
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
    /// Why nothing describes a location.
    pub enum Opaque {
        /// The compiler dropped the value.
        OptimizedOut = 0 => "optimized out",
        /// It takes arithmetic that the index does not keep: in format 1, any but adding a constant.
        Computed = 1 => "computed",
        /// It points to an object that has no address, and no known location.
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

impl Location {
    /// The location of the value that `expr` gives, as a chain if it is one.
    pub fn value(expr: Expr) -> Self {
        stored_chain(&expr).map_or_else(|| Self::ComputedValue(expr.into()), Self::Value)
    }

    /// The location of the memory at `address`, as a chain if it is one.
    pub fn memory(address: Expr) -> Self {
        stored_chain(&address).map_or_else(|| Self::ComputedMemory(address.into()), Self::Memory)
    }

    /// Whether any sum of a register and a constant that it is computed from passes `test`. With
    /// `[%sp+8] * %di`, that is asked of `%sp` with 8 and of `%di` with 0.
    pub fn uses_register(&self, test: &impl Fn(Register, i64) -> bool) -> bool {
        match self {
            Self::Value(chain) | Self::Memory(chain) => starts_from(chain, test),
            Self::ComputedValue(expr) | Self::ComputedMemory(expr) => computes_from(expr, test),
            Self::Pieces(pieces) => pieces.iter().any(|piece| piece.location.uses_register(test)),
            Self::ImplicitPointer(pointee) => pointee.location.uses_register(test),
            Self::Opaque(_) => false,
        }
    }

    /// The location as the views show it: `%di`, `[%sp+8]`, `%bx+16`, `5`, `%ax & 255`.
    pub fn text(&self, arch: Arch) -> String {
        let memory = |address: Expr| address.load(arch.facts().word_size, false).text(arch);
        match self {
            Self::Value(chain) => chain.to_expr(ChainMemory::STORED).text(arch),
            Self::Memory(chain) => memory(chain.to_expr(ChainMemory::STORED)),
            Self::ComputedValue(expr) => expr.text(arch),
            Self::ComputedMemory(address) => memory(Expr::clone(address)),
            Self::Opaque(opaque) => opaque.label().into(),
            Self::Pieces(pieces) => {
                let text = |piece: &Piece| format!("{} bits: {}", piece.bits, piece.location.text(arch));
                format!("{{{}}}", pieces.iter().map(text).collect::<Vec<_>>().join(", "))
            }
            Self::ImplicitPointer(pointee) => match (pointee.location.text(arch), pointee.offset) {
                (target, 0) => format!("&({target})"),
                (target, offset) => format!("&({target}){offset:+}"),
            },
        }
    }
}

fn stored_chain(expr: &Expr) -> Option<Chain> {
    Chain::from_expr(expr).filter(|(_, memory)| *memory == ChainMemory::STORED).map(|(chain, _)| chain)
}

fn starts_from(chain: &Chain, test: &impl Fn(Register, i64) -> bool) -> bool {
    matches!(chain.base, Base::Register(register) if test(register, chain.offset))
}

fn computes_from(expr: &Expr, test: &impl Fn(Register, i64) -> bool) -> bool {
    match Chain::from_expr(expr) {
        Some((chain, _)) => starts_from(&chain, test),
        None => expr.operands().any(|operand| computes_from(operand, test)),
    }
}
