//! The manual tests.

#[path = "../support/mod.rs"]
mod support;
