//! What `docs/sql-speed.md` promises of joins in `probedex sql`: the rows of the stored views, for much less work.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use probedex_query::Index;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use crate::support::{Run, Scratch};
use crate::views::{LOOKUPS, toy_index};

/// Joins from the rows of a few functions, and the view that the stock shell reads whole for each.
const FROM_A_FEW: &[(&str, &str)] = &[
    ("lines", "JOIN lines x ON x.address BETWEEN f.address AND f.address + f.size"),
    (
        "lines",
        "JOIN ranges r ON r.function_id = f.id JOIN lines x ON x.address >= r.low_pc AND x.address < r.high_pc",
    ),
    ("lines", "JOIN lines x USING (address)"),
    ("lines", "LEFT JOIN lines x ON x.address = f.address"),
    ("variables", "JOIN variables x ON x.function_id = f.id"),
    ("variables", "JOIN variables x ON x.function = f.name"),
    ("pubnames", "JOIN pubnames x USING (name)"),
    ("inline_instances", "LEFT JOIN inline_instances x ON x.function_id = f.id"),
    ("ranges", "LEFT JOIN ranges x ON x.scope_id = f.id"),
    ("locals", "LEFT JOIN locals x ON x.scope_id = f.id"),
    ("calls", "LEFT JOIN calls x ON x.caller = f.name"),
    (
        "variable_locations",
        "JOIN locals v ON v.scope_id = f.id LEFT JOIN variable_locations x USING (scope_id, position)",
    ),
];

/// Joins of every function, by columns that have no index, and the view that must not be read for each row.
const FROM_ALL: &[(&str, &str)] = &[
    ("lines", "JOIN lines x ON x.address BETWEEN f.address AND f.address + f.size"),
    ("lines", "LEFT JOIN lines x USING (file, line)"),
    ("calls", "JOIN calls x ON x.address BETWEEN f.address AND f.address + f.size"),
    ("calls", "LEFT JOIN calls x ON x.callee_address = f.address"),
    ("variable_locations", "LEFT JOIN variable_locations x ON x.low_pc = f.address"),
];

/// The rows of `query` as the stock shell prints them.
fn rows(connection: &Connection, query: &str) -> Vec<String> {
    let mut statement = connection.prepare(query).expect(query);
    let columns = statement.column_count();
    let text = |value: ValueRef<'_>| match value {
        ValueRef::Integer(number) => format!("{number}"),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Null => String::new(),
        other => panic!("no view holds {other:?}"),
    };
    let (mut found, mut rows) = (Vec::new(), statement.raw_query());
    while let Some(row) = rows.next().expect(query) {
        found.push((0..columns).map(|column| text(row.get_ref_unwrap(column))).collect::<Vec<_>>().join("|"));
    }
    found
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

/// The rows of `query`, and the steps that SQLite took for it and for the statements that it caused.
#[allow(
    unsafe_code,
    reason = "rusqlite offers a progress handler only with a feature that probedex does not need"
)]
fn rows_and_steps(connection: &Connection, query: &str) -> (Vec<String>, u64) {
    extern "C" fn count(steps: *mut c_void) -> c_int {
        // SAFETY: it is the counter below.
        unsafe { &*steps.cast::<AtomicU64>() }.fetch_add(1, Ordering::Relaxed);
        0
    }
    // The counter is leaked, because the handler stays until the next one is set.
    let steps: &AtomicU64 = Box::leak(Box::default());
    let pointer = std::ptr::from_ref(steps).cast_mut().cast();
    // SAFETY: the connection is open.
    unsafe { rusqlite::ffi::sqlite3_progress_handler(connection.handle(), 1, Some(count), pointer) };
    (sorted(rows(connection, query)), steps.load(Ordering::Relaxed))
}

/// A library whose 300 functions fill some dozen pages, with an inlined copy, variables and calls in each.
fn library() -> (Scratch, Index) {
    let scratch = Scratch::new();
    let filler = "seen += y;\n".repeat(24);
    let function = |n| {
        format!(
            "int f{n}(int x, int y) {{\n note(x);\n work();\n {filler} if (x == {n}) fail();\n return y; }}\n"
        )
    };
    let start = "volatile int seen; __attribute__((cold)) void fail(void); void work(void);
        static inline __attribute__((always_inline)) void note(int x) { seen = x; }\n";
    scratch.write("many.c", start.to_owned() + &(0..300).map(function).collect::<String>());
    scratch.shell("cc -g -O2 -fPIC -shared many.c -o many.so");
    scratch.probedex(&["index", "many.so", "-o", "many.db"]).ok();
    let index = Index::open(scratch.path("many.db")).expect("the index opens");
    (scratch, index)
}

/// Checks the rows of each join against the stock shell's, and its steps against those of one scan of its view.
fn check_joins(joins: &[(&str, &str)], filter: &str, most_scans: f64) {
    let (scratch, index) = library();
    let connection = index.connection().expect("the index is whole");
    for (view, join) in joins {
        let query = format!(
            "SELECT f.name, x.address, count(*) FROM functions f {join} WHERE {filter} GROUP BY f.name, x.address"
        );
        let stock = Run::of(scratch.command("sqlite3").args(["many.db", &query])).ok();
        // The first use of a view compiles it, which also takes steps.
        connection.prepare(&query).expect(&query);
        let (found, steps) = rows_and_steps(connection, &query);
        assert!(!found.is_empty(), "{query}");
        assert!(found == sorted(stock.lines().map(Into::into).collect()), "{query}");
        let (_, scan) = rows_and_steps(connection, &format!("SELECT sum(address) FROM main.{view}"));
        assert!((steps as f64) < most_scans * scan as f64, "{query} takes {steps} steps, and a scan {scan}");
    }
}

#[test]
fn a_join_from_a_few_rows_reads_little_of_a_view() {
    check_joins(FROM_A_FEW, "f.name GLOB 'f150*'", 0.25);
}

#[test]
fn a_join_of_all_rows_reads_a_view_only_a_few_times() {
    check_joins(FROM_ALL, "true", 15.0);
}

/// Queries on `{view}` by its `column`, with the SQL literals `low` and `high` among its values. `other` is
/// another column. The joins run each lookup often enough for it to get a copy.
fn queries(column: &str, other: &str, low: &str, high: &str) -> Vec<String> {
    let values = format!(
        "(SELECT {column} AS v, CAST({column} AS TEXT) AS text FROM {{stored}} GROUP BY 1 LIMIT 6) k"
    );
    let filters = [
        format!("{column} = {low}"),
        format!("{column} = CAST({high} AS TEXT)"),
        format!("{column} = upper({low}) COLLATE NOCASE"),
        format!("{column} > {low} AND {column} <= {high}"),
        format!("{column} >= {low} - 0.5 AND {column} < {high} + 0.5"),
        format!("{column} <= '1'"),
        format!("{column} < NULL"),
        format!("{column} IN ({low}, {high})"),
        format!("{column} GLOB 'vfs_*'"),
        format!("{column} = {low} OR {column} = {high} OR {other} = (SELECT min({other}) FROM {{stored}})"),
    ];
    let joins = [
        format!("{values} LEFT JOIN {{view}} x ON x.{column} = k.v"),
        format!("{values} CROSS JOIN {{view}} x ON x.{column} = k.text"),
        format!("{values} CROSS JOIN {{view}} x ON x.{column} BETWEEN k.v AND k.v + 20"),
        format!("{values} RIGHT JOIN {{view}} x ON x.{column} = k.v"),
    ];
    let filtered = filters.iter().map(|filter| format!("SELECT {column} FROM {{view}} WHERE {filter}"));
    filtered.chain(joins.iter().map(|join| format!("SELECT k.v, x.{other} FROM {join}"))).collect()
}

#[test]
fn every_column_finds_the_rows_of_the_stored_view() {
    let scratch = toy_index();
    let index = Index::open(scratch.path("toy.db")).unwrap();
    let connection = index.connection().unwrap();
    let shadowed = rows(connection, "SELECT name FROM temp.sqlite_schema");
    assert!(shadowed.contains(&"lines".into()));
    for (view, keys) in LOOKUPS.iter().filter(|(view, _)| shadowed.iter().any(|name| name == view)) {
        let stored = format!("main.{view}");
        let both = |query: &str| {
            [*view, &stored]
                .map(|name| rows(connection, &query.replace("{view}", name).replace("{stored}", &stored)))
        };
        let [found, expected] = both("SELECT * FROM {view}").map(sorted);
        assert!(!found.is_empty() && found == expected, "{view}");
        for column in rows(connection, &format!("SELECT name FROM pragma_table_info('{view}', 'main')")) {
            let value =
                |pick| rows(connection, &format!("SELECT quote({pick}({column})) FROM {stored}")).remove(0);
            for query in queries(&column, keys.split(' ').next().unwrap(), &value("min"), &value("max")) {
                let [found, expected] = both(&query).map(sorted);
                assert_eq!(found, expected, "{query} on {view}");
            }
            for order in ["ASC", "DESC"] {
                let [found, expected] =
                    both(&format!("SELECT {column} FROM {{view}} ORDER BY 1 {order} LIMIT 5"));
                assert_eq!(found, expected, "{view} by {column} {order}");
            }
        }
    }
}
