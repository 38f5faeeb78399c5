//! Drafts from DWARF. Each unit is walked once, by one thread.
//!
//! Each module imports only from those above it in this table:
//!
//! | Module | Job |
//! |---|---|
//! | `reader` | Finds units, entries, attributes and lists in the bytes |
//! | `expression` | Turns a DWARF expression into a location |
//! | `frames` | Says where a function's stack frame is at each address |
//! | `files`, `lines` | Read a unit's file table and line program |
//! | `names`, `types` | Spell names, and give equal types one key |
//! | `walk` | Visits a unit's functions and variables |
//! | `object` | Walks all the units of an object, in parallel |

mod expression;
mod files;
mod frames;
#[cfg(test)]
mod handmade;
mod lines;
mod names;
mod object;
mod reader;
pub(crate) mod struct_size;
mod types;
mod walk;

pub(crate) use self::object::Source;
pub(crate) use self::walk::Scratch;

type Slice<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;
type Result<T> = std::result::Result<T, crate::error::Fault>;
