//! Checking an index that another SQLite client has written to.
//!
//! Copying with `.backup`, `ANALYZE` and adding objects leave the pages of our tables alone, so their
//! checksums still vouch for them. `VACUUM` and `.dump` write every page anew, and then the rows are
//! compared with the manifest. Either way all of our part is checked before the first answer, because
//! a page that fails its checksum in such a file need not be damaged.

use rusqlite::Connection;

use super::all;
use crate::FORMAT_VERSION;
use crate::format::manifest::{self, ManifestEntry, RowsDigest};
use crate::format::tables::TABLES;
use crate::sqlite::header::Header;
use crate::sqlite::statements::{Direction, schema_entries};
use crate::sqlite::survey::{Fingerprint, Survey};

/// Remembers the files that have passed the check, which can take a second on a kernel's index.
/// `()` remembers none.
pub trait CheckedFiles {
    /// Whether a file with these very bytes has passed.
    fn contains(&self, file: Fingerprint) -> bool;
    /// A file has passed.
    fn insert(&self, file: Fingerprint);
}

impl CheckedFiles for () {
    fn contains(&self, _: Fingerprint) -> bool {
        false
    }

    fn insert(&self, _: Fingerprint) {}
}

/// What the check has learnt about a good file.
pub(super) struct Passed {
    pub(super) format_version: u32,
    /// False for format 1 once its checksums are gone: nothing is left to compare its rows with.
    pub(super) has_proof: bool,
}

pub(super) enum Failure {
    NotAnIndex,
    Newer(u32),
    Changed(String),
    Io(std::io::Error),
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

type Checked<T> = Result<T, Failure>;

/// Checks probedex's tables, indexes and views, in the transaction that `connection` has open.
pub(super) fn check(
    connection: &Connection,
    header: &Header,
    survey: impl FnOnce() -> std::io::Result<Survey>,
    checked_files: &dyn CheckedFiles,
) -> Checked<Passed> {
    let schema = match schema_entries(connection) {
        Err(_) if header.format_version().is_none() => return Err(Failure::NotAnIndex),
        result => result?,
    };
    let (format_version, written) = read_manifest(connection, header, &schema)?;
    // By now SQLite holds its lock, so the survey sees the same file.
    let survey = &survey().map_err(Failure::Io)?;
    // If the header shows no write by another client, then the first page fails its checksum through damage.
    if header.is_as_written(written.len()) && !survey.is_wholly_rewritten() {
        return Err(Failure::Changed("page 1 fails its checksum".into()));
    }
    let passed = Passed { format_version, has_proof: format_version > 1 || !survey.is_wholly_rewritten() };
    if checked_files.contains(survey.fingerprint) {
        return Ok(passed);
    }
    let moved = moved_entries(connection, &written, &schema, survey)?;
    check_moved(connection, &moved, passed.has_proof)?;
    checked_files.insert(survey.fingerprint);
    Ok(passed)
}

/// Checks that everything that was `written` still has its definition in `schema`. Returns the tables and
/// indexes whose pages no longer vouch for them.
fn moved_entries<'a>(
    connection: &Connection,
    written: &'a [ManifestEntry],
    schema: &[ManifestEntry],
    survey: &Survey,
) -> Checked<Vec<&'a ManifestEntry>> {
    let mut moved = Vec::new();
    for entry in written {
        let Some(now) =
            schema.iter().find(|now| now.name == entry.name && now.definition == entry.definition)
        else {
            return Err(Failure::Changed(format!("{} was dropped or redefined", entry.name)));
        };
        let is_view = entry.root_page == 0;
        if !is_view && (now.root_page != entry.root_page || !has_intact_pages(connection, entry, survey)?) {
            moved.push(entry);
        }
    }
    Ok(moved)
}

/// Checks the rows and the structure of what has `moved`. Rows can be checked only if the file `has_digests`.
///
/// An earlier format can have tables and indexes that `TABLES` lacks, so the file says what is whose.
fn check_moved(connection: &Connection, moved: &[&ManifestEntry], has_digests: bool) -> Checked<()> {
    let mut checked_tables = Vec::new();
    for entry in moved {
        let query = "SELECT tbl_name FROM sqlite_schema WHERE name = ? AND type != 'trigger'";
        let table: String = connection.query_row(query, [&entry.name], |row| row.get(0))?;
        if has_digests && entry.name == table && !entry.is_manifest() && !has_its_rows(connection, entry)? {
            return Err(Failure::Changed(format!("the rows of {table} are not as they were written")));
        }
        if !checked_tables.contains(&table) {
            check_structure(connection, &table)?;
            checked_tables.push(table);
        }
    }
    Ok(())
}

/// Whether the rows of a table have the digest in its `entry`.
fn has_its_rows(connection: &Connection, entry: &ManifestEntry) -> Checked<bool> {
    let table = TABLES.iter().find(|table| table.name == entry.name);
    let Some((table, written)) = table.zip(entry.rows) else { return Ok(false) };
    Ok(digest_rows(connection, &table.lookup("", Direction::Up))?.0 == written)
}

/// The format version, and what a file of that version was written with.
fn read_manifest(
    connection: &Connection,
    header: &Header,
    schema: &[ManifestEntry],
) -> Checked<(u32, Vec<ManifestEntry>)> {
    if schema.iter().any(ManifestEntry::is_manifest) && schema.iter().any(|entry| entry.name == "_image") {
        let entries: Vec<ManifestEntry> = all(connection)?;
        return match manifest::sealed_version(&entries) {
            Some(version) if version > FORMAT_VERSION => Err(Failure::Newer(version)),
            Some(version @ 2..) if header.format_version().is_none_or(|stated| stated == version) => {
                Ok((version, entries))
            }
            _ => Err(Failure::Changed("its manifest or its format version is not as written".into())),
        };
    }
    let entries = manifest::format_1();
    let is_of_format_1 = |now: &ManifestEntry| entries.iter().any(|entry| entry.definition == now.definition);
    match header.format_version() {
        Some(1) => Ok((1, entries)),
        Some(_) => Err(Failure::Changed("some of its tables were dropped".into())),
        None if schema.iter().any(is_of_format_1) => Ok((1, entries)),
        None => Err(Failure::NotAnIndex),
    }
}

/// Whether every page of the entry's b-tree passes its checksum.
fn has_intact_pages(connection: &Connection, entry: &ManifestEntry, survey: &Survey) -> Checked<bool> {
    let mut statement = connection.prepare_cached("SELECT pageno FROM dbstat WHERE name = ?")?;
    let mut pages = statement.query([&entry.name])?;
    while let Some(page) = pages.next()? {
        if !survey.is_intact(page.get(0)?) {
            return Ok(false);
        }
    }
    Ok(survey.is_intact(entry.root_page))
}

fn digest_rows(connection: &Connection, query: &str) -> Checked<RowsDigest> {
    let (mut statement, mut digest) = (connection.prepare(query)?, RowsDigest::default());
    let columns = statement.column_count();
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        digest.add_row((0..columns).map(|column| row.get_ref_unwrap(column)));
    }
    Ok(digest)
}

/// Has SQLite check that the keys of `table` lead to its rows, and that its indexes agree with them.
fn check_structure(connection: &Connection, table: &str) -> Checked<()> {
    let finding: String =
        connection.query_row("SELECT * FROM pragma_integrity_check(?)", [table], |row| row.get(0))?;
    if finding == "ok" { Ok(()) } else { Err(Failure::Changed(finding.replace('\n', " "))) }
}
