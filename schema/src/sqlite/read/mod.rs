//! Opening an index, checking it, and reading rows as records.

mod calls;
mod lookups;
mod shadows;
pub(crate) mod touched;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, Statement};

use self::touched::{CheckedFiles, Failure, Passed};
use super::header::{Header, READER_CACHE_PAGES};
use super::statements::Direction;
use super::survey::Survey;
use super::vfs;
use crate::format::table::Record;
use crate::format::variables::VariableRow;
use crate::{Error, Image, Result};

/// The pages that SQLite keeps for lookups. Those seldom come back to a page, and fresh memory for one costs more than
/// reading it again, so this is few enough that buffers are reused.
const LOOKUP_CACHE_PAGES: usize = 256;

/// An open index. Every page is checked as it is read. If another SQLite client has written to the
/// file, all that probedex put there is checked as it is opened instead.
pub struct Index {
    connection: Connection,
    /// The handle by which a touched file was checked. It stays open, because closing any handle of a file
    /// releases all the POSIX locks that the process has on it, including those of `connection`.
    touched_file: Option<File>,
    path: PathBuf,
    format_version: u32,
    has_proof: bool,
    /// Whether [`connection`](Self::connection) has put the shadows in front of the views.
    has_shadows: Cell<bool>,
    image: Image,
    /// The runs of variable rows that have been read. Neighbouring functions share most of their rows.
    variable_rows: RefCell<HashMap<u32, Vec<VariableRow>>>,
}

/// How much an index holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Modules, the unreadable ones included.
    pub modules: u64,
    /// Compile units.
    pub units: u64,
    /// Function bodies with DWARF.
    pub functions: u64,
    /// Inlined copies.
    pub inline_instances: u64,
    /// Distinct types.
    pub types: u64,
    /// Symbols.
    pub symbols: u64,
}

/// The error for a row that [`Record::decode`] refuses. rusqlite has none for that, and this one has no other
/// cause here.
const UNDECODABLE_ROW: rusqlite::Error = rusqlite::Error::InvalidQuery;

/// What a failure of SQLite says about the file at `path`.
fn damaged(path: &Path, error: &rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::{CannotOpen, DatabaseBusy, ReadOnly};
    // A lock, or a journal that only a writer can play back, says nothing about the contents.
    if matches!(error.sqlite_error_code(), Some(CannotOpen | DatabaseBusy | ReadOnly)) {
        return Error::Io { path: path.into(), cause: std::io::Error::other(error.to_string()) };
    }
    let detail = match error.sqlite_error() {
        Some(error) if error.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_DATA => {
            "a page fails its checksum".into()
        }
        _ if *error == UNDECODABLE_ROW => "a row holds a value of the wrong kind".into(),
        _ => error.to_string(),
    };
    Error::Damaged { path: path.into(), detail }
}

/// Gives `visit` the records that `statement` selects, for as long as it returns true.
fn scan<R: Record>(
    statement: &mut Statement<'_>,
    params: impl Params,
    mut visit: impl FnMut(R) -> bool,
) -> rusqlite::Result<()> {
    let mut rows = statement.query(params)?;
    while let Some(row) = rows.next()? {
        // A file of an earlier format lacks the last columns, which read as NULL.
        let record = R::decode(|column| row.get_ref(column).unwrap_or(ValueRef::Null));
        if !visit(record.ok_or(UNDECODABLE_ROW)?) {
            break;
        }
    }
    Ok(())
}

fn select<R: Record>(statement: &mut Statement<'_>, params: impl Params) -> rusqlite::Result<Vec<R>> {
    let mut records = Vec::new();
    let keep = |record| {
        records.push(record);
        true
    };
    scan(statement, params, keep).map(|()| records)
}

fn all<R: Record>(connection: &Connection) -> rusqlite::Result<Vec<R>> {
    select(&mut connection.prepare(&R::TABLE.lookup("", Direction::Up))?, [])
}

/// Has SQLite load the definitions of the tables but not those of the views, and reads the [`Image`].
///
/// SQLite parses its whole schema at the first query, and the views take longer to parse than most questions
/// do to answer. Lookups never use them, but there is no setting to skip them, so this combines two others:
///
/// - Expressions may be only 2 deep. That is enough for our tables and indexes, but every view has a deeper
///   one, and the parser gives up on the view as soon as it gets there.
/// - The schema counts as writable, which makes SQLite skip a definition that fails to parse, and not call
///   the file corrupt. Nothing can be written, since the file is open read-only.
///
/// [`Index::with_whole_schema`] loads the views after all, for a caller that runs its own SQL.
fn load_tables(connection: &Connection) -> rusqlite::Result<Image> {
    let usual = connection.set_limit(Limit::SQLITE_LIMIT_EXPR_DEPTH, 2)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    let image = only(all(connection)?);
    connection.set_limit(Limit::SQLITE_LIMIT_EXPR_DEPTH, usual)?;
    image.and_then(|image| cache_pages(connection, LOOKUP_CACHE_PAGES).map(|()| image))
}

fn cache_pages(connection: &Connection, pages: usize) -> rusqlite::Result<()> {
    connection.pragma_update(None, "cache_size", pages as i64)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = vfs::open_for_reading(path)?;
    connection.set_prepared_statement_cache_capacity(64);
    // A forged file can give a table's name to a view that never ends.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    // Without this, each lookup would begin and end a transaction. It also keeps other clients' writes out.
    connection.execute_batch("BEGIN")?;
    Ok(connection)
}

/// Checks a file that another client has written to, and returns it open.
fn check_touched(
    connection: &Connection,
    path: &Path,
    header: &Header,
    checked_files: &dyn CheckedFiles,
) -> Result<(File, Passed)> {
    let file = File::open(path).map_err(|cause| Error::Io { path: path.into(), cause })?;
    let passed = touched::check(connection, header, || Survey::of(&file, path), checked_files);
    let path = path.to_owned();
    match passed {
        Ok(passed) => Ok((file, passed)),
        Err(Failure::NotAnIndex) => Err(Error::NotAnIndex { path }),
        Err(Failure::Newer(version)) => Err(Error::Newer { path, version }),
        Err(Failure::Changed(detail)) => Err(Error::Damaged { path, detail }),
        Err(Failure::Io(cause)) => Err(Error::Io { path, cause }),
        Err(Failure::Sqlite(error)) => Err(damaged(&path, &error)),
    }
}

fn only<R>(mut records: Vec<R>) -> rusqlite::Result<R> {
    records.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)
}

impl Index {
    /// Opens the index at `path`, read-only.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_remembering(path.as_ref(), &())
    }

    /// Like [`open`](Self::open), but a file that another client has written to is checked only once.
    pub fn open_remembering(path: &Path, checked_files: &dyn CheckedFiles) -> Result<Self> {
        let header = Header::checked(path)?;
        let connection = connect(path).map_err(|error| damaged(path, &error))?;
        let (touched_file, Passed { format_version, has_proof }) = match header.format_version() {
            Some(format_version) if vfs::is_sealed(&connection) => {
                (None, Passed { format_version, has_proof: true })
            }
            _ => check_touched(&connection, path, &header, checked_files)
                .map(|(file, passed)| (Some(file), passed))?,
        };
        let image = load_tables(&connection).map_err(|error| damaged(path, &error))?;
        let (path, has_shadows, variable_rows) = (path.into(), Cell::new(false), RefCell::default());
        Ok(Self {
            connection,
            touched_file,
            path,
            format_version,
            has_proof,
            has_shadows,
            image,
            variable_rows,
        })
    }

    /// Whether a change to the rows would have been noticed. That holds for every index but one of
    /// format 1 that has lost its page checksums, as it does in a `VACUUM`.
    pub fn has_proof(&self) -> bool {
        self.has_proof
    }

    /// The same index, for a file that is being moved to `path`.
    pub fn shown_as(self, path: &Path) -> Self {
        Self { path: path.into(), ..self }
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The version of the file's layout. An earlier one lacks the facts that later ones added.
    pub fn format_version(&self) -> u32 {
        self.format_version
    }

    /// The facts that hold for the whole index.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The read-only connection, ready for queries on the views.
    ///
    /// The larger views are hidden by virtual tables that give the same rows and are faster to join. To
    /// read a stored view itself, name it as in `main.lines`.
    pub fn connection(&self) -> Result<&Connection> {
        self.checked(self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, true))?;
        // A shadow compares values as its view does only if the view's columns have types, as they do since format 2.
        if self.format_version >= 2 && !self.has_shadows.replace(true) {
            self.checked(shadows::install(&self.connection))?;
        }
        self.with_whole_schema()
    }

    /// Undoes the shortcut of [`load_tables`]. `RESET` makes SQLite parse the schema again. The transaction that
    /// [`connect`] began is open until this has been done once.
    fn with_whole_schema(&self) -> Result<&Connection> {
        if !self.connection.is_autocommit() {
            self.checked(self.connection.execute_batch("COMMIT; PRAGMA writable_schema = RESET"))?;
            self.checked(cache_pages(&self.connection, READER_CACHE_PAGES))?;
        }
        Ok(&self.connection)
    }

    /// For an error of a query on [`connection`](Self::connection), the damage that it shows, if any.
    pub fn as_damage(&self, error: &rusqlite::Error) -> Option<Error> {
        use rusqlite::ErrorCode::{DatabaseCorrupt, SystemIoFailure};
        matches!(error.sqlite_error_code()?, DatabaseCorrupt | SystemIoFailure)
            .then(|| damaged(&self.path, error))
    }

    /// Checks every page and every SQLite index of the file, other clients' objects included.
    pub fn verify(&self) -> Result<()> {
        let mut bad_page = None;
        if self.touched_file.is_none() {
            let survey = File::open(&self.path).and_then(|file| Survey::of(&file, &self.path));
            bad_page = survey.map_err(|cause| Error::Io { path: self.path.clone(), cause })?.first_bad_page();
        }
        let detail = match bad_page {
            Some(page) => format!("page {page} fails its checksum"),
            None => {
                self.checked(
                    self.with_whole_schema()?.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0)),
                )?
            }
        };
        if detail == "ok" { Ok(()) } else { Err(Error::Damaged { path: self.path.clone(), detail }) }
    }

    /// Counts what the index holds.
    pub fn counts(&self) -> Result<Counts> {
        let count = |sql: &str| {
            self.checked(self.connection.query_row(sql, [], |row| row.get::<_, i64>(0)))
                .map(|count| count as u64)
        };
        Ok(Counts {
            modules: count("SELECT count(*) FROM _objects WHERE id > 0")?,
            units: count("SELECT count(*) FROM _units")?,
            functions: count("SELECT count(address) FROM _bodies")?,
            inline_instances: count("SELECT coalesce(sum(inlines), 0) FROM _declarations NOT INDEXED")?,
            types: count("SELECT count(*) FROM _types")?,
            symbols: count("SELECT count(*) FROM _symbols")?,
        })
    }

    fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| damaged(&self.path, &error))
    }

    /// The records that `clause` selects, in the order of its first column and then of their keys.
    /// The clause is empty or a `WHERE`, and has no `ORDER BY` or `LIMIT`.
    fn select<R: Record>(&self, clause: &str, params: impl Params) -> Result<Vec<R>> {
        let statement = self.connection.prepare_cached(&R::TABLE.lookup(clause, Direction::Up));
        self.checked(statement.and_then(|mut statement| select(&mut statement, params)))
    }

    /// Gives `visit` the records of [`select`](Self::select), for as long as it returns true.
    fn scan<R: Record>(
        &self,
        clause: &str,
        direction: Direction,
        params: impl Params,
        visit: impl FnMut(R) -> bool,
    ) -> Result<()> {
        self.run(&R::TABLE.lookup(clause, direction), params, visit)
    }

    fn run<R: Record>(&self, query: &str, params: impl Params, visit: impl FnMut(R) -> bool) -> Result<()> {
        self.checked(
            self.connection
                .prepare_cached(query)
                .and_then(|mut statement| scan(&mut statement, params, visit)),
        )
    }

    /// The first record of a [`scan`](Self::scan).
    fn first<R: Record>(&self, clause: &str, direction: Direction, params: impl Params) -> Result<Option<R>> {
        let mut found = None;
        let keep = |record| {
            found = Some(record);
            false
        };
        self.scan(clause, direction, params, keep).map(|()| found)
    }

    fn by_id<R: Record>(&self, id: u32) -> Result<R> {
        let (query, mut found) = (["SELECT * FROM ", R::TABLE.name, " WHERE rowid = ?"].concat(), None);
        self.run(&query, [id], |record| found.replace(record).is_some())?;
        self.checked(found.ok_or(rusqlite::Error::QueryReturnedNoRows))
    }

    /// The `count` records from the id `first` on.
    fn select_run<R: Record>(&self, first: u32, count: u32) -> Result<Vec<R>> {
        if count == 0 {
            Ok(Vec::new())
        } else {
            self.select("WHERE id >= ? AND id < ?", [first.into(), i64::from(first) + i64::from(count)])
        }
    }
}
