//! The hash by which one draft refers to another.

use std::hash::{BuildHasher, Hash};

/// A hash of content. Equal keys are taken for equal content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(u64);

impl Key {
    /// The key of nothing.
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(crate) fn of(content: impl Hash) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(content))
    }

    /// The key of content that fits in one.
    pub(crate) fn exact(content: u64) -> Self {
        Self(content)
    }

    /// A number below `count`. Keys spread evenly over those.
    pub(super) fn one_of(self, count: usize) -> usize {
        self.0 as usize % count
    }

    /// The key of this one's content followed by `other`'s and by a number.
    #[inline(always)]
    pub(crate) fn and(self, other: Self, number: u64) -> Self {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        // The constants are digits of pi. The inner product does not wait for the key so far.
        let added = fold(other.0 ^ 0x243f_6a88_85a3_08d3, number ^ 0x1319_8a2e_0370_7344);
        Self(fold(self.0 ^ added, 0xa409_3822_299f_31d1))
    }
}

/// An `Option<Key>` in half the room, for the drafts that a kernel has hundreds of thousands of.
#[derive(Clone, Copy, Default)]
pub(crate) struct OptionalKey(Key);

impl OptionalKey {
    pub(crate) fn get(self) -> Option<Key> {
        Some(self.0).filter(|&key| key != Key::NONE)
    }
}

impl From<Option<Key>> for OptionalKey {
    fn from(key: Option<Key>) -> Self {
        Self(key.unwrap_or(Key::NONE))
    }
}
