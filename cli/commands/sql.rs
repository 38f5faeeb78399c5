//! `probedex sql`.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::{IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use probedex_query::Index;
use probedex_schema::Error::NotAnIndex;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection, Rows};

use crate::args::{RowFormat, SqlArgs};
use crate::failure::Usage;
use crate::inputs::index_file;
use crate::output;
use crate::terminal::{self, printable, printable_with};

pub fn run(args: &SqlArgs) -> Result<()> {
    let index = open(&args.index)?;
    let query = match args.query.as_deref() {
        None | Some("-") => crate::text::read(Path::new("-"))?.1,
        Some(query) => query.into(),
    };
    let format = args.format.unwrap_or(if std::io::stdout().is_terminal() {
        RowFormat::Table
    } else {
        RowFormat::Csv
    });
    let (mut attached, mut is_empty) = (Attached::default(), true);
    let result = output::deliver(None, |out| {
        let connection = index.connection()?;
        let mut statements = Batch::new(connection, query.trim_start_matches('\u{feff}'));
        while let Some(mut statement) = statements.next()? {
            is_empty = false;
            if !statement.readonly() {
                bail!("`probedex sql` is read-only, and that statement writes");
            }
            let columns: Vec<String> = statement.column_names().map(Into::into).collect();
            if columns.is_empty() {
                attached.open_named_in(&statement.expanded_sql().unwrap_or_default())?;
                statement.raw_query().next()?;
                attached.open_others(connection)?;
                continue;
            }
            let rows = statement.raw_query();
            match format {
                RowFormat::Table => table(out, &columns, rows)?,
                RowFormat::Csv => csv(out, &columns, rows)?,
                RowFormat::Json => json(out, &columns, rows)?,
            }
        }
        Ok(())
    });
    result.map_err(|error| match error.downcast() {
        Ok(error) => explain(&error, &index, &attached.0),
        Err(other) => other,
    })?;
    if is_empty {
        bail!(Usage("the query holds no statement; give one as an argument or on stdin".into()));
    }
    Ok(())
}

fn open(path: &Path) -> Result<Index> {
    let index = index_file::open(path)?;
    let missing: Vec<String> = index.unreadable_objects()?.into_iter().map(|module| module.name).collect();
    if !missing.is_empty() {
        let (path, missing) = (path.display(), missing.join(", "));
        terminal::warn(format_args!("{path} has no rows for modules that could not be indexed: {missing}"));
    }
    Ok(index)
}

fn views(index: &Index) -> Result<Vec<String>> {
    let query = "SELECT name FROM sqlite_schema WHERE type = 'view' AND name NOT GLOB '_*'";
    Ok(index.connection()?.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The indexes that the query has attached. Each gets the same checks as the first one.
#[derive(Default)]
struct Attached(Vec<Index>);

impl Attached {
    /// Opens those that an `ATTACH` names in quotes, before SQLite can fail on one without naming it.
    fn open_named_in(&mut self, statement: &str) -> Result<()> {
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
    fn open_others(&mut self, connection: &Connection) -> Result<()> {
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

fn explain(error: &rusqlite::Error, index: &Index, attached: &[Index]) -> anyhow::Error {
    if index.as_damage(error).is_some() {
        // SQLite does not say which of its files is damaged.
        let culprit = attached.iter().chain([index]).find_map(|index| index.verify().err());
        return culprit
            .map_or_else(|| anyhow!("an attached file is cut short or damaged ({error})"), Into::into);
    } else if error.to_string().starts_with("no such table") {
        return anyhow!("{error}; the views are {}", views(index).unwrap_or_default().join(", "));
    }
    anyhow!("{error}")
}

fn text(value: ValueRef<'_>) -> Cow<'_, str> {
    match value {
        ValueRef::Null => "".into(),
        ValueRef::Integer(number) => number.to_string().into(),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}

fn table(out: &mut dyn Write, columns: &[String], mut rows: Rows<'_>) -> Result<()> {
    let mut table = tabwriter::TabWriter::new(out);
    writeln!(table, "{}", columns.iter().map(|name| printable(name)).collect::<Vec<_>>().join("\t"))?;
    writeln!(
        table,
        "{}",
        columns.iter().map(|name| "-".repeat(name.chars().count())).collect::<Vec<_>>().join("\t")
    )?;
    while let Some(row) = rows.next()? {
        let cells = (0..columns.len()).map(|column| Ok(printable(&text(row.get_ref(column)?)).into_owned()));
        writeln!(table, "{}", cells.collect::<Result<Vec<_>>>()?.join("\t"))?;
    }
    Ok(table.flush()?)
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn csv_cell(text: &str) -> Cow<'_, str> {
    let shown = printable_with(text, ['\n', '\t']);
    let is_formula =
        text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && text.parse::<i64>().is_err() { format!("'{shown}").into() } else { shown }
}

fn csv(out: &mut dyn Write, columns: &[String], mut rows: Rows<'_>) -> Result<()> {
    let closed_pipe = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => std::io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(columns.iter().map(|name| csv_cell(name).into_owned())).map_err(closed_pipe)?;
    while let Some(row) = rows.next()? {
        for column in 0..columns.len() {
            let value = row.get_ref(column)?;
            let text = text(value);
            let cell =
                if matches!(value, ValueRef::Text(_)) { csv_cell(&text) } else { Cow::Borrowed(&*text) };
            writer.write_field(cell.as_bytes()).map_err(closed_pipe)?;
        }
        writer.write_record(None::<&[u8]>).map_err(closed_pipe)?;
    }
    Ok(writer.flush()?)
}

/// A row as a JSON object.
struct Object<'a>(&'a [String], &'a rusqlite::Row<'a>);

impl serde::Serialize for Object<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let value = |column| match self.1.get_ref(column).unwrap_or(ValueRef::Null) {
            ValueRef::Null => serde_json::Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            other => text(other).into(),
        };
        serializer.collect_map(self.0.iter().enumerate().map(|(column, name)| (name, value(column))))
    }
}

fn json(out: &mut dyn Write, columns: &[String], rows: Rows<'_>) -> Result<()> {
    // A join can give two columns one name, and a reader of JSON would keep only one of them.
    let mut names: Vec<String> = Vec::new();
    for column in columns {
        let numbered = (1..).map(|number| format!("{column}_{number}"));
        names.extend(std::iter::once(column.clone()).chain(numbered).find(|name| !names.contains(name)));
    }
    let objects = rows.and_then(|row| {
        let mut text = Vec::new();
        output::json_part(&mut text, &Object(&names, row)).map(|()| text)
    });
    output::json_array(out, objects, |out, text| Ok(out.write_all(&text?)?))?;
    Ok(writeln!(out)?)
}
