//! The SQLite file: its tables, its header, and the ways in and out.

mod checksum;
pub(crate) mod header;
pub(crate) mod keys;
pub(crate) mod read;
pub(crate) mod rows;
pub(crate) mod table;
mod views;
pub(crate) mod write;
