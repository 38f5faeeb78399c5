//! Reading DWARF: each unit is walked once, by one thread, into drafts that name things by hash.

mod attribute;
pub(crate) mod catalog;
mod codeless;
pub(crate) mod draft;
mod entry;
mod expression;
mod files;
pub(crate) mod frames;
mod globals;
mod instances;
mod lines;
mod lists;
mod locations;
pub(crate) mod names;
pub(crate) mod sections;
pub(crate) mod signature;
mod spelling;
pub(crate) mod split;
pub(crate) mod struct_size;
mod tail_calls;
mod templates;
mod types;
mod unit;
mod unwinding;
mod variants;
pub(crate) mod walk;

type Slice<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;
type Result<T> = std::result::Result<T, crate::error::Fault>;
