//! The virtual table and its cursor.

#![allow(unsafe_code, reason = "SQLite finds its own fields at the start of a virtual table and of a cursor")]

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{CStr, CString, c_int};

use foldhash::HashMap;
use rusqlite::fallible_streaming_iterator::FallibleStreamingIterator;
use rusqlite::vtab::{
    Context, CreateVTab, Filters, IndexConstraintOp, IndexInfo, VTab, VTabConnection, VTabCursor, VTabKind,
};
use rusqlite::{CachedStatement, Connection, Error, Result, Row, Rows, ffi};
use self_cell::{MutBorrow, self_cell};

use super::copy::{self, Allowance};
use super::lookup::{Column, Lookup, Operator};
use super::{VIEWS, View};
use crate::format::manifest::RowsDigest;

#[repr(C)]
pub(super) struct Shadow {
    base: ffi::sqlite3_vtab,
    /// The connection that the shadow is in.
    index: Connection,
    view: &'static View,
    columns: Vec<Column>,
    /// Every lookup that the planner has been offered. It names the one that it has chosen by its position.
    offers: RefCell<Vec<Offer>>,
    copies: OnceCell<Connection>,
}

struct Offer {
    lookup: Lookup,
    /// Bit `n` is set if the lookup gives column `n` of the view.
    used_columns: u64,
    source: Source,
}

/// Where a lookup gets its rows.
enum Source {
    NotYetRun,
    View { sql: String, allowance: Allowance },
    Copy { sql: String },
}

fn operator_of(operator: IndexConstraintOp) -> Option<Operator> {
    match operator {
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ => Some(Operator::Equal),
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_GT => Some(Operator::Above),
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_GE => Some(Operator::AtLeast),
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_LT => Some(Operator::Below),
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_LE => Some(Operator::AtMost),
        _ => None,
    }
}

impl Shadow {
    /// `None` stands for the rowid.
    fn column(&self, position: c_int) -> Option<&Column> {
        self.columns.get(usize::try_from(position).ok()?)
    }

    /// Takes the comparisons that the view can make. SQLite makes them again on the rows that it gets.
    fn take_comparisons(&self, info: &mut IndexInfo) -> Result<Vec<(Column, Operator)>> {
        let offered: Vec<_> = info
            .constraints()
            .map(|term| {
                self.column(term.column()).zip(operator_of(term.operator())).filter(|_| term.is_usable())
            })
            .collect();
        let mut comparisons = Vec::new();
        for (position, comparison) in offered.into_iter().enumerate() {
            let Some((column, operator)) = comparison else { continue };
            // SQLite runs a lookup once for each value of an `IN`, which without a key is worse than one scan.
            let is_slow_list = info.is_in_constraint(position)? && !self.view.keys.contains(&&*column.name);
            if !is_slow_list && info.collation(position)?.eq_ignore_ascii_case("BINARY") {
                comparisons.push((column.clone(), operator));
                info.constraint_usage(position).set_argv_index(comparisons.len() as c_int);
            }
        }
        Ok(comparisons)
    }

    /// Takes an `ORDER BY` that the view gives for free, so that `LIMIT`, `min` and `max` can stop early.
    fn take_order(&self, info: &mut IndexInfo) -> Option<(Column, bool)> {
        let term = info.order_bys().next().filter(|_| info.num_of_order_by() == 1)?;
        let column = self.column(term.column()).filter(|column| self.view.orders.contains(&&*column.name))?;
        let order = (column.clone(), term.is_order_by_desc());
        info.set_order_by_consumed(true);
        Some(order)
    }

    fn copies(&self) -> Result<&Connection> {
        if let Some(copies) = self.copies.get() {
            return Ok(copies);
        }
        let opened = copy::open_database()?;
        Ok(self.copies.get_or_init(|| opened))
    }

    /// The statement for one more run of the offer at `position`.
    fn statement(&self, position: usize) -> Result<CachedStatement<'_>> {
        let Offer { lookup, source, .. } = &mut self.offers.borrow_mut()[position];
        loop {
            *source = match source {
                Source::NotYetRun => Source::View {
                    sql: lookup.sql_for_view(self.view),
                    allowance: Allowance::of(lookup, self.view, &self.index)?,
                },
                Source::View { allowance, .. } if allowance.is_spent() => {
                    let table = format!("copy_{position}");
                    copy::make(&self.index, self.view, lookup, self.copies()?, &table)?;
                    Source::Copy { sql: lookup.sql(&table, &[]) }
                }
                Source::View { sql, allowance } => {
                    let statement = self.index.prepare_cached(sql)?;
                    allowance.pay_for(&statement);
                    return Ok(statement);
                }
                Source::Copy { sql } => return self.copies()?.prepare_cached(sql),
            };
        }
    }
}

// SAFETY: `base` holds only SQLite's pointers, which it uses on whichever thread has the connection.
unsafe impl Send for Shadow {}

// SAFETY: the struct is `repr(C)`, and starts with `sqlite3_vtab`.
unsafe impl VTab for Shadow {
    type Aux = ();
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        connection: &mut VTabConnection,
        _: Option<&()>,
        _module: &str,
        _schema: &str,
        name: &str,
        _arguments: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let view = VIEWS.iter().find(|view| view.name == name);
        let view = view.ok_or_else(|| Error::ModuleError(format!("{name} is no view of an index")))?;
        // SAFETY: SQLite disconnects its virtual tables before it closes, and this handle does not close it.
        let index = unsafe { Connection::from_handle(connection.handle())? };
        let mut columns = Vec::new();
        index.pragma(Some("main"), "table_info", name, |row| {
            columns.push(Column { name: row.get("name")?, sql_type: row.get("type")? });
            Ok(())
        })?;
        let definitions: Vec<String> = columns.iter().map(Column::definition).collect();
        let definition = CString::new(format!("CREATE TABLE x({})", definitions.join(",")))?;
        let (base, offers, copies) = Default::default();
        Ok((definition.into(), Self { base, index, view, columns, offers, copies }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let used_columns = info.col_used();
        let used = (0..u64::BITS).zip(&self.columns).filter(|(bit, _)| used_columns >> bit & 1 != 0);
        let lookup = Lookup {
            columns: used.map(|(_, column)| column.clone()).collect(),
            comparisons: self.take_comparisons(info)?,
            order: self.take_order(info),
        };
        let estimate = lookup.estimate(self.view);
        info.set_estimated_cost(estimate.cost);
        info.set_estimated_rows(estimate.rows);
        // This is only for `EXPLAIN QUERY PLAN` to show.
        info.set_idx_str(&lookup.conditions().join(" AND "))?;
        let mut offers = self.offers.borrow_mut();
        let position = offers.iter().position(|offer| offer.lookup == lookup).unwrap_or_else(|| {
            offers.push(Offer { lookup, used_columns, source: Source::NotYetRun });
            offers.len() - 1
        });
        info.set_idx_num(position as c_int);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        let (base, running, used_columns, rowid, repeats) = Default::default();
        Ok(Cursor { base, shadow: self, running, used_columns, rowid, repeats })
    }
}

impl CreateVTab for Shadow {
    const KIND: VTabKind = VTabKind::Default;
}

self_cell!(
    /// A statement together with its rows.
    struct Running<'a> {
        owner: MutBorrow<CachedStatement<'a>>,
        #[covariant]
        dependent: Rows,
    }
);

#[repr(C)]
pub(super) struct Cursor<'a> {
    base: ffi::sqlite3_vtab_cursor,
    shadow: &'a Shadow,
    running: Option<Running<'a>>,
    /// As in [`Offer`].
    used_columns: u64,
    /// That of the current row, once SQLite has asked for it.
    rowid: Cell<Option<i64>>,
    /// How many rows of this run have had each hash.
    repeats: RefCell<HashMap<u64, u64>>,
}

impl Cursor<'_> {
    fn row(&self) -> Option<&Row<'_>> {
        self.running.as_ref()?.borrow_dependent().get()
    }
}

// SAFETY: the struct is `repr(C)`, and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, offer: c_int, _: Option<&CStr>, values: &Filters<'_>) -> Result<()> {
        // This returns the last run's statement to the cache, where the next run finds it.
        self.running = None;
        self.repeats.take();
        self.used_columns = self.shadow.offers.borrow()[offer as usize].used_columns;
        let mut statement = self.shadow.statement(offer as usize)?;
        for (parameter, value) in (1..).zip(values.iter()) {
            statement.raw_bind_parameter::<usize, _>(parameter, value)?;
        }
        self.running = Some(Running::new(MutBorrow::new(statement), |owner| owner.borrow_mut().raw_query()));
        self.next()
    }

    fn next(&mut self) -> Result<()> {
        self.rowid.set(None);
        self.running.as_mut().map_or(Ok(()), |running| running.with_dependent_mut(|_, rows| rows.advance()))
    }

    fn eof(&self) -> bool {
        self.row().is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let row = self.row().ok_or(Error::QueryReturnedNoRows)?;
        let bit = 1u64.unbounded_shl(column as u32);
        // A result that is not set is NULL.
        if self.used_columns & bit == 0 {
            return Ok(());
        }
        context.set_result(row.get_ref((self.used_columns & (bit - 1)).count_ones() as usize)?)
    }

    /// SQLite needs this to know a row again in another run, for `OR` and for `RIGHT JOIN`. A view's rows have no
    /// ids, so this is a hash of the values, plus the number of equal rows before it. That suffices because the
    /// query cannot tell equal rows apart, so each run gives all of them or none.
    fn rowid(&self) -> Result<i64> {
        if let Some(rowid) = self.rowid.get() {
            return Ok(rowid);
        }
        let (row, mut hash) = (self.row().ok_or(Error::QueryReturnedNoRows)?, RowsDigest::default());
        hash.add_row((0..).map_while(|column: usize| row.get_ref(column).ok()));
        let mut repeats = self.repeats.borrow_mut();
        let earlier = *repeats.entry(hash.0).and_modify(|count| *count += 1).or_default();
        let rowid = hash.0.wrapping_add(earlier) as i64;
        self.rowid.set(Some(rowid));
        Ok(rowid)
    }
}
