//! Where a run's time goes, for `--timings` and the benchmarks. No result depends on it.
//!
//! The benchmarks report the serial share, which is the part of a one-thread run that more threads cannot
//! shorten. One thread cannot see which of its work others could have run beside, so the phases say so by
//! wrapping that work in [`parallel`]. Each run has threads of its own, and so the sums are kept in them.

use std::cell::Cell;
use std::time::{Duration, Instant};

thread_local! {
    static PARALLEL_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static IS_IN_PARALLEL_WORK: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and counts it as work that other threads can run beside. Nested calls count once.
pub(crate) fn parallel<T>(work: impl FnOnce() -> T) -> T {
    if IS_IN_PARALLEL_WORK.replace(true) {
        return work();
    }
    let start = Instant::now();
    let result = work();
    PARALLEL_TIME.set(PARALLEL_TIME.get() + start.elapsed());
    IS_IN_PARALLEL_WORK.set(false);
    result
}

/// The time that all the threads of this run have spent in [`parallel`].
pub(crate) fn parallel_time() -> Duration {
    rayon::broadcast(|_| PARALLEL_TIME.get()).into_iter().sum()
}

/// Times phases that follow one another.
pub(crate) struct Phases {
    pub(crate) ended: Vec<(&'static str, Duration)>,
    start: Instant,
}

impl Phases {
    pub(crate) fn start() -> Self {
        Self { ended: Vec::new(), start: Instant::now() }
    }

    /// Ends the phase `name`, and starts the next.
    pub(crate) fn end(&mut self, name: &'static str) {
        self.ended.push((name, std::mem::replace(&mut self.start, Instant::now()).elapsed()));
    }
}
