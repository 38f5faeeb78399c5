//! The toolchains tests.

#[path = "../support/mod.rs"]
mod support;
