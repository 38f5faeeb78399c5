//! Caches that are filled through a shared reference.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange};

use crate::error::{Error, Result};

/// Records that have been read, by id.
pub(crate) struct Cache<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub(crate) fn get<E: Into<Error>>(
        &self,
        key: K,
        load: impl FnOnce() -> std::result::Result<V, E>,
    ) -> Result<V> {
        if let Some(known) = self.0.borrow().get(&key) {
            return Ok(known.clone());
        }
        let value = load().map_err(Into::into)?;
        self.0.borrow_mut().insert(key, value.clone());
        Ok(value)
    }

    /// Like [`Self::get`], for a value that is worked out and cannot fail.
    pub(crate) fn get_or_make(&self, key: K, make: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let value = make();
        self.0.borrow_mut().insert(key, value.clone());
        value
    }
}

/// Records that have been read, by the addresses that they cover.
pub(crate) struct RangeCache<V>(RefCell<BTreeMap<Address, (Address, V)>>);

impl<V> Default for RangeCache<V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<V: Clone> RangeCache<V> {
    pub(crate) fn get(
        &self,
        address: Address,
        load: impl FnOnce() -> Result<Option<(AddressRange, V)>>,
    ) -> Result<Option<V>> {
        if let Some((_, (_, known))) =
            self.0.borrow().range(..=address).next_back().filter(|(_, (end, _))| address < *end)
        {
            return Ok(Some(known.clone()));
        }
        let Some((range, value)) = load()? else { return Ok(None) };
        self.0.borrow_mut().insert(range.start, (range.end, value.clone()));
        Ok(Some(value))
    }
}
