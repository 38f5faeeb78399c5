//! How the model becomes rows, and rows the model. This alone knows tables, columns and packing.
//!
//! `tables.rs` lists the tables, and maps the records that are stored field by field. Each of the others
//! has a file, which holds its packing in both directions and the SQL by which the views unpack it.
//! `docs/format.md` describes the result.

#[macro_use]
pub(crate) mod table;

pub(crate) mod bodies;
pub(crate) mod calls;
pub(crate) mod code;
pub(crate) mod column;
pub(crate) mod contents;
pub(crate) mod declaration;
mod expr;
mod fields;
pub(crate) mod instance;
pub(crate) mod lines;
pub(crate) mod location;
pub(crate) mod manifest;
pub(crate) mod names;
pub(crate) mod packed;
pub(crate) mod rows;
pub(crate) mod strings;
pub(crate) mod tables;
pub(crate) mod unit;
pub(crate) mod variables;

/// The version of the stored layout, kept in SQLite's `user_version`.
pub const FORMAT_VERSION: u32 = 2;

/// A piece of SQL that unpacks something, and the placeholder that stands for it in `views.sql`.
pub(crate) type SqlPart = (&'static str, String);
