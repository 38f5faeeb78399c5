//! The entries of SQLite's indexes, gathered from rows and sorted outside the writing thread.

use rusqlite::types::ValueRef;

use super::rows::Rows;
use super::strings::Strings;
use super::table::Table;

/// The primary key of the row that an entry leads to. Every indexed table has small ones.
type RowKey = [u32; 2];

/// The entries that one batch of rows gives an index. An index leaves out NULLs.
#[derive(Default)]
pub(crate) struct KeyBatch {
    /// The indexed integer, or the place of the indexed text in `texts`.
    entries: Vec<(i64, RowKey)>,
    texts: Strings,
}

/// The entries of one index, in the order of their rows.
pub struct Keys {
    pub(crate) table: &'static Table,
    column: &'static str,
    batches: Vec<KeyBatch>,
}

/// The entries of one index, in the order in which SQLite keeps them.
pub struct SortedKeys {
    pub(crate) table: &'static Table,
    pub(crate) column: &'static str,
    /// The indexed integer, or the place of the indexed text in `texts`.
    entries: Vec<(i64, RowKey)>,
    texts: Option<Strings>,
}

/// A key that sorts as `text` does. Most comparisons end in its numbers, and never touch the text.
pub fn text_order(text: &[u8]) -> ([u64; 2], &[u8]) {
    let (mut start, length) = ([0; 16], text.len().min(16));
    start[..length].copy_from_slice(&text[..length]);
    let number = u128::from_be_bytes(start);
    ([(number >> 64) as u64, number as u64], text)
}

impl KeyBatch {
    pub(super) fn of(rows: &Rows, column: usize) -> Self {
        let mut batch = Self { entries: Vec::with_capacity(rows.len()), texts: Strings::default() };
        for row in 0..rows.len() {
            let value = match rows.value(row, column) {
                ValueRef::Integer(number) => number,
                ValueRef::Text(text) => batch.texts.push(text).into(),
                _ => continue,
            };
            let part = |part| {
                if part < rows.table.key_columns {
                    rows.value(row, part).as_i64().unwrap_or(0) as u32
                } else {
                    0
                }
            };
            batch.entries.push((value, [part(0), part(1)]));
        }
        batch
    }
}

impl Keys {
    pub(crate) fn new(table: &'static Table, column: &'static str) -> Self {
        Self { table, column, batches: Vec::new() }
    }

    pub(crate) fn add(&mut self, batch: KeyBatch) {
        self.batches.push(batch);
    }

    /// The number of entries.
    pub fn count(&self) -> usize {
        self.batches.iter().map(|batch| batch.entries.len()).sum()
    }

    /// Sorts the entries.
    pub fn sorted(self) -> SortedKeys {
        let (table, column) = (self.table, self.column);
        let mut entries = Vec::with_capacity(self.count());
        if table.columns[table.position(column)].1 != "TEXT" {
            self.batches.into_iter().for_each(|batch| entries.extend(batch.entries));
            entries.sort_by_key(|entry| entry.0);
            return SortedKeys { table, column, entries, texts: None };
        }
        // Names repeat, so only the distinct ones are compared, and the entries are then counted into place.
        let (mut numbers, mut distinct) = (foldhash::HashMap::<&[u8], usize>::default(), Vec::new());
        numbers.reserve(self.count() / 2);
        let mut numbered = Vec::with_capacity(self.count());
        for batch in &self.batches {
            for &(place, _) in &batch.entries {
                let text = batch.texts.get(place as u32);
                let number = *numbers.entry(text).or_insert_with(|| {
                    distinct.push((text_order(text), distinct.len(), 0));
                    distinct.len() - 1
                });
                distinct[number].2 += 1;
                numbered.push(number as u32);
            }
        }
        distinct.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let (mut places, mut next) = (vec![(0, 0); distinct.len()], 0);
        for (rank, &(_, number, count)) in (0..).zip(&distinct) {
            places[number] = (rank, next);
            next += count;
        }
        entries.resize(next, (0, [0; 2]));
        for (&(_, row), number) in self.batches.iter().flat_map(|batch| &batch.entries).zip(numbered) {
            let (rank, place) = &mut places[number as usize];
            entries[*place] = (*rank, row);
            *place += 1;
        }
        let mut texts = Strings::default();
        for ((_, text), ..) in distinct {
            texts.push(text);
        }
        SortedKeys { table, column, entries, texts: Some(texts) }
    }
}

impl SortedKeys {
    pub(crate) fn count(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub(crate) fn value(&self, row: usize, column: usize) -> ValueRef<'_> {
        let (value, key) = self.entries[row];
        match (column, &self.texts) {
            (0, Some(texts)) => ValueRef::Text(texts.get(value as u32)),
            (0, None) => ValueRef::Integer(value),
            _ => ValueRef::Integer(key[column - 1].into()),
        }
    }
}
