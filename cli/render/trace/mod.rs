//! The text and JSON forms of what a trace finds.

mod events;

pub use self::events::EventLines;
