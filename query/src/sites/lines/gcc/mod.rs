//! Checking the statement markers of optimising GCC.
//!
//! `nesting` rebuilds the shape of the source, and `marked` lays the markers over the jumps. Where the two
//! disagree, a probe may fire too often (`false_hits`) or too seldom (`missed`). `unmarked` serves a line
//! that has lost its marker.

mod false_hits;
mod marked;
mod missed;
mod nesting;
mod unmarked;

pub(crate) use self::false_hits::{Doubt, Surroundings, doubt_of_marker};
pub(crate) use self::marked::{Marked, StatementMarker};
pub(crate) use self::missed::unmarked_path;
pub(crate) use self::nesting::{ENTRY, Nesting};
pub(crate) use self::unmarked::verdict_from_code;
