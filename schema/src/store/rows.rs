//! Rows and index keys, encoded by any thread and ready for the one that writes.

use rusqlite::types::ValueRef;

use super::table::{Record, Table};

#[derive(Clone, Copy)]
enum Cell {
    Null,
    Integer(i64),
    Text(Span),
    Blob(Span),
}

/// A part of a byte buffer.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    length: u32,
}

impl Span {
    fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> Self {
        // SQLite refuses a value of a gigabyte, and no index has four gigabytes of names.
        let span = Self { start: buffer.len() as u32, length: bytes.len() as u32 };
        buffer.extend_from_slice(bytes);
        span
    }

    fn of(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.start as usize..][..self.length as usize]
    }
}

/// Encoded records of one table, in key order.
pub struct Rows {
    pub(crate) table: &'static Table,
    cells: Vec<Cell>,
    bytes: Vec<u8>,
}

impl Rows {
    /// Encodes `records`.
    pub fn of<R: Record>(records: impl IntoIterator<Item = impl std::borrow::Borrow<R>>) -> Self {
        let records = records.into_iter();
        let mut rows = Self::with_capacity::<R>(records.size_hint().0);
        records.for_each(|record| rows.push(record.borrow()));
        rows
    }

    /// An empty batch with room for `count` records.
    pub fn with_capacity<R: Record>(count: usize) -> Self {
        Self { table: R::TABLE, cells: Vec::with_capacity(count * R::TABLE.columns.len()), bytes: Vec::with_capacity(count * 64) }
    }

    /// Appends a record of the batch's table.
    pub fn push<R: Record>(&mut self, record: &R) {
        debug_assert_eq!(self.table.name, R::TABLE.name);
        record.encode(self);
    }

    pub(crate) fn push_null(&mut self) {
        self.cells.push(Cell::Null);
    }

    #[inline]
    pub(crate) fn push_integer(&mut self, number: i64) {
        self.cells.push(Cell::Integer(number));
    }

    pub(crate) fn push_text(&mut self, text: &str) {
        self.cells.push(Cell::Text(Span::append(&mut self.bytes, text.as_bytes())));
    }

    pub(crate) fn push_blob(&mut self, bytes: &[u8]) {
        self.cells.push(Cell::Blob(Span::append(&mut self.bytes, bytes)));
    }

    pub(crate) fn len(&self) -> usize {
        self.cells.len() / self.table.columns.len()
    }

    #[inline]
    pub(crate) fn value(&self, row: usize, column: usize) -> ValueRef<'_> {
        match self.cells[row * self.table.columns.len() + column] {
            Cell::Null => ValueRef::Null,
            Cell::Integer(number) => ValueRef::Integer(number),
            Cell::Text(span) => ValueRef::Text(span.of(&self.bytes)),
            Cell::Blob(span) => ValueRef::Blob(span.of(&self.bytes)),
        }
    }
}

struct Key {
    /// The indexed integer, or the first bytes of the indexed text, such that the order is kept.
    lead: i64,
    text: Span,
    row: (i64, u32),
}

/// The entries of one index, gathered as its table is written.
pub struct Keys {
    pub(crate) table: &'static Table,
    pub(crate) column: &'static str,
    is_text: bool,
    keys: Vec<Key>,
    bytes: Vec<u8>,
}

impl Keys {
    pub(crate) fn new(table: &'static Table, column: &'static str) -> Self {
        let is_text = table.columns[table.position(column)].1 == "TEXT";
        Self { table, column, is_text, keys: Vec::new(), bytes: Vec::new() }
    }

    /// Adds the keys of `rows`. An index leaves out NULLs.
    pub(crate) fn gather(&mut self, rows: &Rows) {
        let column = self.table.position(self.column);
        let integer = |row, column| rows.value(row, column).as_i64().unwrap_or(0);
        for row in 0..rows.len() {
            let (lead, text) = match rows.value(row, column) {
                ValueRef::Integer(number) => (number, Span::default()),
                ValueRef::Text(text) => {
                    let mut lead = [0; 8];
                    lead.iter_mut().zip(text).for_each(|(slot, byte)| *slot = *byte);
                    (i64::from_be_bytes(lead) ^ i64::MIN, Span::append(&mut self.bytes, text))
                }
                _ => continue,
            };
            let position = if self.table.key_columns == 2 { integer(row, 1) as u32 } else { 0 };
            self.keys.push(Key { lead, text, row: (integer(row, 0), position) });
        }
    }

    /// Puts the entries in the order in which SQLite keeps them.
    pub fn sort(&mut self) {
        let bytes = &self.bytes;
        let text = |a: &Key, b: &Key| a.text.of(bytes).cmp(b.text.of(bytes));
        match self.is_text {
            true => self.keys.sort_by(|a, b| a.lead.cmp(&b.lead).then_with(|| text(a, b))),
            false => self.keys.sort_unstable_by_key(|key| (key.lead, key.row)),
        }
    }

    /// The number of entries.
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub(crate) fn value(&self, row: usize, column: usize) -> ValueRef<'_> {
        let key = &self.keys[row];
        match column {
            0 if self.is_text => ValueRef::Text(key.text.of(&self.bytes)),
            0 => ValueRef::Integer(key.lead),
            1 => ValueRef::Integer(key.row.0),
            _ => ValueRef::Integer(key.row.1.into()),
        }
    }
}
