//! Batches of encoded rows. Any thread can encode one, which leaves the thread that feeds SQLite little to do.

use std::borrow::Borrow;

use rusqlite::types::ValueRef;

use super::strings::Strings;
use super::table::{Record, Table};

/// One value of a row. It takes four bytes, since a kernel has millions and each travels from one core to
/// another. The lowest bits give its kind. The others hold a small integer itself, or else the value's
/// position in the batch's `wide` or `strings`.
#[derive(Clone, Copy, PartialEq)]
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
    pub fn of<R: Record>(records: impl IntoIterator<Item = impl Borrow<R>>) -> Self {
        let records = records.into_iter();
        let mut rows = Self::with_capacity::<R>(records.size_hint().0);
        records.for_each(|record| rows.push(record.borrow()));
        rows
    }

    /// Encodes records that have no id of their own, and numbers their rows from `first` on.
    pub fn numbered<R: Record>(first: u32, records: impl IntoIterator<Item = impl Borrow<R>>) -> Self {
        const { assert!(R::IS_NUMBERED, "these records hold their own keys; use `Rows::of`") };
        let records = records.into_iter();
        let mut rows = Self::with_capacity::<R>(records.size_hint().0);
        for (number, record) in (i64::from(first)..).zip(records) {
            rows.push_integer(number);
            record.borrow().encode(&mut rows);
        }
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
        const { assert!(!R::IS_NUMBERED, "these rows need numbers; use `Rows::numbered`") };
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

    /// For each column that is NULL in every row, or 0, or 1, that value as SQL.
    pub(crate) fn constants(&self) -> Vec<Option<&'static str>> {
        let width = self.table.columns.len();
        let constant = |column: usize| {
            let mut cells = self.cells.iter().skip(column).step_by(width);
            let first = cells.next()?;
            let sql = match self.value(0, column) {
                ValueRef::Null => "NULL",
                ValueRef::Integer(0) => "0",
                ValueRef::Integer(1) => "1",
                _ => return None,
            };
            cells.all(|cell| cell == first).then_some(sql)
        };
        (0..width).map(constant).collect()
    }

    #[inline(always)]
    pub(crate) fn value(&self, row: usize, column: usize) -> ValueRef<'_> {
        let Cell(cell) = self.cells[row * self.table.columns.len() + column];
        let content = cell >> Cell::KIND_BITS;
        // A bit for each kind keeps this from becoming a jump through a table, which is slower.
        let is = |kind: u32| cell & kind != 0;
        if is(Cell::SMALL) {
            ValueRef::Integer(content.into())
        } else if is(Cell::WIDE) {
            ValueRef::Integer(self.wide[content as usize])
        } else if is(Cell::TEXT) {
            ValueRef::Text(self.strings.get(content))
        } else if is(Cell::BLOB) {
            ValueRef::Blob(self.strings.get(content))
        } else {
            ValueRef::Null
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Enumerator, TypeId};

    #[test]
    fn integers_of_every_size_come_back() {
        let values = [0, (1 << 28) - 1, 1 << 28, -1, i64::MIN, i64::MAX];
        let record = |value| Enumerator { owner: TypeId(1), position: 0, name: "A".into(), value };
        let rows = Rows::of::<Enumerator>(values.map(record));
        let read: Vec<_> = (0..rows.len()).map(|row| rows.value(row, 3)).collect();
        assert_eq!(read, values.map(ValueRef::Integer));
    }
}
