//! From the words of a command line to an [`Action`].
//!
//! clap fills the structs in `flags`. The other files check what clap cannot, and build the action. No
//! code outside this folder sees a flag.

pub mod action;
mod check;
mod check_flags;
mod command_line;
mod decode;
mod explore;
mod filters;
mod flags;
mod formats;
mod positions;
mod probe;
mod questions;
mod specs;
mod targets;
#[cfg(test)]
mod tests;
mod text;
mod trace;
mod units;

pub use self::action::{Action, InputOptions, Root, SpecArg, TargetArg};
pub use self::command_line::{CommandLine, clap_command, target_of_unfinished};
pub use self::text::read as read_text;
