//! The entries of SQLite's indexes, gathered from rows and sorted.
//!
//! `CREATE INDEX` would read each table again and sort it, all on the one thread that can write. Here any
//! thread picks the keys out of the rows that it has just encoded, and several indexes are sorted at once.

use rusqlite::types::ValueRef;

use crate::format::manifest::RowsDigest;
use crate::format::rows::Rows;
use crate::format::strings::Strings;
use crate::format::table::Table;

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

/// A key that sorts as `text` does, but faster. It starts with the first 16 bytes as numbers, so most
/// comparisons end without following the pointer to the text.
pub fn text_order(text: &[u8]) -> ([u64; 2], &[u8]) {
    let (mut start, length) = ([0; 16], text.len().min(16));
    start[..length].copy_from_slice(&text[..length]);
    let number = u128::from_be_bytes(start);
    ([(number >> 64) as u64, number as u64], text)
}

impl Rows {
    /// Picks out the entries that the table's indexes need, and takes the digest of the rows.
    pub fn with_keys(self) -> KeyedRows {
        let keys = self
            .table
            .indexed
            .iter()
            .map(|column| KeyBatch::of(&self, self.table.position(column)))
            .collect();
        let mut digest = RowsDigest::default();
        for row in 0..self.len() {
            digest.add_row((0..self.table.columns.len()).map(|column| self.value(row, column)));
        }
        KeyedRows { constants: self.constants(), rows: self, keys, digest }
    }
}

/// Rows that are ready to be written.
pub struct KeyedRows {
    pub(crate) rows: Rows,
    /// For each index of the table.
    pub(crate) keys: Vec<KeyBatch>,
    pub(crate) digest: RowsDigest,
    /// See [`Rows::constants`].
    pub(crate) constants: Vec<Option<&'static str>>,
}

impl KeyBatch {
    fn of(rows: &Rows, column: usize) -> Self {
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

    pub(crate) fn take(&mut self) -> Self {
        Self { batches: std::mem::take(&mut self.batches), ..*self }
    }

    /// The number of entries.
    pub fn count(&self) -> usize {
        self.batches.iter().map(|batch| batch.entries.len()).sum()
    }

    /// Sorts the entries. Equal values stay in the order of their rows, which is that of the rows' keys.
    pub fn sorted(self) -> SortedKeys {
        let (table, column) = (self.table, self.column);
        if table.columns[table.position(column)].1 == "TEXT" {
            let (entries, texts) = self.sorted_by_text();
            return SortedKeys { table, column, entries, texts: Some(texts) };
        }
        let mut entries = Vec::with_capacity(self.count());
        self.batches.into_iter().for_each(|batch| entries.extend(batch.entries));
        // A stable sort would need as much room again.
        entries.sort_unstable_by_key(|&(value, [high, low])| {
            i128::from(value) << 64 | i128::from(high) << 32 | i128::from(low)
        });
        SortedKeys { table, column, entries, texts: None }
    }

    /// Names repeat, so only the distinct texts are compared. A counting sort then places the entries.
    fn sorted_by_text(&self) -> (Vec<(i64, RowKey)>, Strings) {
        struct Distinct<'a> {
            order: ([u64; 2], &'a [u8]),
            /// Counts the distinct texts in the order in which they were met.
            number: usize,
            entries: usize,
        }
        let (mut numbers, mut distinct) = (foldhash::HashMap::<&[u8], usize>::default(), Vec::new());
        numbers.reserve(self.count() / 2);
        let mut number_of_entry = Vec::with_capacity(self.count());
        for batch in &self.batches {
            for &(position, _) in &batch.entries {
                let text = batch.texts.get(position as u32);
                let number = *numbers.entry(text).or_insert_with(|| {
                    distinct.push(Distinct { order: text_order(text), number: distinct.len(), entries: 0 });
                    distinct.len() - 1
                });
                distinct[number].entries += 1;
                number_of_entry.push(number as u32);
            }
        }
        distinct.sort_unstable_by(|a, b| a.order.cmp(&b.order));

        // For each text by its number: its position in `texts`, and where its next entry goes.
        let (mut slots, mut next, mut texts) = (vec![(0, 0); distinct.len()], 0, Strings::default());
        for text in &distinct {
            slots[text.number] = (texts.push(text.order.1).into(), next);
            next += text.entries;
        }
        let mut entries = vec![(0, [0; 2]); next];
        for (&(_, row), number) in self.batches.iter().flat_map(|batch| &batch.entries).zip(number_of_entry) {
            let (text, slot) = &mut slots[number as usize];
            entries[*slot] = (*text, row);
            *slot += 1;
        }
        (entries, texts)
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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Member, Record, TypeId};

    /// Some share their first 16 bytes, and some end in a zero byte, which `text_order` pads with.
    const NAME: &str = "(0123456789abcdef)?[a\\x00é]{0,2}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn entries_are_in_the_order_of_their_bytes_and_then_of_their_rows(
            batches in vec(vec(proptest::option::of(NAME), 0..9), 0..4),
        ) {
            let (mut keys, mut expected) = (Keys::new(Member::TABLE, "name"), Vec::new());
            for (owner, names) in (0..).zip(&batches) {
                let member = |(position, name): (u32, &Option<String>)| Member {
                    owner: TypeId(owner),
                    position,
                    name: name.clone(),
                    type_id: None,
                    bit_offset: None,
                    bit_size: None,
                    size: None,
                    is_embedded: None,
                };
                keys.add(Rows::of::<Member>((0..).zip(names).map(member)).with_keys().keys.remove(0));
                let entry = |(position, name)| Some((Option::as_deref(name)?, i64::from(owner), position));
                expected.extend((0i64..).zip(names).filter_map(entry));
            }
            expected.sort_unstable();
            let sorted = keys.sorted();
            let number = |row, column| sorted.value(row, column).as_i64().unwrap();
            let entry = |row| (sorted.value(row, 0).as_str().unwrap(), number(row, 1), number(row, 2));
            prop_assert_eq!((0..sorted.count()).map(entry).collect::<Vec<_>>(), expected);
        }
    }
}
