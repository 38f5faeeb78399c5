//! The sources of drafts. Each reads one format, and none knows of another.
//!
//! A new one, such as BTF, gets a folder here. It adds to a [`Pool`](crate::draft::Pool) and returns
//! [`DraftUnits`](crate::draft::DraftUnits), and `read_source` in `read/assembly.rs` chooses it.

pub(crate) mod dwarf;
pub(crate) mod symbols;
