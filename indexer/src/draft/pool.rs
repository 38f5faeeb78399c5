//! The drafts that many units share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use probedex_schema::{Arch, Location, LocationId, ObjectId, StoredLocation};

use super::{DraftDeclaration, DraftFile, DraftType, Key, SharedDrafts, UnitNumber};

/// What one thread has met, across all the units that it read.
#[derive(Default)]
pub(crate) struct Pool {
    pub(crate) types: SharedDrafts<DraftType>,
    pub(crate) declarations: SharedDrafts<DraftDeclaration>,
    /// By the way that a unit spells the path, with the key of the whole path.
    pub(crate) files: HashMap<Key, (Key, DraftFile)>,
    pub(crate) locations: LocationPool,
    pub(crate) type_sources: TypeSources,
}

impl Pool {
    /// The pools of one run.
    pub(crate) fn for_each_thread() -> PerThread<Self> {
        let Self { types, declarations, .. } = Self::default();
        PerThread::new(|| Self {
            types: types.share(),
            declarations: declarations.share(),
            ..Self::default()
        })
    }
}

/// Where the source defines the types that one thread has met.
#[derive(Default)]
pub(crate) struct TypeSources {
    pub(crate) of_type: HashMap<Key, TypeSource>,
    /// Like [`Pool::files`], but only some of these go into the index.
    pub(crate) files: HashMap<Key, (Key, DraftFile)>,
}

/// Where one unit has a type. The least of these is the one that the index gives.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TypeSource {
    pub(crate) unit: (ObjectId, UnitNumber),
    /// Counts the unit's definitions.
    pub(crate) position: u32,
    /// A key of [`TypeSources::files`].
    pub(crate) file: Option<Key>,
    pub(crate) line: u32,
}

/// The locations that one thread has met, by ids that hold in this pool alone.
#[derive(Default)]
pub(crate) struct LocationPool {
    /// Packed at once, while the tree of an expression is still in the processor's cache.
    pub(crate) list: Vec<(Key, StoredLocation)>,
    /// How often each is used.
    pub(crate) uses: Vec<u32>,
    ids: HashMap<Key, LocationId>,
}

impl LocationPool {
    pub(crate) fn id(&mut self, location: &Location, arch: Arch) -> LocationId {
        let key = Key::of(location);
        *self.ids.entry(key).or_insert_with(|| {
            self.list.push((key, StoredLocation::new(location, arch)));
            self.uses.push(0);
            LocationId(self.uses.len() as u32 - 1)
        })
    }

    pub(crate) fn count_use(&mut self, id: LocationId) {
        self.uses[id.0 as usize] += 1;
    }
}

/// One value for each of rayon's threads, so that no lock is ever contended.
pub(crate) struct PerThread<T>(Vec<Mutex<T>>);

impl<T> PerThread<T> {
    pub(crate) fn new(make: impl Fn() -> T) -> Self {
        Self((0..rayon::current_num_threads()).map(|_| Mutex::new(make())).collect())
    }

    /// The place of this thread's value in [`Self::into_vec`].
    pub(crate) fn place(&self) -> usize {
        rayon::current_thread_index().unwrap_or(0)
    }

    /// This thread's value. Start no parallel work while it is held: a thread that waits for some takes
    /// on other jobs, and one of those could ask for the value again.
    pub(crate) fn get(&self) -> MutexGuard<'_, T> {
        self.0[self.place()].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn into_vec(self) -> Vec<T> {
        self.0.into_iter().map(|value| value.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
    }
}
