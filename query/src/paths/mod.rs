//! What it takes to tell which lines a call has run.
//!
//! A probe on each line would not do, since optimised lines share addresses. So a function is cut into
//! *segments*, which have no jump in or out but at their ends, and each gets a probe. Their hits give the
//! branches that were taken, and the [`FunctionMap`] says which lines lie along that way.
//!
//! `callees` finds the functions to follow, `survey` makes their maps, and `lines` numbers their lines.

mod callees;
mod lines;
mod map;
mod survey;

pub(crate) use self::callees::{Followed, functions_to_follow};
pub(crate) use self::lines::LineList;
pub use self::lines::{PathLine, UnreadSource};
pub use self::map::{Callee, FunctionMap, LineStart, Segment};
pub(crate) use self::survey::{Survey, survey};
