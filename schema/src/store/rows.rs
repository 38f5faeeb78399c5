//! Rows, encoded by any thread and ready for the one that writes.

use rusqlite::types::ValueRef;

use super::keys::KeyBatch;
use super::table::{Record, Table};

#[derive(Clone, Copy)]
enum Cell {
    Null,
    Integer(i64),
    Text(Span),
    Blob(Span),
}

/// A part of a byte buffer.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    length: u32,
}

impl Span {
    fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> Self {
        // SQLite refuses a value long before these overflow.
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
        Self {
            table: R::TABLE,
            cells: Vec::with_capacity(count * R::TABLE.columns.len()),
            bytes: Vec::with_capacity(count * 64),
        }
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

impl Rows {
    /// Picks out the entries that the table's indexes need.
    pub fn with_keys(self) -> KeyedRows {
        let keys = self
            .table
            .indexed
            .iter()
            .map(|column| KeyBatch::of(&self, self.table.position(column)))
            .collect();
        KeyedRows { rows: self, keys }
    }
}

/// Rows that are ready to be written.
pub struct KeyedRows {
    pub(crate) rows: Rows,
    /// For each index of the table.
    pub(crate) keys: Vec<KeyBatch>,
}
