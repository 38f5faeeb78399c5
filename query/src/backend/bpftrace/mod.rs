//! The back end for bpftrace, whose programs can compute, and so read more than a fetch can.
//!
//! bpftrace sets the same kprobes and uprobes as tracefs, so that back end decides where each probe goes, and all
//! its rules against harm hold. `request` is the entry point. `attach` names a probe's place, `values` decides
//! what to record, `words` reduces the arithmetic to what every bpftrace does alike, and `code` writes that down.

mod attach;
mod clause;
mod code;
mod request;
mod values;
mod words;

pub use self::clause::{BpftraceVariable, Clause};
pub use self::request::resolve_for_bpftrace;
