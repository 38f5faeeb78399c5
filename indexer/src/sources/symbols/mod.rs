//! Drafts from a symbol table, which every object has, with or without debuginfo.

pub(crate) mod functions;
pub(crate) mod line_tables;
pub(crate) mod records;
