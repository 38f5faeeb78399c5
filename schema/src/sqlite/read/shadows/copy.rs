//! The indexed copy that takes over from a slow lookup that is run again and again.
//!
//! SQLite builds such an index by itself when it joins a table by a column that has none, but never for a
//! virtual table. Without one, the join would read the whole view for each row of its other side.

use rusqlite::{Connection, Statement, StatementStatus};

use super::View;
use super::lookup::{Column, Lookup};

/// What a lookup may still spend on its view before it gets a copy.
///
/// A copy takes as long to make as a few readings of the view. Nobody knows how many runs are still to come,
/// so it is made once they have cost about that much.
#[derive(Clone, Copy)]
pub(super) enum Allowance {
    /// A run reads little but the rows that it gives.
    Unlimited,
    /// Each run reads the whole view.
    Runs(u64),
    /// Runs differ, so this counts the steps of SQLite's virtual machine.
    Steps(u64),
}

impl Allowance {
    const READINGS: u64 = 2;
    /// What it takes to unpack the lines of one page of a kernel's code.
    const STEPS_PER_PAGE: u64 = 15_000;

    pub(super) fn of(lookup: &Lookup, view: &View, index: &Connection) -> rusqlite::Result<Self> {
        Ok(if lookup.comparisons.is_empty() {
            Self::Unlimited
        } else if !lookup.has_key(view) {
            Self::Runs(Self::READINGS)
        } else if view.is_paged {
            let pages: u32 =
                index.query_row("SELECT count(*) FROM main._line_pages", [], |row| row.get(0))?;
            Self::Steps(Self::READINGS * Self::STEPS_PER_PAGE * u64::from(pages))
        } else {
            Self::Unlimited
        })
    }

    /// Pays for one more run of `statement`. Steps are known only afterwards, so it pays for those of the last.
    pub(super) fn pay_for(&mut self, statement: &Statement<'_>) {
        match self {
            Self::Unlimited => {}
            Self::Runs(runs) => *runs = runs.saturating_sub(1),
            Self::Steps(steps) => {
                let taken = statement.reset_status(StatementStatus::VmStep).cast_unsigned();
                *steps = steps.saturating_sub(taken.into());
            }
        }
    }

    pub(super) fn is_spent(self) -> bool {
        matches!(self, Self::Runs(0) | Self::Steps(0))
    }
}

/// A private database for copies. SQLite keeps it in memory while it is small, and deletes it when it is closed.
pub(super) fn open_database() -> rusqlite::Result<Connection> {
    let copies = Connection::open("")?;
    copies.execute_batch("PRAGMA cache_size = -32768")?;
    Ok(copies)
}

/// Copies the columns of `view` that `lookup` uses from `index` to a new `table` in `copies`.
pub(super) fn make(
    index: &Connection,
    view: &View,
    lookup: &Lookup,
    copies: &Connection,
    table: &str,
) -> rusqlite::Result<()> {
    let definitions: Vec<String> = lookup.columns.iter().map(Column::definition).collect();
    let transaction = copies.unchecked_transaction()?;
    transaction.execute_batch(&format!("CREATE TABLE {table}({})", definitions.join(",")))?;
    {
        let parameters = vec!["?"; lookup.columns.len()].join(",");
        let mut insert = transaction.prepare(&format!("INSERT INTO {table} VALUES ({parameters})"))?;
        let mut select = index.prepare(&lookup.sql_for_all_of(&format!("main.{}", view.name)))?;
        let mut rows = select.raw_query();
        while let Some(row) = rows.next()? {
            for column in 0..lookup.columns.len() {
                insert.raw_bind_parameter(column + 1, row.get_ref(column)?)?;
            }
            insert.raw_execute()?;
        }
    }
    let keys: Vec<String> = lookup.compared_columns().into_iter().map(Column::quoted).collect();
    transaction.execute_batch(&format!("CREATE INDEX {table}_index ON {table}({})", keys.join(",")))?;
    transaction.commit()
}
