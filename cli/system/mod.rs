//! Care for the process and its files: signals, and who owns what it writes.

pub mod ownership;
pub mod signals;
