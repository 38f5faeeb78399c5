//! From the values of a plan to the fetches of one definition.
//!
//! `typed` chooses a type for a value, with `casts` and `arrays`. `operands` makes the fetch of its bits, and
//! `sources` the register or symbol that the fetch starts from. `check` and `room` then apply the kernel's
//! rules, and `arguments` puts the list together.

mod arguments;
mod arrays;
mod casts;
mod check;
mod operands;
mod probe_context;
mod program_data;
mod room;
mod sources;
mod typed;

pub use self::arguments::Omission;
pub(crate) use self::arguments::{Arguments, lower_reading};
pub(crate) use self::check::check_subscripts;
pub(crate) use self::probe_context::ProbeContext;
pub(crate) use self::room::Room;
