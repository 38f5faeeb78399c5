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

use super::header::{APPLICATION_ID, READER_CACHE_PAGES};
use super::keys::{KeyedRows, Keys, SortedKeys};
use super::{statements, vfs};
use crate::format::manifest::{self, ManifestEntry, RowsDigest};
use crate::format::rows::Rows;
use crate::format::tables::TABLES;
use crate::{FORMAT_VERSION, Result, views};

/// Rows in one `INSERT`, largest first. Running a statement costs more than storing a row.
const ROWS_PER_STATEMENT: [usize; 3] = [64, 8, 1];

/// Fills an empty file. The same calls in the same order give the same bytes.
///
/// Call [`write`](Self::write) with all the rows of some tables, then [`take_keys`](Self::take_keys), and
/// [`write_keys`](Self::write_keys) for each of those. Do the same for the other tables, and then
/// [`finish`](Self::finish).
pub struct Writer {
    connection: Connection,
    /// For every index, the entries that have not been handed out yet.
    keys: Vec<Keys>,
    /// By the name of each table that has any rows.
    written: HashMap<&'static str, Written>,
}

/// What is known of the rows that a table has so far.
struct Written {
    digest: RowsDigest,
    /// The SQL for each column that has had only one value, as many that are meant for other languages do. A column
    /// that has varied once is always bound, so that a table needs few different statements.
    constants: Vec<Option<&'static str>>,
}

/// Where a statement takes the value for one column from.
#[derive(Clone, Copy)]
enum Source {
    Literal(&'static str),
    Column(usize),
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
        Ok(Self { connection, keys, written: HashMap::default() })
    }

    /// Appends `rows` to their table. Their keys follow those of the rows before.
    pub fn write(&mut self, KeyedRows { rows, keys, digest, constants }: KeyedRows) -> Result<()> {
        if rows.len() == 0 {
            return Ok(());
        }
        let table = rows.table;
        let indexes = self.keys.iter_mut().filter(|index| index.table.name == table.name);
        for (index, batch) in indexes.zip(keys) {
            index.add(batch);
        }
        let first = || Written { digest: RowsDigest::default(), constants: constants.clone() };
        let written = self.written.entry(table.name).or_insert_with(first);
        written.digest.add(digest);
        let source = |(column, (so_far, now)): (usize, (&mut Option<_>, _))| {
            *so_far = so_far.filter(|&so_far| Some(so_far) == now);
            so_far.map_or(Source::Column(column), Source::Literal)
        };
        let mut sources: Vec<Source> =
            written.constants.iter_mut().zip(constants).enumerate().map(source).collect();
        let value = |row, column| rows.value(row, column);
        if table.key_columns > 1 {
            return self.insert(table.name, &sources, 0..rows.len(), value);
        }
        let stated = rows.len() - trailing_consecutive_ids(&rows);
        let others: Vec<&str> = table.columns[1..].iter().map(|column| column.0).collect();
        self.insert(&format!("{}(rowid,{})", table.name, others.join(",")), &sources, 0..stated, value)?;
        sources[0] = Source::Literal("NULL");
        self.insert(table.name, &sources, stated..rows.len(), value)
    }

    /// Hands out the keys of the rows that have been written since the last call, to be sorted.
    pub fn take_keys(&mut self) -> Vec<Keys> {
        self.keys.iter_mut().filter(|keys| keys.count() > 0).map(Keys::take).collect()
    }

    /// Stores an index from its sorted keys.
    pub fn write_keys(&mut self, keys: &SortedKeys) -> Result<()> {
        let name = keys.table.index_name(keys.column);
        let sources: Vec<Source> = (0..=keys.table.key_columns).map(Source::Column).collect();
        self.insert(&name, &sources, 0..keys.count(), |row, column| keys.value(row, column))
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
            let digest = self.written.get(entry.name.as_str()).map_or(0, |written| written.digest.0);
            entry.rows = TABLES.iter().any(|table| table.name == entry.name).then_some(digest);
        }
        manifest::seal(&mut entries, FORMAT_VERSION);
        self.write(Rows::of::<ManifestEntry>(entries).with_keys())
    }

    /// Inserts the `rows` that `value` gives.
    fn insert<'a>(
        &self,
        table: &str,
        sources: &[Source],
        mut rows: Range<usize>,
        value: impl Fn(usize, usize) -> ValueRef<'a>,
    ) -> Result<()> {
        let (mut tuple, mut columns) = (Vec::new(), Vec::new());
        for &source in sources {
            match source {
                Source::Literal(sql) => tuple.push(sql),
                Source::Column(column) => {
                    tuple.push("?");
                    columns.push(column);
                }
            }
        }
        for per_statement in ROWS_PER_STATEMENT {
            if rows.len() < per_statement {
                continue;
            }
            let tuples = format!("({}),", tuple.join(",")).repeat(per_statement);
            // With OR FAIL, SQLite keeps no journal to undo half a statement.
            let sql = format!("INSERT OR FAIL INTO {table} VALUES {}", tuples.trim_end_matches(','));
            let mut statement = self.connection.prepare_cached(&sql)?;
            while rows.len() >= per_statement {
                let mut parameter = 0;
                for row in rows.by_ref().take(per_statement) {
                    for &column in &columns {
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
