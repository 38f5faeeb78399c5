//! What can keep a trace from running.

use std::ffi::OsString;
use std::io;

/// The result of an operation on a trace.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a trace failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum Error {
    #[error(transparent)]
    Live(#[from] probedex_live::Error),
    #[error(transparent)]
    Query(#[from] probedex_query::Error),
    #[error(transparent)]
    Program(#[from] probedex_indexer::Error),
    #[error("stacks in a program can be shown only on x86-64")]
    NoProgramStacks,
    #[error("there is no process {pid}")]
    NoSuchProcess { pid: u32 },
    #[error(
        "this is a PID namespace, and the kernel's tracer knows process {pid} by another number; trace it from outside, or choose it by its name"
    )]
    InPidNamespace { pid: u32 },
    #[error("cannot run {}: {cause}", program.display())]
    CannotRun { program: OsString, cause: io::Error },
    #[error("the kernel made an event without its field {name}")]
    MissingField { name: String },
}
