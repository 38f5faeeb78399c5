//! How far a run is.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::options::Observer;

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
