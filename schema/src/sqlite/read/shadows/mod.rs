//! Virtual tables that stand in front of some views, so that any join to them is fast.
//!
//! SQLite can lead a join into a view only if it can merge the view into the query, and the column is a
//! real one. That fails for a UNION, for the right side of a `LEFT JOIN`, and for a column that is unpacked
//! from a list, and SQLite then reads the whole view, at worst once for each row of the other side. But the
//! same views answer quickly when they are given a constant.
//!
//! A *shadow* turns the one into the other. It is a virtual table in `temp` that has the name of a view, and
//! so hides it. SQLite hands it the values of each join, and it runs `SELECT … FROM main.view WHERE column = ?`.
//! So the stored view still says what the rows are, and a shadow knows nothing of how they are packed.
//!
//! | File | Job |
//! |---|---|
//! | `lookup.rs` | One way to ask a view for rows: its SQL, and what it costs |
//! | `table.rs` | The virtual table and its cursor |
//! | `copy.rs` | The indexed copy that takes over from a slow lookup that is run again and again |

mod copy;
mod lookup;
mod table;

use rusqlite::Connection;
use rusqlite::vtab::Module;

use self::table::Shadow;

const MODULE_NAME: &str = "probedex_view";

/// A view that has a shadow.
struct View {
    name: &'static str,
    /// The columns by which it finds rows without reading them all.
    keys: &'static [&'static str],
    /// The columns in whose order it can give its rows without sorting them.
    orders: &'static [&'static str],
    /// Whether a lookup by a key unpacks whole pages of the line table, however few rows it wants.
    is_paged: bool,
}

const SCOPE_KEYS: &[&str] = &["name", "address", "function", "function_id", "scope_id"];

/// The other views are one table, or so small that it takes no time to read them whole.
const VIEWS: &[View] = &[
    View {
        name: "inline_instances",
        keys: &["id", "name", "address", "function", "function_id", "parent_id"],
        orders: &["id", "address"],
        is_paged: false,
    },
    View { name: "ranges", keys: SCOPE_KEYS, orders: &["scope_id", "address"], is_paged: false },
    View { name: "locals", keys: SCOPE_KEYS, orders: &["scope_id", "address"], is_paged: false },
    View { name: "variable_locations", keys: SCOPE_KEYS, orders: &["scope_id", "address"], is_paged: false },
    View { name: "variables", keys: SCOPE_KEYS, orders: &[], is_paged: false },
    View { name: "pubnames", keys: &["name", "address"], orders: &[], is_paged: false },
    View { name: "fields", keys: &["parent", "parent_id"], orders: &[], is_paged: false },
    View { name: "calls", keys: &["caller", "callee"], orders: &[], is_paged: false },
    View { name: "lines", keys: &["address", "page", "file"], orders: &["page"], is_paged: true },
];

/// Puts the shadows in front of the views of `connection`.
///
/// `CREATE VIRTUAL TABLE` would connect each at once, which compiles its view. So they are written straight into
/// the schema, as `.dump` does it, and SQLite connects only those that a query names.
pub(super) fn install(connection: &Connection) -> rusqlite::Result<()> {
    const MODULE: Module<Shadow> = Module::read_only_module();
    connection.create_module(MODULE_NAME, &MODULE, None)?;
    let row = |View { name, .. }: &View| {
        format!("('table', '{name}', '{name}', 0, 'CREATE VIRTUAL TABLE {name} USING {MODULE_NAME}')")
    };
    connection.execute_batch(&format!(
        "PRAGMA writable_schema = ON; INSERT INTO temp.sqlite_schema VALUES {}; PRAGMA writable_schema = RESET",
        VIEWS.iter().map(row).collect::<Vec<_>>().join(",")
    ))
}
