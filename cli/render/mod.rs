//! The forms in which results are shown. These functions write to what they are given, and open no file.

pub mod added;
pub mod bpftrace;
pub mod checks;
pub mod datum;
pub mod decoded;
pub mod events;
pub mod names;
pub mod rows;
pub mod sites;
pub mod source;
pub mod trace;
pub mod tracing_data;
pub mod variables;
