//! What an index says about a binary, as plain types. Nothing here knows DWARF, tables or packing.
//!
//! Three records own lists that most questions never read: a function has its variables, an instance the
//! locations of those, and a stretch of code its jumps. Each of the three takes the holder of its lists as a
//! type parameter, as in `InstanceWith<C>`. The format supplies holders that decode on demand, and gives the
//! results their everyday names: `Instance` is `InstanceWith<PackedContents>`.

#[macro_use]
mod macros;

pub(crate) mod address;
pub(crate) mod arch;
pub(crate) mod calls;
pub(crate) mod chain;
pub(crate) mod code;
pub(crate) mod contents;
pub(crate) mod exits;
pub(crate) mod expr;
pub(crate) mod features;
pub(crate) mod function;
pub(crate) mod global;
pub(crate) mod ids;
pub(crate) mod image;
pub(crate) mod instance;
pub(crate) mod language;
pub(crate) mod lines;
pub(crate) mod location;
pub(crate) mod marker;
pub(crate) mod names;
pub(crate) mod qualified_name;
pub(crate) mod refusal;
pub(crate) mod stand_in;
pub(crate) mod symbol;
pub(crate) mod types;
