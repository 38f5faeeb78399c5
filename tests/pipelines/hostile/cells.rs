//! Changing the values in an index, whatever its tables are, as a forger would.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::Value;

use super::Workshop;

/// Gives every page of an index its checksum again, from what `docs/format.md` says alone.
pub fn reseal(index: &mut [u8], page_size: usize) {
    for (number, page) in index.chunks_exact_mut(page_size).enumerate() {
        let (content, stored) = page.split_at_mut(page_size - 8);
        let checksum = xxhash_rust::xxh3::xxh3_64(content) ^ (number * page_size) as u64;
        stored.copy_from_slice(&checksum.to_le_bytes());
    }
}

/// Bytes that stand for decisions, from a fuzzer or from a seed.
pub struct Choices<'a>(pub &'a [u8]);

impl Choices<'_> {
    /// A number below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        let width = (usize::BITS - bound.leading_zeros()).div_ceil(8) as usize;
        let (taken, rest) = self.0.split_at(width.min(self.0.len()));
        self.0 = rest;
        taken.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)) % bound
    }

    /// A number like `old`, a small one, or one at the edge of a type.
    pub fn number(&mut self, old: i64) -> i64 {
        match self.below(6) {
            0 => old ^ 1 << self.below(64),
            1 => old.wrapping_add(self.below(17) as i64 - 8),
            2 | 3 => self.below(40) as i64,
            4 => -(self.below(3) as i64),
            _ => (1i64 << [7, 8, 16, 31, 32, 62, 63][self.below(7)]).wrapping_sub(self.below(2) as i64),
        }
    }

    /// Overwrites a number of 1 to 8 bytes somewhere in `bytes`.
    pub fn alter(&mut self, bytes: &mut [u8]) {
        let (at, width) = (self.below(bytes.len().max(1)), [1, 1, 1, 2, 4, 8][self.below(6)]);
        let Some(field) = bytes[at / width * width..].chunks_mut(width).next() else { return };
        let old = field.iter().rfold(0, |number, &byte| number << 8 | i64::from(byte));
        field.copy_from_slice(&self.number(old).to_le_bytes()[..field.len()]);
    }

    fn value(&mut self, old: Value) -> Value {
        let mut bytes = match old {
            _ if self.below(16) == 15 => return Value::Null,
            Value::Integer(old) => return self.number(old).into(),
            Value::Null | Value::Real(_) => return self.number(0).into(),
            Value::Text(text) => {
                let at = text.floor_char_boundary(self.below(text.len() + 1));
                let odd = ["", " ", "\n", "\x1b", "#", "é", "::", ".", "<", "\t", "-", "="][self.below(12)];
                return [&text[..at], odd, &text[at..]][..2 + self.below(2)].concat().into();
            }
            Value::Blob(bytes) => bytes,
        };
        let at = self.below(bytes.len() + 1);
        match self.below(6) {
            0 => bytes.truncate(at),
            // A wide number, in a varint or in text.
            1 => drop(bytes.splice(at..at, vec![[0xff, b'9'][self.below(2)]; self.below(18)])),
            2 if at < bytes.len() => bytes[at] = b'0' + self.below(10) as u8,
            _ => self.alter(&mut bytes),
        }
        bytes.into()
    }
}

struct Column {
    table: String,
    name: String,
    /// The table's primary key.
    key: String,
    rows: usize,
}

/// An index, and the columns in it.
pub struct Cells {
    /// The whole file.
    pub original: Vec<u8>,
    /// The bytes of each of its pages.
    pub page_size: usize,
    columns: Vec<Column>,
}

impl Cells {
    /// Reads the index at `path`.
    pub fn of(path: &Path) -> Self {
        let read = || -> rusqlite::Result<_> {
            let connection = Connection::open(path)?;
            let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, u32>(0));
            let mut listing = connection.prepare(
                "SELECT t.name, c.name, coalesce((SELECT group_concat('[' || name || ']')
                     FROM pragma_table_info(t.name) WHERE pk), 'rowid')
                 FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'",
            )?;
            let columns = listing.query_map([], |row| {
                let table: String = row.get(0)?;
                let rows = number(&format!("SELECT count(*) FROM {table}"))? as usize;
                Ok(Column { table, name: row.get(1)?, key: row.get(2)?, rows })
            })?;
            Ok((columns.collect::<Result<Vec<_>, _>>()?, number("PRAGMA page_size")? as usize))
        };
        let (mut columns, page_size) = read().expect("SQLite reads an index");
        columns.retain(|column| column.rows > 0);
        Self { original: std::fs::read(path).expect("the index exists"), page_size, columns }
    }

    /// The index with some values changed, and with good checksums.
    pub fn altered(&self, workshop: &Workshop, choices: &[u8]) -> Vec<u8> {
        let (path, mut choices) = (workshop.write("altered.db", &self.original), Choices(choices));
        let connection = Connection::open(&path).expect("SQLite opens an index");
        connection.execute_batch("PRAGMA journal_mode = OFF; BEGIN").expect("the copy is writable");
        while !choices.0.is_empty() {
            let Column { table, name, key, rows } = &self.columns[choices.below(self.columns.len())];
            let row = format!("FROM {table} ORDER BY {key} LIMIT 1 OFFSET {}", choices.below(*rows));
            let old = connection.query_row(&format!("SELECT [{name}] {row}"), [], |row| row.get(0));
            // Changing every row makes sure that a question meets the value.
            let only =
                if choices.below(4) == 3 { "1".into() } else { format!("({key}) = (SELECT {key} {row})") };
            let update = format!("UPDATE {table} SET [{name}] = ? WHERE {only}");
            // A key may refuse the value.
            let _ = connection.execute(&update, [choices.value(old.unwrap_or(Value::Null))]);
        }
        connection.execute_batch("COMMIT").expect("the copy is writable");
        let mut bytes = std::fs::read(path).expect("the copy exists");
        reseal(&mut bytes, self.page_size);
        bytes
    }
}
