//! `decode`: the source lines of the frames in a log, and the variables in its register dumps.
//!
//! | Step | See |
//! |---|---|
//! | Find the frames in a line, and the other facts that it states | `mentions`, `statements` |
//! | Join the lines into boots, stack traces and register dumps | `log` |
//! | Turn each frame into an address of an index | `objects`, `symbols` |
//! | Read the variables from the registers, and explain the faulting address | `variables`, `fault` |
//!
//! [`Decoder`] takes those steps for one part of a log at a time.

mod decoder;
mod fault;
mod instruction;
mod log;
mod mentions;
mod objects;
mod registers;
mod statements;
mod symbols;
mod undecoded;
mod variables;
mod words;

pub use self::decoder::{DecodedDump, DecodedFrame, DecodedPart, Decoder};
pub use self::fault::FaultingAccess;
pub use self::objects::Objects;
pub use self::undecoded::Undecoded;
pub use self::variables::{DumpedVariable, FrameVariables};
