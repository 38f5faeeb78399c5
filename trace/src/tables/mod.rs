//! Consumers that sum events up, in bounded memory.

mod histogram;
mod table;
mod tally;

pub use self::histogram::{Bucket, Histogram};
pub use self::table::{Key, Measure, Table};
pub use self::tally::{Group, Tally};
