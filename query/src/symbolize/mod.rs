//! From addresses to functions, lines and inlined frames, for one address or for a hundred thousand.
//!
//! Addresses are sorted first, so that each function and each page of the line table is decoded once.
//! `functions` finds the innermost function at each, `lines` its line, and `symbolizer` joins them.

mod finder;
mod functions;
mod lines;
mod symbolizer;

pub use self::symbolizer::{Stack, StackFrame, Symbolizer};
