//! Rows, encoded by any thread and ready for the one that writes.

use rusqlite::types::ValueRef;

use super::keys::KeyBatch;
use super::strings::Strings;
use super::table::{Record, Table};
use crate::sqlite::manifest::RowsDigest;

/// A value in four bytes, since a kernel has millions and each travels from one core to another. The
/// lowest bits give its kind, and the others a small number, or a place in another list of its rows.
#[derive(Clone, Copy)]
struct Cell(u32);

impl Cell {
    const NULL: u32 = 0;
    const SMALL: u32 = 1;
    const WIDE: u32 = 2;
    const TEXT: u32 = 4;
    const BLOB: u32 = 8;
    const KIND_BITS: u32 = 4;
    const LARGEST: u32 = u32::MAX >> Self::KIND_BITS;
}

/// Encoded records of one table, in key order.
pub struct Rows {
    pub(crate) table: &'static Table,
    cells: Vec<Cell>,
    wide: Vec<i64>,
    strings: Strings,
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
            wide: Vec::with_capacity(count),
            strings: Strings::with_capacity(count),
        }
    }

    /// Appends a record of the batch's table.
    pub fn push<R: Record>(&mut self, record: &R) {
        debug_assert_eq!(self.table.name, R::TABLE.name);
        record.encode(self);
    }

    #[inline]
    fn push_cell(&mut self, kind: u32, content: u32) {
        assert!(content <= Cell::LARGEST, "a batch is far smaller than this");
        self.cells.push(Cell(content << Cell::KIND_BITS | kind));
    }

    #[inline]
    pub(crate) fn push_null(&mut self) {
        self.push_cell(Cell::NULL, 0);
    }

    #[inline]
    pub(crate) fn push_integer(&mut self, number: i64) {
        if number as u64 <= Cell::LARGEST.into() {
            self.push_cell(Cell::SMALL, number as u32);
        } else {
            self.push_cell(Cell::WIDE, self.wide.len() as u32);
            self.wide.push(number);
        }
    }

    pub(crate) fn push_text(&mut self, text: &str) {
        let place = self.strings.push(text.as_bytes());
        self.push_cell(Cell::TEXT, place);
    }

    pub(crate) fn push_blob(&mut self, bytes: &[u8]) {
        let place = self.strings.push(bytes);
        self.push_cell(Cell::BLOB, place);
    }

    pub(crate) fn len(&self) -> usize {
        self.cells.len() / self.table.columns.len()
    }

    #[inline(always)]
    pub(crate) fn value(&self, row: usize, column: usize) -> ValueRef<'_> {
        let Cell(cell) = self.cells[row * self.table.columns.len() + column];
        let content = cell >> Cell::KIND_BITS;
        // A bit for each kind keeps this from becoming a jump through a table, which is slower.
        let is = |kind: u32| cell & kind != 0;
        match () {
            () if is(Cell::SMALL) => ValueRef::Integer(content.into()),
            () if is(Cell::WIDE) => ValueRef::Integer(self.wide[content as usize]),
            () if is(Cell::TEXT) => ValueRef::Text(self.strings.get(content)),
            () if is(Cell::BLOB) => ValueRef::Blob(self.strings.get(content)),
            () => ValueRef::Null,
        }
    }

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
        KeyedRows { rows: self, keys, digest }
    }
}

/// Rows that are ready to be written.
pub struct KeyedRows {
    pub(crate) rows: Rows,
    /// For each index of the table.
    pub(crate) keys: Vec<KeyBatch>,
    pub(crate) digest: RowsDigest,
}
