//! Writing an index.
//!
//! SQLite has one writer, and indexing waits for it, so it is given as little to do as possible. Rows go
//! into *imposter tables*: plain tables whose b-trees are laid out exactly like the real ones.
//!
//! - The imposter of a table has no column types and no indexes, so SQLite converts and copies no value.
//! - The imposter of an index is a table too. It is filled with entries that other threads have sorted.
//!
//! At the end, the definitions in `sqlite_schema` are replaced by the real ones. The result is an ordinary
//! database, which `PRAGMA integrity_check` accepts. SQLite's page "Imposter Tables" explains why two
//! definitions can describe one b-tree.

use std::ops::Range;
use std::path::Path;

use foldhash::HashMap;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, ffi};

use super::header::APPLICATION_ID;
use super::keys::{KeyedRows, Keys, SortedKeys};
use super::{statements, vfs};
use crate::format::manifest::{self, ManifestEntry, RowsDigest};
use crate::format::rows::Rows;
use crate::format::tables::TABLES;
use crate::{FORMAT_VERSION, Result, views};

/// Rows in one `INSERT`, largest first. Running a statement costs more than storing a row.
const ROWS_PER_STATEMENT: [usize; 3] = [64, 8, 1];
/// The page cache that the header suggests to clients. A scan through a view thrashes SQLite's own 2 MB.
const READER_CACHE_PAGES: usize = 4096;

/// Fills an empty file. The same calls in the same order give the same bytes.
///
/// Call [`write`](Self::write) with all the rows of some tables, then [`take_keys`](Self::take_keys), and
/// [`write_keys`](Self::write_keys) for each of those. Do the same for the other tables, and then
/// [`finish`](Self::finish).
pub struct Writer {
    connection: Connection,
    /// For every index, the entries that have not been handed out yet.
    keys: Vec<Keys>,
    /// The digest of the rows so far, by the name of their table.
    digests: HashMap<&'static str, RowsDigest>,
}

impl Writer {
    /// Starts an index in the empty file at `path`. The caller syncs the file and moves it into place.
    pub fn create(path: &Path) -> Result<Self> {
        let connection = vfs::open_for_writing(path)?;
        connection.set_prepared_statement_cache_capacity(256);
        // A failed run deletes the file, so nothing needs a journal. Rows are only appended, so a small cache
        // is enough.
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
        let stated = rows.len() - trailing_consecutive_ids(&rows);
        let others: Vec<&str> = table.columns[1..].iter().map(|column| column.0).collect();
        let with_rowid = format!("{}(rowid,{})", table.name, others.join(","));
        self.insert(&with_rowid, "", 0..stated, 0..columns, value)?;
        self.insert(table.name, "NULL,", stated..rows.len(), 1..columns, value)
    }

    /// Hands out the keys of the rows that have been written since the last call, to be sorted.
    pub fn take_keys(&mut self) -> Vec<Keys> {
        self.keys.iter_mut().filter(|keys| keys.count() > 0).map(Keys::take).collect()
    }

    /// Stores an index from its sorted keys.
    pub fn write_keys(&mut self, keys: &SortedKeys) -> Result<()> {
        let name = keys.table.index_name(keys.column);
        self.insert(&name, "", 0..keys.count(), 0..1 + keys.table.key_columns, |row, column| {
            keys.value(row, column)
        })
    }

    /// Gives the imposters their real definitions, and closes the file. Every index must have been written.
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
        let mut entries = statements::schema_entries(&self.connection)?;
        for entry in &mut entries {
            entry.rows = self.digests.get(entry.name.as_str()).map(|digest| digest.0);
        }
        manifest::seal(&mut entries, FORMAT_VERSION);
        self.write(Rows::of::<ManifestEntry>(entries).with_keys())
    }

    /// Inserts the `columns` of the `rows` that `value` gives. Each row begins with the SQL in `literals`.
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

/// How many of the last `rows` have the id after that of the row before. These are inserted without a rowid:
/// SQLite then takes the next one and appends, whereas for a given rowid it first searches for a duplicate.
fn trailing_consecutive_ids(rows: &Rows) -> usize {
    if rows.table.columns[0].0 != "id" {
        return 0;
    }
    let id = |row| rows.value(row, 0).as_i64().ok();
    let follows_on = |&row: &usize| id(row - 1).is_some_and(|last| id(row) == Some(last.wrapping_add(1)));
    (1..rows.len()).rev().take_while(follows_on).count()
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
