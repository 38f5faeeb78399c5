//! What a session gives to its consumers.

use std::sync::Arc;

use probedex_query::Datum;

use crate::comm::Comm;
use crate::stacks::CallStack;

/// What comes next in a trace.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// A probe was hit.
    Event(&'a Event),
    /// A buffer overflowed, so events are missing from here on. What a consumer has seen of calls in
    /// progress may be incomplete.
    Gap {
        /// The time from which the events are complete again.
        until: u64,
    },
    /// All events so far have been given, and the session is about to wait. This is the moment to flush
    /// any output, and to see whether to [stop](crate::Session::stop).
    Pause,
}

/// One hit of a probe. A session fills the same one again and again, so a consumer clones what it keeps.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Event {
    /// The position of its site among those that the session was given.
    pub site: usize,
    /// Nanoseconds of `CLOCK_MONOTONIC`.
    pub time: u64,
    /// The processor.
    pub cpu: u32,
    /// The thread's ID, which for a process with one thread is the process's. Every idle task has 0.
    pub pid: u32,
    /// The thread's name at that moment.
    pub comm: Comm,
    /// In a Go program that has DWARF, the number of the goroutine.
    pub goroutine: Option<u64>,
    /// One for each of the site's [`values`](crate::TracedSite::values).
    pub values: Vec<Datum>,
    /// One for each of the [`columns`](crate::Roles::columns). One that the site cannot read is [`Datum::Unknown`].
    pub columns: Vec<Datum>,
    /// For a return that was paired with its entry, the nanoseconds between the two.
    pub latency: Option<u64>,
    /// If the session [records stacks](crate::Settings::stacks).
    pub stack: Option<Arc<CallStack>>,
}
