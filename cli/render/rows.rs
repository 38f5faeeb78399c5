//! The rows of an SQL query, as a table, CSV or JSON.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use rusqlite::Rows;
use rusqlite::types::ValueRef;

use crate::args::action::RowFormat;
use crate::output;
use crate::output::terminal::{printable, printable_with};

pub fn write(out: &mut dyn Write, format: RowFormat, columns: &[String], rows: Rows<'_>) -> Result<()> {
    match format {
        RowFormat::Table => table(out, columns, rows),
        RowFormat::Csv => csv(out, columns, rows),
        RowFormat::Json => json(out, columns, rows),
    }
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
    // A closed pipe is only recognised if it is reported as a plain `io::Error`.
    let as_io_error = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => std::io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(columns.iter().map(|name| csv_cell(name).into_owned())).map_err(as_io_error)?;
    while let Some(row) = rows.next()? {
        for column in 0..columns.len() {
            let value = row.get_ref(column)?;
            let text = text(value);
            let cell =
                if matches!(value, ValueRef::Text(_)) { csv_cell(&text) } else { Cow::Borrowed(&*text) };
            writer.write_field(cell.as_bytes()).map_err(as_io_error)?;
        }
        writer.write_record(None::<&[u8]>).map_err(as_io_error)?;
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
