//! Writing an index.

use std::collections::HashMap;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::header::{APPLICATION_ID, FORMAT_VERSION};
use super::keys::{Keys, SortedKeys};
use super::rows::KeyedRows;
use super::{checksum, views};
use crate::Result;
use crate::records::TABLES;

/// Rows in one `INSERT`, largest first. Running a statement costs more than storing a row.
const ROWS_PER_STATEMENT: [usize; 3] = [128, 8, 1];
/// The page cache that the header suggests to clients. A scan through a view thrashes SQLite's own 2 MB.
const READER_CACHE_PAGES: usize = 4096;

/// Fills an empty file. The same calls in the same order give the same bytes.
///
/// Indexes are not left to SQLite, whose sorter would run on the writing thread. Their keys are
/// handed out to be sorted elsewhere and then go, in order, into `WITHOUT ROWID` tables. Such a
/// table is stored exactly like an index (SQLite's "imposter tables" rest on that), so `finish`
/// only has to relabel it.
pub struct Writer {
    connection: Connection,
    keys: Vec<Keys>,
    last_rowids: HashMap<&'static str, Option<i64>>,
}

impl Writer {
    /// Starts an index in the empty file at `path`. The caller syncs the file and moves it into place.
    pub fn create(path: &Path) -> Result<Self> {
        let connection = checksum::open_for_writing(path)?;
        connection.set_prepared_statement_cache_capacity(256);
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA foreign_keys = OFF; BEGIN;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
             PRAGMA default_cache_size = {READER_CACHE_PAGES}; PRAGMA cache_size = 128;"
        ))?;
        let mut keys = Vec::new();
        for table in TABLES {
            connection.execute_batch(&table.definition())?;
            for column in table.indexed {
                let columns = if table.key_columns == 2 { "a, b, c" } else { "a, b" };
                let name = table.index_name(column);
                connection.execute_batch(&format!(
                    "CREATE TABLE {name}({columns}, PRIMARY KEY({columns})) WITHOUT ROWID"
                ))?;
                keys.push(Keys::new(table, column));
            }
        }
        connection.execute_batch(&views::definitions())?;
        Ok(Self { connection, keys, last_rowids: HashMap::new() })
    }

    /// Appends `rows` to their table. Their keys follow those of the rows before.
    pub fn write(&mut self, KeyedRows { rows, keys }: KeyedRows) -> Result<()> {
        let table = rows.table;
        let indexes = self.keys.iter_mut().filter(|index| index.table.name == table.name);
        for (index, batch) in indexes.zip(keys) {
            index.add(batch);
        }
        let rowid = |row| rows.value(row, 0).as_i64().ok().filter(|_| table.key_columns == 1);
        let last = self.last_rowids.entry(table.name).or_default();
        let follows_on = table.columns.len() > 1
            && (0..rows.len()).all(|row| {
                last.and_then(|last| last.checked_add(row as i64 + 1))
                    .is_some_and(|next| rowid(row) == Some(next))
            });
        *last = rows.len().checked_sub(1).map_or(*last, rowid);
        // Left to choose the rowid, SQLite takes the next one and appends with no search.
        let columns = &table.columns[usize::from(follows_on)..];
        let names: Vec<&str> = columns.iter().map(|column| column.0).collect();
        let value = |row, column| rows.value(row, column + usize::from(follows_on));
        self.insert(&format!("{}({})", table.name, names.join(",")), columns.len(), rows.len(), value)
    }

    /// Hands out the keys of every index. No table that has one gets more rows.
    pub fn take_keys(&mut self) -> Vec<Keys> {
        std::mem::take(&mut self.keys)
    }

    /// Stores an index from its sorted keys.
    pub fn write_keys(&mut self, keys: &SortedKeys) -> Result<()> {
        let name = keys.table.index_name(keys.column);
        self.insert(&name, 1 + keys.table.key_columns, keys.count(), |row, column| keys.value(row, column))
    }

    /// Closes the file. Every index has been written by now.
    pub fn finish(self) -> Result<()> {
        self.connection.execute_batch("PRAGMA writable_schema = ON")?;
        for table in TABLES {
            for column in table.indexed {
                let name = table.index_name(column);
                let sql = format!("CREATE INDEX {name} ON {}({column}) WHERE {column} NOT NULL", table.name);
                self.connection.execute(
                    "UPDATE sqlite_schema SET type = 'index', tbl_name = ?, sql = ? WHERE name = ?",
                    [table.name, &sql, &name],
                )?;
            }
        }
        self.connection.execute_batch("COMMIT")?;
        self.connection.close().map_err(|(_, error)| error.into())
    }

    fn insert<'a>(
        &self,
        table: &str,
        columns: usize,
        rows: usize,
        value: impl Fn(usize, usize) -> ValueRef<'a>,
    ) -> Result<()> {
        let mut next = 0;
        for per_statement in ROWS_PER_STATEMENT {
            if rows - next < per_statement {
                continue;
            }
            let tuples = format!("({}?),", "?,".repeat(columns - 1)).repeat(per_statement);
            // With OR FAIL, SQLite keeps no journal to undo half a statement.
            let sql = format!("INSERT OR FAIL INTO {table} VALUES {}", tuples.trim_end_matches(','));
            let mut statement = self.connection.prepare_cached(&sql)?;
            while rows - next >= per_statement {
                for row in 0..per_statement {
                    for column in 0..columns {
                        statement
                            .raw_bind_parameter(row * columns + column + 1, value(next + row, column))?;
                    }
                }
                statement.raw_execute()?;
                next += per_statement;
            }
        }
        Ok(())
    }
}
