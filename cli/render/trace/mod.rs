//! The text and JSON forms of what a trace finds.

mod events;
pub mod paths;
mod stacks;
mod tables;

pub use self::events::EventLines;
pub use self::tables::Report;
