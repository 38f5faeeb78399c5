//! How far a run is, and where its time went.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::Observer;

pub(crate) struct Progress<'a> {
    observer: &'a dyn Observer,
    done: AtomicU64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(observer: &'a dyn Observer, total: u64) -> Self {
        Self { observer, done: AtomicU64::new(0), total }
    }

    pub(crate) fn advance(&self, amount: u64) {
        self.observer.progress(self.done.fetch_add(amount, Ordering::Relaxed) + amount, self.total);
    }
}

/// Adds up the time spent in work that other threads can run beside.
#[derive(Default)]
pub(crate) struct Clock {
    parallel_nanoseconds: AtomicU64,
}

thread_local! {
    static IS_TIMING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

impl Clock {
    pub(crate) fn in_parallel<T>(&self, work: impl FnOnce() -> T) -> T {
        if IS_TIMING.replace(true) {
            return work();
        }
        let start = Instant::now();
        let result = work();
        self.parallel_nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        IS_TIMING.set(false);
        result
    }

    pub(crate) fn parallel_time(&self) -> Duration {
        Duration::from_nanos(self.parallel_nanoseconds.load(Ordering::Relaxed))
    }
}
