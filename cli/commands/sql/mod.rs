//! `probedex sql`.

mod indexes;

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use probedex_query::Index;
use rusqlite::Batch;
use rusqlite::fallible_iterator::FallibleIterator;

use self::indexes::Attached;
use crate::args::action::{RowFormat, Sql};
use crate::errors::Usage;
use crate::render::rows;
use crate::{args, output};

pub fn run(Sql { index, query, format }: Sql) -> Result<()> {
    let index = indexes::open(&index)?;
    let query = match query {
        Some(query) => query,
        None => args::read_text(Path::new("-"))?.1,
    };
    let format =
        format.unwrap_or(if std::io::stdout().is_terminal() { RowFormat::Table } else { RowFormat::Csv });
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
            // A read-only statement without columns may be an `ATTACH`.
            if columns.is_empty() {
                attached.open_named_in(&statement.expanded_sql().unwrap_or_default())?;
                statement.raw_query().next()?;
                attached.open_others(connection)?;
                continue;
            }
            rows::write(out, format, &columns, statement.raw_query())?;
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

fn views(index: &Index) -> Result<Vec<String>> {
    let query = "SELECT name FROM sqlite_schema WHERE type = 'view' AND name NOT GLOB '_*'";
    Ok(index.connection()?.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// SQLite's error, with the damaged file or the names of the views where those help.
fn explain(error: &rusqlite::Error, index: &Index, attached: &[Index]) -> anyhow::Error {
    if index.as_damage(error).is_some() {
        // SQLite does not say which of its files is damaged.
        let culprit = attached.iter().chain([index]).find_map(|index| index.verify().err());
        return culprit
            .map_or_else(|| anyhow!("an attached file is cut short or damaged ({error})"), Into::into);
    }
    // The views are stored in the file, so an old one lacks those that were added since.
    let is_old = |index: &&Index| index.format_version() < probedex_schema::FORMAT_VERSION;
    let advice = [index].into_iter().chain(attached).find(is_old).map_or(String::new(), |old| {
        format!(
            "; an earlier probedex wrote {}, so index the binary again to get every view and column",
            old.path().display()
        )
    });
    match error.to_string() {
        text if text.starts_with("no such table") => {
            anyhow!("{text}; the views are {}{advice}", views(index).unwrap_or_default().join(", "))
        }
        text if text.starts_with("no such column") => anyhow!("{text}{advice}"),
        text => anyhow!(text),
    }
}
