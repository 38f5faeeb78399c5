//! C++, as GCC and clang compile it for the Itanium ABI.

pub(crate) mod lambdas;
mod likeness;
pub(crate) mod names;
mod prototypes;
mod symbols;
mod syntax;
pub(crate) mod types;
pub(crate) mod words;
