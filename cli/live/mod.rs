//! The probes of the running kernel: `--add`, `--del` and `--list`.

pub mod add;
mod builds;
pub mod delete;
pub mod event;
pub mod list;
mod places;
pub mod refusal;
pub mod tracefs;
mod transaction;
