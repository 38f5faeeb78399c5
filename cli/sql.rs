//! `probedex sql`.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use probedex_query::Index;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Rows};

use crate::args::{RowFormat, SqlArgs};
use crate::failure::Usage;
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
    let (mut attached, mut is_empty) = (Vec::new(), true);
    let result = output::deliver(None, |out| {
        let mut statements = Batch::new(index.connection()?, query.trim_start_matches('\u{feff}'));
        while let Some(mut statement) = statements.next()? {
            is_empty = false;
            if !statement.readonly() {
                bail!("`probedex sql` is read-only, and that statement writes");
            }
            let columns: Vec<String> = statement.column_names().map(Into::into).collect();
            if columns.is_empty() {
                attached.extend(indexes_named_in(&statement.expanded_sql().unwrap_or_default())?);
            }
            let mut rows = statement.raw_query();
            match format {
                _ if columns.is_empty() => rows.next().map(drop)?,
                RowFormat::Table => table(out, &columns, rows)?,
                RowFormat::Csv => csv(out, &columns, rows)?,
                RowFormat::Json => json(out, &columns, rows)?,
            }
        }
        Ok(())
    });
    result.map_err(|error| match error.downcast() {
        Ok(error) => explain(&error, &index, &attached),
        Err(other) => other,
    })?;
    if is_empty {
        bail!(Usage("the query holds no statement; give one as an argument or on stdin".into()));
    }
    Ok(())
}

fn open(path: &Path) -> Result<Index> {
    let index = Index::open(path)?;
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

/// An index that `ATTACH` names in quotes gets the same checks as the first one, before SQLite can
/// fail on it without saying which file it was.
fn indexes_named_in(statement: &str) -> Result<Vec<Index>> {
    statement
        .split(['\'', '"'])
        .map(Path::new)
        .filter(|path| probedex_schema::is_index(path))
        .map(open)
        .collect()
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
