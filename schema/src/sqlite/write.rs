//! Writing an index.

use std::ops::Range;
use std::path::Path;

use foldhash::HashMap;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, ffi};

use super::header::{APPLICATION_ID, FORMAT_VERSION};
use super::manifest::{self, ManifestEntry, RowsDigest};
use super::vfs;
use crate::Result;
use crate::format::TABLES;
use crate::format::keys::{Keys, SortedKeys};
use crate::format::rows::{KeyedRows, Rows};
use crate::views;

/// Rows in one `INSERT`, largest first. Running a statement costs more than storing a row.
const ROWS_PER_STATEMENT: [usize; 3] = [64, 8, 1];
/// The page cache that the header suggests to clients. A scan through a view thrashes SQLite's own 2 MB.
const READER_CACHE_PAGES: usize = 4096;

/// Fills an empty file. The same calls in the same order give the same bytes.
///
/// Rows go into stand-ins that are stored exactly like the real tables, and `finish` relabels those.
/// SQLite calls them imposter tables. That of an index is a `WITHOUT ROWID` table, so its keys can be
/// sorted elsewhere: SQLite's own sorter would run on the writing thread.
pub struct Writer {
    connection: Connection,
    keys: Vec<Keys>,
    /// Of the rows so far, by the name of their table.
    digests: HashMap<&'static str, RowsDigest>,
}

impl Writer {
    /// Starts an index in the empty file at `path`. The caller syncs the file and moves it into place.
    pub fn create(path: &Path) -> Result<Self> {
        let connection = vfs::open_for_writing(path)?;
        connection.set_prepared_statement_cache_capacity(256);
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA foreign_keys = OFF; BEGIN;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
             PRAGMA default_cache_size = {READER_CACHE_PAGES}; PRAGMA cache_size = 128;"
        ))?;
        let mut keys = Vec::new();
        for table in TABLES {
            connection.execute_batch(&table.imposter())?;
            for column in table.indexed {
                connection.execute_batch(&table.index_imposter(column))?;
                keys.push(Keys::new(table, column));
            }
        }
        connection.execute_batch(&views::definitions())?;
        let digests = TABLES.iter().map(|table| (table.name, RowsDigest::default())).collect();
        Ok(Self { connection, keys, digests })
    }

    /// Appends `rows` to their table. Their keys follow those of the rows before.
    pub fn write(&mut self, KeyedRows { rows, keys, digest }: KeyedRows) -> Result<()> {
        let table = rows.table;
        self.digests.entry(table.name).or_default().add(digest);
        let indexes = self.keys.iter_mut().filter(|index| index.table.name == table.name);
        for (index, batch) in indexes.zip(keys) {
            index.add(batch);
        }
        let (columns, value) = (table.columns.len(), |row, column| rows.value(row, column));
        if table.key_columns > 1 {
            return self.insert(table.name, "", 0..rows.len(), 0..columns, value);
        }
        // Ids ascend. Left to choose one, SQLite takes the next and appends with no search.
        let id = |row| rows.value(row, 0).as_i64().ok().filter(|_| table.columns[0].0 == "id");
        let follows_on = |&row: &usize| id(row - 1).is_some_and(|last| id(row) == Some(last.wrapping_add(1)));
        let stated = rows.len() - (1..rows.len()).rev().take_while(follows_on).count();
        let others: Vec<&str> = table.columns[1..].iter().map(|column| column.0).collect();
        self.insert(
            &format!("{}(rowid,{})", table.name, others.join(",")),
            "",
            0..stated,
            0..columns,
            value,
        )?;
        self.insert(table.name, "NULL,", stated..rows.len(), 1..columns, value)
    }

    /// Hands out the keys of every index. No table that has one gets more rows.
    pub fn take_keys(&mut self) -> Vec<Keys> {
        std::mem::take(&mut self.keys)
    }

    /// Stores an index from its sorted keys.
    pub fn write_keys(&mut self, keys: &SortedKeys) -> Result<()> {
        let name = keys.table.index_name(keys.column);
        self.insert(&name, "", 0..keys.count(), 0..1 + keys.table.key_columns, |row, column| {
            keys.value(row, column)
        })
    }

    /// Closes the file. Every index has been written by now.
    pub fn finish(mut self) -> Result<()> {
        self.connection.execute_batch("PRAGMA writable_schema = ON")?;
        let relabel = "UPDATE sqlite_schema SET type = ?, tbl_name = ?, sql = ? WHERE name = ?";
        for table in TABLES {
            self.connection.execute(relabel, ["table", table.name, &table.definition(), table.name])?;
            for column in table.indexed {
                let (name, definition) = (table.index_name(column), table.index_definition(column));
                self.connection.execute(relabel, ["index", table.name, &definition, &name])?;
            }
        }
        self.write_manifest()?;
        self.connection.execute_batch("COMMIT")?;
        self.connection.close().map_err(|(_, error)| error.into())
    }

    fn write_manifest(&mut self) -> Result<()> {
        let mut entries = manifest::schema_entries(&self.connection)?;
        for entry in &mut entries {
            entry.rows = self.digests.get(entry.name.as_str()).map(|digest| digest.0);
        }
        manifest::seal(&mut entries, FORMAT_VERSION);
        self.write(Rows::of::<ManifestEntry>(entries).with_keys())
    }

    /// Each row's values follow `literals`.
    fn insert<'a>(
        &self,
        table: &str,
        literals: &str,
        mut rows: Range<usize>,
        columns: Range<usize>,
        value: impl Fn(usize, usize) -> ValueRef<'a>,
    ) -> Result<()> {
        for per_statement in ROWS_PER_STATEMENT {
            if rows.len() < per_statement {
                continue;
            }
            let tuples = format!("({literals}{}?),", "?,".repeat(columns.len() - 1)).repeat(per_statement);
            // With OR FAIL, SQLite keeps no journal to undo half a statement.
            let sql = format!("INSERT OR FAIL INTO {table} VALUES {}", tuples.trim_end_matches(','));
            let mut statement = self.connection.prepare_cached(&sql)?;
            while rows.len() >= per_statement {
                let mut parameter = 0;
                for row in rows.by_ref().take(per_statement) {
                    for column in columns.clone() {
                        parameter += 1;
                        statement.raw_bind_parameter(parameter, Uncopied(value(row, column)))?;
                    }
                }
                statement.raw_execute()?;
            }
        }
        Ok(())
    }
}

/// A value that outlives its binding, so that SQLite need not copy it.
struct Uncopied<'a>(ValueRef<'a>);

impl ToSql for Uncopied<'_> {
    #[inline(always)]
    #[allow(unsafe_code, reason = "rusqlite's safe calls copy each text and blob")]
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        // SAFETY: `insert` borrows its values for the whole call, and a statement loses its bindings as it
        // goes back to the cache. Every text comes from a `str`.
        match self.0 {
            ValueRef::Integer(number) => parameter.assign_int(number),
            ValueRef::Text(text) => unsafe { parameter.assign_text_slice(text, ffi::SQLITE_STATIC()) },
            ValueRef::Blob(bytes) => unsafe { parameter.assign_blob(bytes, ffi::SQLITE_STATIC()) },
            ValueRef::Real(number) => parameter.assign_real(number),
            ValueRef::Null => parameter.assign_null(),
        }
    }
}
