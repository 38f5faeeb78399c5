//! The SQLite file: its tables, its header, and the ways in and out.

mod checksum;
pub(crate) mod header;
pub(crate) mod keys;
pub(crate) mod manifest;
pub(crate) mod read;
pub(crate) mod rows;
mod strings;
pub(crate) mod survey;
pub(crate) mod table;
mod vfs;
mod views;
pub(crate) mod write;
