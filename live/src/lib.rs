//! The probes of the running kernel: `--add`, `--del` and `--list`.

pub mod add;
mod builds;
pub mod delete;
pub mod event;
mod holders;
pub mod list;
mod places;
pub mod refusal;
mod removal;
pub mod tracefs;
mod transaction;
