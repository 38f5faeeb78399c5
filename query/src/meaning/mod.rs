//! What the bytes of a value mean in the source: an enumerator, a port in network order, a struct's members.
//!
//! There are two steps, because a trace has few arguments and very many hits. A [`Shape`] is worked out once
//! from a type, and reads the index. It then turns the bytes of each hit into a [`Datum`] without the index.

mod contents;
mod datum;
mod errno;
mod needs;
mod shape;
mod types;

pub(crate) use self::contents::Contents;
pub use self::datum::Datum;
pub(crate) use self::needs::{Detail, Needs};
pub use self::shape::{CodeNames, Shape};
pub use self::types::{shape_of_type, shape_of_value};
