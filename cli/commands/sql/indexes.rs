//! Opening the index that a query is for, and those that it attaches.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use probedex_query::Index;
use probedex_schema::Error::NotAnIndex;
use rusqlite::Connection;

use crate::inputs::index_file;
use crate::output::terminal;

/// Also warns of the modules that have no rows.
pub fn open(path: &Path) -> Result<Index> {
    let index = index_file::open(path)?;
    let missing: Vec<String> = index.unreadable_objects()?.into_iter().map(|module| module.name).collect();
    if !missing.is_empty() {
        let (path, missing) = (path.display(), missing.join(", "));
        terminal::warn(format_args!("{path} has no rows for modules that could not be indexed: {missing}"));
    }
    Ok(index)
}

/// The indexes that the query has attached. Each gets the same checks as the first one.
#[derive(Default)]
pub struct Attached(pub Vec<Index>);

impl Attached {
    /// Opens those that an `ATTACH` names in quotes, before SQLite can fail on one without naming it.
    pub fn open_named_in(&mut self, statement: &str) -> Result<()> {
        // The first part is outside the quotes.
        for path in statement.split(['\'', '"']).skip(1).map(Path::new) {
            if self.has_been_opened(path) {
                continue;
            } else if probedex_schema::is_index(path) {
                self.0.push(open(path)?);
            } else if let Some(error) = index_file::compressed_index(path) {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Opens those that were attached by a URI or an expression, or that `.dump` left without their header.
    pub fn open_others(&mut self, connection: &Connection) -> Result<()> {
        // The first two are the index itself and `temp`.
        let query = "SELECT d.file FROM pragma_database_list d
            WHERE d.seq > 1 AND EXISTS (SELECT 1 FROM pragma_table_info('_instances', d.name))";
        let mut statement = connection.prepare(query)?;
        let mut files = statement.query([])?;
        while let Some(row) = files.next()? {
            let path = Path::new(OsStr::from_bytes(row.get_ref(0)?.as_bytes()?));
            if !self.has_been_opened(path) {
                match open(path) {
                    // A user's own table can have that name too.
                    Err(error) if matches!(error.downcast_ref(), Some(NotAnIndex { .. })) => {}
                    result => self.0.push(result?),
                }
            }
        }
        Ok(())
    }

    fn has_been_opened(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return false };
        self.0.iter().any(|index| index.path().canonicalize().is_ok_and(|other| other == path))
    }
}
