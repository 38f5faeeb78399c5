//! From addresses to functions, lines and inlined frames, for one address or for a hundred thousand.
//!
//! Addresses are sorted first, so that each function and each page of the line table is decoded once.
//! `target::Covering` finds the innermost function at each, `lines` its line, and `symbolizer` joins them.

mod lines;
mod symbolizer;

pub use self::symbolizer::{Stack, StackFrame, Symbolizer};
