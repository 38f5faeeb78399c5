//! Drafts that are large, and that every thread meets: the types and the functions of common headers.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};

use super::Key;

/// The store is cut into this many parts, each with a lock, so that threads seldom wait for each other.
const SHARDS: usize = 32;

type Shard<T> = Mutex<HashMap<Key, Box<T>>>;

/// One thread's handle on a store that keeps each draft once for all threads.
///
/// Nearly every lookup only asks whether this thread has met a key, and takes no lock. A thread makes its own draft
/// of a new key even if another thread has one, so it never depends on work that could still fail.
pub(crate) struct SharedDrafts<T> {
    met: HashSet<Key>,
    store: Arc<[Shard<T>; SHARDS]>,
}

impl<T> Default for SharedDrafts<T> {
    fn default() -> Self {
        Self { met: HashSet::default(), store: Arc::default() }
    }
}

impl<T> SharedDrafts<T> {
    /// A handle on the same store, for another thread.
    pub(super) fn share(&self) -> Self {
        Self { met: HashSet::default(), store: self.store.clone() }
    }

    /// Whether this handle has inserted `key`.
    #[inline]
    pub(crate) fn has(&self, key: Key) -> bool {
        self.met.contains(&key)
    }

    /// Equal keys stand for equal content, so it does not matter whose draft is kept.
    pub(crate) fn insert(&mut self, key: Key, draft: impl Into<Box<T>>) {
        self.met.insert(key);
        let mut shard = self.store[key.one_of(SHARDS)].lock().unwrap_or_else(PoisonError::into_inner);
        shard.entry(key).or_insert_with(|| draft.into());
    }

    /// Empties the store, and returns the drafts that all its handles have inserted.
    pub(crate) fn take_all(self) -> HashMap<Key, Box<T>> {
        let take =
            |shard: &Mutex<_>| std::mem::take(&mut *shard.lock().unwrap_or_else(PoisonError::into_inner));
        let shards: Vec<HashMap<_, _>> = self.store.iter().map(take).collect();
        let mut all = HashMap::default();
        all.reserve(shards.iter().map(HashMap::len).sum());
        all.extend(shards.into_iter().flatten());
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handles_fill_one_store_and_each_knows_only_its_own_keys() {
        let mut first = SharedDrafts::<u32>::default();
        let mut second = first.share();
        (0..100).for_each(|number| first.insert(Key::of(number), number));
        (90..200).for_each(|number| second.insert(Key::of(number), number));
        assert_eq!([0, 95, 150].map(|number: u32| first.has(Key::of(number))), [true, true, false]);
        let expected: HashMap<_, _> = (0..200u32).map(|number| (Key::of(number), Box::new(number))).collect();
        assert_eq!(first.take_all(), expected);
    }
}
