//! How a record maps to a table.

use rusqlite::types::ValueRef;

use super::column::Column;
use super::rows::Rows;

/// A struct that is stored as one row of a table.
pub trait Record: Sized {
    #[doc(hidden)]
    const TABLE: &Table;
    /// Whether the table has a first column, `id`, that only numbers the rows and is no part of the record.
    #[doc(hidden)]
    const IS_NUMBERED: bool = false;
    #[doc(hidden)]
    fn encode(&self, rows: &mut Rows);
    /// `cell` gives the value in each column. `None` means that `encode` writes no such row.
    #[doc(hidden)]
    fn decode<'r>(cell: impl Fn(usize) -> ValueRef<'r>) -> Option<Self>;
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

impl Table {
    pub(crate) fn position(&self, column: &str) -> usize {
        self.columns.iter().take_while(|(name, _)| *name != column).count()
    }
}

/// The SQL type of the field that a getter gives, so that `table!` need not be told the type again.
pub(crate) const fn sql_type<R, C: Column>(_getter: fn(&R) -> &C) -> &'static str {
    C::SQL_TYPE
}

/// Implements [`Record`], from one list of columns for both writing and reading.
///
/// ```text
/// table!(File in "_files", key 1, indexed [path] { id, path, name });
/// ```
///
/// - The first `key` columns are the primary key, and each `indexed` column gets a SQLite index.
/// - `numbered by id` puts a column in front that only numbers the rows; see [`Rows::numbered`].
/// - A column holds the field of the same name, or else says which, as in `flows = lists.flows`. The list is
///   then followed by `=>` and an expression that builds the record from the columns.
/// - A column that a later format adds goes last and holds an `Option`, which is `None` in earlier files.
macro_rules! table {
    ($record:ident in $name:literal, key $key:literal $(, numbered by $number:ident)?
     $(, indexed [$($indexed:ident),+])? { $($column:ident $(= $($path:ident).+)?),+ $(,)? } $(=> $build:expr)?
    ) => {
        impl $crate::format::table::Record for $record {
            const TABLE: &$crate::format::table::Table = &$crate::format::table::Table {
                name: $name,
                columns: &[
                    $((stringify!($number), "INT"),)?
                    $((
                        stringify!($column),
                        $crate::format::table::sql_type(
                            |record: &$record| &table!(@field record, $column $(= $($path).+)?),
                        ),
                    ),)+
                ],
                key_columns: $key,
                indexed: &[$($(stringify!($indexed)),+)?],
            };
            const IS_NUMBERED: bool = table!(@is_given $($number)?);

            fn encode(&self, rows: &mut $crate::format::rows::Rows) {
                $($crate::format::column::Column::store(&table!(@field self, $column $(= $($path).+)?), rows);)+
            }

            fn decode<'r>(cell: impl Fn(usize) -> rusqlite::types::ValueRef<'r>) -> Option<Self> {
                let mut positions = usize::from(Self::IS_NUMBERED)..;
                $(let $column = $crate::format::column::Column::get(cell(positions.next()?))?;)+
                Some(table!(@build { $($column),+ } $($build)?))
            }
        }
    };
    (@field $record:tt, $column:ident) => { $record.$column };
    (@field $record:tt, $column:ident = $($path:ident).+) => { $record.$($path).+ };
    (@is_given) => { false };
    (@is_given $name:ident) => { true };
    (@build { $($column:ident),+ }) => { Self { $($column),+ } };
    (@build { $($column:ident),+ } $build:expr) => { $build };
}

/// Encodes `record` and decodes it again.
#[cfg(test)]
pub(crate) fn round_trip<R: Record>(record: &R) -> Option<R> {
    let mut rows = Rows::with_capacity::<R>(1);
    if R::IS_NUMBERED {
        rows.push_integer(0);
    }
    record.encode(&mut rows);
    R::decode(|column| rows.value(0, column))
}
