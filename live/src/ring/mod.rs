//! Reading an instance's binary ring buffers, one for each processor, as one stream in time order.

mod merge;
mod page;

pub use self::merge::{Item, Record};
pub(crate) use self::merge::{Merger, SETTLING_TIME};
pub(crate) use self::page::PageLayout;
