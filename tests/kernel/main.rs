//! The kernel tests.

#[path = "../support/mod.rs"]
mod support;
