//! One way to ask a view for rows: its SQL, and what it costs.

use super::View;
use crate::LineBlock;

/// A column of a view.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Column {
    pub(super) name: String,
    /// Its declared type, which decides how it compares with a value of another type.
    pub(super) sql_type: String,
}

impl Column {
    /// The column as `CREATE TABLE` takes it.
    pub(super) fn definition(&self) -> String {
        format!("{} {}", self.quoted(), self.sql_type)
    }

    pub(super) fn quoted(&self) -> String {
        format!("\"{}\"", rusqlite::vtab::escape_double_quote(&self.name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Equal,
    Above,
    AtLeast,
    Below,
    AtMost,
}

impl Operator {
    fn sql(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::Above => ">",
            Self::AtLeast => ">=",
            Self::Below => "<",
            Self::AtMost => "<=",
        }
    }

    fn limits_from_below(self) -> bool {
        matches!(self, Self::Equal | Self::Above | Self::AtLeast)
    }

    fn limits_from_above(self) -> bool {
        matches!(self, Self::Equal | Self::Below | Self::AtMost)
    }
}

/// How closely a lookup's comparisons hold a column. The narrowest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Span {
    One,
    Between,
    OpenEnded,
}

/// What SQLite's planner is told of a lookup. The cost is in its unit, which is about a step to a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimate {
    pub(super) cost: f64,
    pub(super) rows: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Lookup {
    /// The columns that the query uses. The others are not computed.
    pub(super) columns: Vec<Column>,
    /// Each compares a column with the next parameter.
    pub(super) comparisons: Vec<(Column, Operator)>,
    /// The column to sort by, and whether downwards.
    pub(super) order: Option<(Column, bool)>,
}

impl Lookup {
    fn span(&self, column: &Column) -> Span {
        let operators =
            || self.comparisons.iter().filter(|(of, _)| of == column).map(|&(_, operator)| operator);
        if operators().any(|operator| operator == Operator::Equal) {
            Span::One
        } else if operators().any(Operator::limits_from_below) && operators().any(Operator::limits_from_above)
        {
            Span::Between
        } else {
            Span::OpenEnded
        }
    }

    /// The compared columns, in the order that suits an index.
    pub(super) fn compared_columns(&self) -> Vec<&Column> {
        let mut columns: Vec<&Column> = self.comparisons.iter().map(|(column, _)| column).collect();
        columns.sort_by_key(|column| (self.span(column), &column.name));
        columns.dedup();
        columns
    }

    /// The narrowest span of any key of `view`.
    fn key_span(&self, view: &View) -> Option<Span> {
        let keys = self.compared_columns().into_iter().filter(|column| view.keys.contains(&&*column.name));
        keys.map(|column| self.span(column)).min()
    }

    /// Whether `view` can answer it without reading all of its rows.
    pub(super) fn has_key(&self, view: &View) -> bool {
        matches!(self.key_span(view), Some(Span::One | Span::Between))
    }

    /// Like the statistics in `views.sql`, these are a kernel's figures whatever the index holds.
    pub(super) fn estimate(&self, view: &View) -> Estimate {
        let has = |span| self.comparisons.iter().any(|(column, _)| self.span(column) == span);
        let (cost, rows) = match self.key_span(view) {
            Some(Span::One) if !view.is_paged => (100, 5),
            Some(Span::One | Span::Between) => (2000, 50),
            // This reads the whole view until it has a copy. But a join by a range that starts from this side has
            // no way to end in linear time, so the planner must prefer to end here.
            _ if has(Span::Between) => (50_000, 50),
            // A join by equal values can start here too, and then it needs no copy.
            _ if has(Span::One) => (7_000_000, 10_000),
            _ if has(Span::OpenEnded) => (8_000_000, 300_000),
            _ => (10_000_000, 1_000_000),
        };
        // Each further equal column leaves a tenth of the rows, as `line` does after `file`.
        let columns = self.compared_columns().into_iter();
        let further = columns.filter(|column| self.span(column) == Span::One).skip(1);
        Estimate { cost: cost.into(), rows: further.fold(rows, |rows, _| (rows / 10).max(2)) }
    }

    /// The query for every row and the used columns of `table`.
    pub(super) fn sql_for_all_of(&self, table: &str) -> String {
        let columns: Vec<String> = self.columns.iter().map(Column::quoted).collect();
        format!("SELECT {} FROM {table}", if columns.is_empty() { "1".into() } else { columns.join(",") })
    }

    /// The comparisons in SQL.
    pub(super) fn conditions(&self) -> Vec<String> {
        let condition = |(parameter, (column, operator)): (u32, &(Column, Operator))| {
            format!("{} {} ?{parameter}", column.quoted(), operator.sql())
        };
        (1..).zip(&self.comparisons).map(condition).collect()
    }

    /// The query on `view`.
    pub(super) fn sql_for_view(&self, view: &View) -> String {
        let pages = if view.is_paged { self.page_limits() } else { Vec::new() };
        self.sql(&format!("main.{}", view.name), &pages)
    }

    /// The query on `table`, with some conditions that its comparisons imply.
    pub(super) fn sql(&self, table: &str, implied: &[String]) -> String {
        let conditions = [&self.conditions()[..], implied].concat();
        let mut sql = self.sql_for_all_of(table);
        if !conditions.is_empty() {
            sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        if let Some((column, is_downwards)) = &self.order {
            sql += &format!(" ORDER BY {}{}", column.quoted(), if *is_downwards { " DESC" } else { "" });
        }
        sql
    }

    /// The limits on `lines.page` that follow from those on `lines.address`.
    fn page_limits(&self) -> Vec<String> {
        let mut limits = Vec::new();
        for (parameter, (column, operator)) in (1..).zip(&self.comparisons) {
            if column.name == "address" && operator.limits_from_below() {
                limits.push(format!("page >= ?{parameter} - {}", LineBlock::PAGE_SIZE - 1));
            }
            // Any text is above any address, but `page` would read text as a number.
            if column.name == "address" && operator.limits_from_above() {
                limits.push(format!("page <= iif(typeof(?{parameter}) = 'text', 9e999, ?{parameter})"));
            }
        }
        limits
    }
}

#[cfg(test)]
mod tests {
    use super::Operator::{AtLeast, AtMost, Below, Equal};
    use super::*;
    use crate::sqlite::read::shadows::VIEWS;

    fn lookup(comparisons: &[(&str, Operator)]) -> Lookup {
        let column = |name: &str| Column { name: name.into(), sql_type: "INT".into() };
        let comparisons = comparisons.iter().map(|&(name, operator)| (column(name), operator)).collect();
        Lookup { columns: Vec::new(), comparisons, order: None }
    }

    #[test]
    fn an_index_starts_with_the_equal_columns_and_has_each_column_once() {
        let lookup = lookup(&[("a", AtMost), ("b", AtLeast), ("c", Equal), ("b", Below)]);
        let names: Vec<&str> = lookup.compared_columns().iter().map(|column| &*column.name).collect();
        assert_eq!(names, ["c", "b", "a"]);
    }

    #[test]
    fn a_key_helps_only_if_it_is_held_from_both_sides() {
        let ranges = VIEWS.iter().find(|view| view.name == "ranges").unwrap();
        let cheapest_first = [
            (lookup(&[("low_pc", AtMost), ("name", Equal)]), true),
            (lookup(&[("address", AtLeast), ("address", Below)]), true),
            (lookup(&[("low_pc", AtLeast), ("low_pc", Below)]), false),
            (lookup(&[("low_pc", Equal)]), false),
            (lookup(&[("address", AtLeast), ("name", Below)]), false),
            (lookup(&[]), false),
        ];
        assert!(cheapest_first.iter().all(|(lookup, has_key)| lookup.has_key(ranges) == *has_key));
        assert!(cheapest_first.is_sorted_by(|a, b| a.0.estimate(ranges).cost < b.0.estimate(ranges).cost));
    }
}
