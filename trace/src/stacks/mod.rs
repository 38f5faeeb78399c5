//! The callers of an event.
//!
//! The kernel writes a stack as a record of its own, after the event's. `waiting` keeps each event until its
//! stack has come. `callers` then decides which of the addresses can be trusted, and names them.

mod call_stack;
mod callers;
mod waiting;

pub use self::call_stack::{CallStack, Frame, StackEnd};
pub(crate) use self::callers::{Start, Unwinding};
pub(crate) use self::waiting::WaitingRoom;
