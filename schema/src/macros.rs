//! Macros that state each stored shape once, for writing and reading alike.

/// Declares an enum whose variants have stored codes and public labels.
macro_rules! coded_enum {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $code:literal => $label:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_meta])* $variant = $code,)+
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that views and JSON show.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)+
                }
            }

            pub(crate) fn from_code(code: u64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl $crate::format::table::Column for $name {
            const SQL_TYPE: &str = "INT";

            fn store(&self, rows: &mut $crate::Rows) {
                rows.push_integer(*self as i64);
            }

            fn get(value: rusqlite::types::ValueRef<'_>) -> Option<Self> {
                Self::from_code(value.as_i64().ok()? as u64)
            }
        }
    };
}

/// Declares the id of a table's rows.
macro_rules! row_ids {
    ($($(#[$meta:meta])* $name:ident;)+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $crate::format::table::Column for $name {
            const SQL_TYPE: &str = "INT";

            fn store(&self, rows: &mut $crate::Rows) {
                self.0.store(rows);
            }

            fn get(value: rusqlite::types::ValueRef<'_>) -> Option<Self> {
                u32::get(value).map(Self)
            }
        }

        /// An ascending list, stored as its gaps.
        impl $crate::format::table::Column for Vec<$name> {
            const SQL_TYPE: &str = "BLOB";

            fn store(&self, rows: &mut $crate::Rows) {
                let gap = |last: &mut u32, id: &$name| Some(u64::from(id.0 - std::mem::replace(last, id.0)));
                $crate::format::packed::Packed::from_numbers(self.iter().scan(0, gap)).store(rows);
            }

            fn get(value: rusqlite::types::ValueRef<'_>) -> Option<Self> {
                let id = |last: &mut u32, gap: u64| {
                    *last = last.wrapping_add(gap as u32);
                    Some($name(*last))
                };
                Some($crate::format::packed::Packed::get(value)?.numbers().scan(0, id).collect())
            }
        }
    )+};
}

/// Declares a struct and the table that stores it, one column for each field.
///
/// The first `key` fields are the primary key. Each `indexed` field gets an index. A field that a
/// later format adds goes last and is an `Option`, which is `None` in the files of earlier formats.
macro_rules! record {
    ($(#[$meta:meta])* pub struct $name:ident in $table:literal,
     key $key:literal $(, indexed [$($indexed:ident),+])? {
        $($(#[$field_meta:meta])* $vis:vis $field:ident: $type:ty,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($(#[$field_meta])* $vis $field: $type,)+
        }

        impl $crate::format::table::Record for $name {
            const TABLE: &$crate::format::table::Table = &$crate::format::table::Table {
                name: $table,
                columns: &[$((stringify!($field), <$type as $crate::format::table::Column>::SQL_TYPE)),+],
                key_columns: $key,
                indexed: &[$($(stringify!($indexed)),+)?],
            };

            fn encode(&self, rows: &mut $crate::format::rows::Rows) {
                $($crate::format::table::Column::store(&self.$field, rows);)+
            }

            fn decode(row: &rusqlite::Row<'_>) -> Option<Self> {
                let mut columns = 0..;
                Some(Self {
                    $($field: $crate::format::table::Column::get($crate::format::table::cell(row, columns.next()?))?,)+
                })
            }
        }
    };
}
