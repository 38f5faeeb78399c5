//! The pipelines tests.

#[path = "../support/mod.rs"]
mod support;
