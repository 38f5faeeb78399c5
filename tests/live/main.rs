//! The live tests.

#[path = "../support/mod.rs"]
mod support;
