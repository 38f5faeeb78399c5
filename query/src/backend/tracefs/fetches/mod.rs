//! From the values of a plan to the fetches of one definition.
//!
//! `typed` chooses a type for a value, with `casts` and `arrays`. `operands` makes the fetch of its bits, and
//! `sources` the register or symbol that the fetch starts from. `check` and `room` then apply the kernel's
//! rules, and `readings` takes one value through all of that.
//!
//! `arguments` puts the list together. It keeps it in `fields`, which adds the `marks` that show a fault, and the
//! inputs of the values that are `computed` by the reader. `shown` records those that such a reader shows as more than
//! a number.

mod arguments;
mod arrays;
mod casts;
mod check;
mod computed;
mod fields;
mod in_parts;
mod marks;
mod operands;
mod per_cpu;
mod plain;
mod probe_context;
mod program_data;
mod readings;
mod room;
mod shown;
mod sources;
mod typed;

pub(crate) use self::arguments::Arguments;
pub use self::arguments::Omission;
pub(crate) use self::arrays::{array_type, sequence_storage};
pub(crate) use self::check::check_subscripts;
pub(crate) use self::computed::as_number;
pub(crate) use self::plain::plain_parts;
pub(crate) use self::probe_context::ProbeContext;
pub(crate) use self::readings::lower_reading;
pub(crate) use self::room::Room;
pub(crate) use self::typed::with_nearest_live;
