//! What the indexer knows of single languages. Each has one folder or file here, which the phases call into.

pub(crate) mod go;
pub(crate) mod rust;
