//! Rust: the ways in which the source can write a function's name (`names`), what the names of `types` say
//! about them, and how to tell the active variant of one of the `enums`. `closures` is about captured variables.

pub(crate) mod closures;
pub(crate) mod enums;
pub(crate) mod names;
mod paths;
pub(crate) mod types;
