//! The SQLite file that holds the format's rows: writing it, opening it, and noticing damage.
//!
//! A *sealed* file is exactly as probedex wrote it, and `vfs.rs` checks each of its pages as it is read. A
//! *touched* file is one that another SQLite client has written to, and `read/touched.rs` checks it as a
//! whole as it is opened.

mod checksum;
pub(crate) mod header;
pub(crate) mod keys;
pub(crate) mod read;
mod statements;
pub(crate) mod survey;
mod vfs;
pub(crate) mod write;
