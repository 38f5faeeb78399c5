//! What a session gives to its consumers.

use probedex_query::Datum;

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
    /// One for each of the site's [`names`](crate::TracedSite::names).
    pub values: Vec<Datum>,
}

/// The name of a thread. A thread chooses its own, so it can hold any byte but NUL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Comm {
    bytes: [u8; Self::LONGEST],
    length: u8,
}

impl Comm {
    /// The kernel cuts a name to this many bytes.
    pub const LONGEST: usize = 15;

    pub(crate) fn new(text: &[u8]) -> Self {
        let mut comm = Self::default();
        for (slot, &byte) in comm.bytes.iter_mut().zip(text.iter().take_while(|&&byte| byte != 0)) {
            *slot = byte;
            comm.length += 1;
        }
        comm
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}
