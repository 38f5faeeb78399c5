//! How records map to tables, and fields to columns.

use rusqlite::types::ValueRef;

use super::rows::Rows;
use crate::{Address, NameHash};

/// A struct that is stored as one row of a table.
pub trait Record: Sized {
    #[doc(hidden)]
    const TABLE: &Table;
    #[doc(hidden)]
    fn encode(&self, rows: &mut Rows);
    #[doc(hidden)]
    fn decode(row: &rusqlite::Row<'_>) -> Option<Self>;
}

/// The shape of a table.
#[derive(Debug)]
pub struct Table {
    pub(crate) name: &'static str,
    /// Each column's name and SQL type.
    pub(crate) columns: &'static [(&'static str, &'static str)],
    /// How many leading columns are the primary key: one, the rowid, or two.
    pub(crate) key_columns: usize,
    /// The columns that have an index each.
    pub(crate) indexed: &'static [&'static str],
}

/// The order in which a lookup gives its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Up,
    Down,
}

impl Table {
    /// The query for the rows that `clause` selects. If the clause starts with an indexed column, as
    /// `WHERE name = ?` does, it reads that column's index, and otherwise the table itself. Rows come
    /// in the order of that column and then of their keys.
    ///
    /// Both are spelt out, so that a user's `ANALYZE` or `CREATE INDEX` changes neither.
    pub(crate) fn lookup(&self, clause: &str, direction: Direction) -> String {
        let first_column = clause.strip_prefix("WHERE ").and_then(|rest| rest.split(' ').next());
        let indexed = first_column.filter(|column| self.indexed.contains(column));
        let path = match indexed {
            Some(column) => [" INDEXED BY ", self.name, "_by_", column],
            // SQLite ignores NOT INDEXED on a table without a rowid. This is its name for the primary key.
            None if self.key_columns > 1 => [" INDEXED BY ", "sqlite_autoindex_", self.name, "_1"],
            None => [" NOT INDEXED", "", "", ""],
        };
        let mut query = String::with_capacity(200);
        query.extend(["SELECT * FROM ", self.name].into_iter().chain(path).chain([
            " ",
            clause,
            " ORDER BY ",
        ]));
        for column in indexed.into_iter().chain(self.columns[..self.key_columns].iter().map(|key| key.0)) {
            query.extend([column, if direction == Direction::Down { " DESC," } else { "," }]);
        }
        query.pop();
        query
    }

    pub(crate) fn definition(&self) -> String {
        let mut columns: Vec<String> =
            self.columns.iter().map(|(name, kind)| format!("{name} {kind}")).collect();
        if self.key_columns == 1 {
            columns[0] = format!("{} INTEGER PRIMARY KEY", self.columns[0].0);
            return format!("CREATE TABLE {}({})", self.name, columns.join(","));
        }
        let key = format!("PRIMARY KEY({},{})", self.columns[0].0, self.columns[1].0);
        format!("CREATE TABLE {}({},{key}) WITHOUT ROWID", self.name, columns.join(","))
    }

    /// A table that is stored the same way, and whose rows SQLite takes without converting or copying
    /// each value. Where the key is the rowid, its column has to be NULL.
    pub(crate) fn imposter(&self) -> String {
        let columns: Vec<&str> = self.columns.iter().map(|column| column.0).collect();
        imposter(self.name, &columns, if self.key_columns == 1 { 0 } else { self.key_columns })
    }

    pub(crate) fn index_imposter(&self, column: &str) -> String {
        let columns = &["a", "b", "c"][..=self.key_columns];
        imposter(&self.index_name(column), columns, columns.len())
    }

    pub(crate) fn index_definition(&self, column: &str) -> String {
        format!("CREATE INDEX {} ON {}({column}) WHERE {column} NOT NULL", self.index_name(column), self.name)
    }

    pub(crate) fn index_name(&self, column: &str) -> String {
        format!("{}_by_{column}", self.name)
    }

    pub(crate) fn position(&self, column: &str) -> usize {
        self.columns.iter().take_while(|(name, _)| *name != column).count()
    }
}

fn imposter(name: &str, columns: &[&str], key_columns: usize) -> String {
    let (key, columns) = (columns[..key_columns].join(","), columns.join(","));
    match key_columns {
        0 => format!("CREATE TABLE {name}({columns})"),
        _ => format!("CREATE TABLE {name}({columns},PRIMARY KEY({key})) WITHOUT ROWID"),
    }
}

/// The value in column `number`. A file of an earlier format lacks the last columns, which read as NULL.
#[inline]
pub(crate) fn cell<'r>(row: &'r rusqlite::Row<'_>, number: usize) -> ValueRef<'r> {
    row.get_ref(number).unwrap_or(ValueRef::Null)
}

/// A field's type that is stored as one column.
pub(crate) trait Column: Sized {
    const SQL_TYPE: &str;
    fn store(&self, rows: &mut Rows);
    /// `None` means that the stored value is not one that `store` writes.
    fn get(value: ValueRef<'_>) -> Option<Self>;
}

/// Integers are stored in two's complement, which is also how SQLite reads a hex literal.
macro_rules! integer_columns {
    ($($type:ty: $to:expr, $from:expr;)+) => {$(
        impl Column for $type {
            const SQL_TYPE: &str = "INT";

            #[inline]
            fn store(&self, rows: &mut Rows) {
                rows.push_integer($to(*self));
            }

            #[inline]
            fn get(value: ValueRef<'_>) -> Option<Self> {
                value.as_i64().ok().and_then($from)
            }
        }
    )+};
}

integer_columns! {
    i64: |number| number, Some;
    u64: |number| number as i64, |number| Some(number as u64);
    u32: i64::from, |number| u32::try_from(number).ok();
    bool: i64::from, |number| Some(number != 0);
    NameHash: |hash: NameHash| hash.0 as i64, |number| Some(NameHash(number as u64));
    Address: |address: Address| address.0 as i64, |number| Some(Address(number as u64));
}

macro_rules! text_columns {
    ($($type:ty),+) => {$(
        impl Column for $type {
            const SQL_TYPE: &str = "TEXT";

            fn store(&self, rows: &mut Rows) {
                rows.push_text(self);
            }

            fn get(value: ValueRef<'_>) -> Option<Self> {
                value.as_str().ok().map(Self::from)
            }
        }
    )+};
}

text_columns!(String, compact_str::CompactString);

impl Column for Vec<u8> {
    const SQL_TYPE: &str = "BLOB";

    fn store(&self, rows: &mut Rows) {
        rows.push_blob(self);
    }

    fn get(value: ValueRef<'_>) -> Option<Self> {
        value.as_blob().ok().map(<[u8]>::to_vec)
    }
}

impl<T: Column> Column for Option<T> {
    const SQL_TYPE: &str = T::SQL_TYPE;

    #[inline]
    fn store(&self, rows: &mut Rows) {
        match self {
            Some(value) => value.store(rows),
            None => rows.push_null(),
        }
    }

    #[inline]
    fn get(value: ValueRef<'_>) -> Option<Self> {
        if value == ValueRef::Null { Some(None) } else { T::get(value).map(Some) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::TABLES;

    /// For each key and indexed column, the planner is offered a better-looking index in another order.
    #[test]
    fn a_lookup_reads_only_our_own_b_tree_and_sorts_nothing() {
        for table in TABLES {
            for column in table.indexed.iter().chain([&table.columns[0].0]) {
                let connection = rusqlite::Connection::open_in_memory().unwrap();
                let mut statements = vec![table.definition()];
                statements.extend(table.indexed.iter().map(|column| table.index_definition(column)));
                let all: Vec<String> =
                    table.columns.iter().map(|column| format!("{} DESC", column.0)).collect();
                statements.push(format!(
                    "CREATE INDEX theirs ON {}({column}, {})",
                    table.name,
                    all.join(",")
                ));
                connection.execute_batch(&statements.join(";")).unwrap();
                for direction in [Direction::Up, Direction::Down] {
                    let query = table.lookup(&format!("WHERE {column} >= 1 AND {column} < 9"), direction);
                    let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {query}")).unwrap();
                    let plan: Vec<String> =
                        explain.query_map([], |row| row.get(3)).unwrap().flatten().collect();
                    let is_ours = |step: &str| step.starts_with("SEARCH") && !step.contains("theirs");
                    assert!(matches!(&plan[..], [step] if is_ours(step)), "{query}: {plan:?}");
                }
            }
        }
    }
}
