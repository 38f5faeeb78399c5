//! The calls that an object's instructions make.

use probedex_schema::{Address, CallKind};

/// What a call leads to, or what a pointer points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Callee {
    /// Code of the same object.
    At(Address),
    /// A function of another file, by its place in [`DraftCalls::imports`].
    Imported(u32),
    /// Whatever a register or memory holds at run time.
    Computed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DraftCall {
    pub(crate) address: Address,
    pub(crate) callee: Callee,
    pub(crate) kind: CallKind,
}

/// The calls of one stretch of code.
#[derive(Default)]
pub(crate) struct DraftCaller {
    /// Its name, unless it goes by that of its body.
    pub(crate) name: Option<String>,
    /// In address order.
    pub(crate) calls: Vec<DraftCall>,
}

/// A symbol that another file defines.
pub(crate) struct Import {
    pub(crate) symbol: String,
    /// The name of its function, as far as the symbol shows it.
    pub(crate) name: String,
}

#[derive(Default)]
pub(crate) struct DraftCalls {
    /// One for each of the object's stretches of code, in the same order.
    pub(crate) callers: Vec<DraftCaller>,
    pub(crate) imports: Vec<Import>,
    /// The places in code whose address the object holds or computes, other than to call them.
    pub(crate) taken: Vec<Callee>,
    /// Whether `taken` is known to be whole.
    pub(crate) sees_all_pointers: bool,
    /// The code that other files can link to.
    pub(crate) exported: Vec<Address>,
}
