//! The value of a C expression at one site.
//!
//! `evaluate` walks the tree, and each other file gives the meaning of some of its nodes. A value that cannot be
//! had still has a type, so a wrong expression is reported as such at every site.

mod casts;
mod evaluate;
mod go;
mod names;
mod numbers;
mod operators;
mod per_cpu;
mod pointers;
mod raw;
mod rust;
mod sequences;
mod setting;
mod texts;

pub(crate) use self::evaluate::Evaluator;
pub(crate) use self::names::may_name_constant;
pub(crate) use self::raw::raw_storage;
