//! Fast access to the units and entries of DWARF.
//!
//! gimli parses the headers, the abbreviations and the rare forms. A kernel has millions of entries
//! and the walk needs few attributes of each, so `unit` first makes a table of where the entries are, and
//! `entry` then reads single attributes in place.

pub(super) mod arrays;
pub(super) mod attribute;
pub(super) mod catalog;
pub(super) mod entry;
pub(super) mod lists;
pub(super) mod sections;
pub(super) mod split;
pub(super) mod type_entries;
pub(super) mod unit;
pub(super) mod variant_parts;
