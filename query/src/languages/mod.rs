//! What is particular to single languages. Each has one folder or file here, which knows only the target.
//! The later stages ask it for facts, and act on them.

pub(crate) mod go;
