//! Seeded samples.

use std::hash::{Hash, Hasher};

/// Changes every sample, to try other places than the usual run does.
pub fn seed() -> String {
    std::env::var("PROBEDEX_TEST_SEED").unwrap_or_default()
}

/// Whether to take larger samples, and try every variant, than a quick run can afford.
pub fn is_full_sweep() -> bool {
    std::env::var_os("PROBEDEX_FULL_SWEEP").is_some()
}

/// The size of a sample that has `usual` items in a quick run.
pub fn sample_size(usual: usize) -> usize {
    if is_full_sweep() { usual * 5 } else { usual }
}

/// Up to `count` of `items`, drawn evenly and in no order.
pub fn sample<T>(items: impl IntoIterator<Item = T>, count: usize) -> Vec<T> {
    let seed = seed();
    let mut numbered: Vec<(usize, T)> = items.into_iter().enumerate().collect();
    let total = numbered.len();
    numbered.sort_by_cached_key(|(position, _)| {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        (&seed, total, position).hash(&mut hasher);
        hasher.finish()
    });
    numbered.into_iter().take(count).map(|(_, item)| item).collect()
}

/// Seeded choices, one after another.
#[derive(Default)]
pub struct Dice {
    throws: u64,
}

impl Dice {
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        self.throws += 1;
        &items[xxhash_rust::xxh3::xxh3_64_with_seed(seed().as_bytes(), self.throws) as usize % items.len()]
    }
}
