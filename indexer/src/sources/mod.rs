//! The sources of drafts. Each reads one format, and none knows of another.
//!
//! Each adds to a [`Pool`](crate::draft::Pool) and returns [`DraftUnit`](crate::draft::DraftUnit)s.
//! `read/assembly.rs` chooses them for a file, and `read/running.rs` for a running kernel.

pub(crate) mod btf;
mod declarator;
pub(crate) mod dwarf;
pub(crate) mod symbols;
