//! The SQLite file: its tables, its header, and the ways in and out.

mod checksum;
pub(crate) mod header;
pub(crate) mod manifest;
pub(crate) mod read;
pub(crate) mod survey;
mod vfs;
pub(crate) mod write;
