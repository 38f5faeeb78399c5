//! What `docs/sql-speed.md` promises of the views' query plans.

use crate::support::{Run, Scratch};

/// Each view, with the columns by which a lookup uses an index.
pub const LOOKUPS: &[(&str, &str)] = &[
    ("functions", "id name address"),
    ("inline_instances", "id name address function function_id parent_id"),
    ("ranges", "name address function_id scope_id"),
    ("variables", "name address function function_id scope_id"),
    ("locals", "name address function function_id scope_id"),
    ("variable_locations", "name address function function_id scope_id"),
    ("pubnames", "name address"),
    ("types", "id name"),
    ("members", "name parent parent_id"),
    ("fields", "parent parent_id"),
    ("calls", "caller callee"),
    ("enumerators", "name parent parent_id"),
    ("lines", "address file"),
    ("symbols", "name address"),
    ("modules", "name"),
];

/// Joins from a few named rows, each of which an index leads through.
const JOINS: &[&str] = &[
    "functions f JOIN locals v ON v.scope_id = f.id WHERE f.name GLOB 'vfs_*'",
    "functions f JOIN locals v ON v.function_id = f.id WHERE f.name = 'a'",
    "functions f JOIN variable_locations l ON l.function_id = f.id WHERE f.name = 'a'",
    "functions f JOIN inline_instances i ON i.function_id = f.id WHERE i.name = 'a'",
    "functions f JOIN inline_instances i ON i.parent_id = f.id WHERE f.name = 'a'",
    "functions f JOIN ranges r ON r.function_id = f.id JOIN variable_locations l USING (scope_id) WHERE f.name = 'a'",
    "functions f JOIN inline_instances i ON i.function_id = f.id JOIN locals v ON v.scope_id = i.id WHERE f.name = 'a'",
    "functions f WHERE name GLOB 'tcp_*' AND EXISTS (SELECT 1 FROM locals WHERE scope_id = f.id AND name = 'a')",
    "inline_instances p JOIN inline_instances i ON i.parent_id = p.id WHERE p.name = 'a'",
    "inline_instances i JOIN locals v ON v.scope_id = i.id WHERE i.name = 'a'",
    "locals v JOIN variable_locations l USING (scope_id, position) WHERE v.function = 'a'",
    "functions f JOIN calls c ON c.callee = f.name WHERE f.name GLOB 'vfs_*'",
    "functions f JOIN calls c ON c.caller = f.name WHERE c.callee = 'a'",
    "calls c JOIN functions f ON f.address = c.callee_address WHERE c.caller = 'a'",
    "calls a JOIN calls b ON b.caller = a.callee WHERE a.caller = 'a'",
    "calls a JOIN calls b ON b.caller = a.callee WHERE b.callee = 'a'",
    "symbols s JOIN functions f USING (address) WHERE s.name = 'a'",
];

/// The columns that hold the same kind of value, and so can be joined: scopes, bodies, addresses and names.
const RELATED: [&str; 4] = [
    "functions.id inline_instances.id inline_instances.parent_id ranges.scope_id locals.scope_id variable_locations.scope_id",
    "functions.id inline_instances.function_id ranges.function_id locals.function_id variable_locations.function_id",
    "functions.address inline_instances.address symbols.address",
    "functions.name inline_instances.name locals.function symbols.name calls.caller calls.callee",
];

/// The ways to name a few rows.
const NAMES: [&str; 2] = ["= 'a'", "GLOB 'vfs_*'"];

/// Every index has the same statistics, so a small one gets a kernel's plans.
pub fn toy_index() -> Scratch {
    let scratch = crate::checkout();
    scratch.probedex(&["index", "fixtures/vmlinux", "-o", "toy.db"]).ok();
    scratch
}

/// The plan of each query in the stock shell, and then in the later SQLite that probedex has.
fn plans(scratch: &Scratch, queries: &[String]) -> Vec<(String, String)> {
    let script: String = queries.iter().map(|query| format!("EXPLAIN QUERY PLAN {query};\n")).collect();
    scratch.write("plans.sql", script);
    let stock = Run::of(scratch.command("sqlite3").args(["toy.db", ".read plans.sql"])).ok();
    let stock: Vec<String> = stock.split("QUERY PLAN\n").skip(1).map(Into::into).collect();
    assert_eq!(stock.len(), queries.len());
    let connection = rusqlite::Connection::open(scratch.path("toy.db")).expect("the index opens");
    let later = queries.iter().map(|query| {
        let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {query}")).expect(query);
        let steps = explain.query_map([], |row| row.get::<_, String>(3)).expect(query);
        steps.map(|step| step.expect(query) + "\n").collect()
    });
    queries.iter().cycle().cloned().zip(stock.into_iter().chain(later)).collect()
}

/// Fails if a plan reads a whole table, other than those of `free`.
#[track_caller]
fn check_plans(scratch: &Scratch, queries: &[String], free: &[&str]) {
    for (query, plan) in plans(scratch, queries) {
        let is_free = |step: &str| {
            step.contains("VIRTUAL TABLE")
                || free.iter().any(|table| step.ends_with(&format!("SCAN {table}")))
        };
        let is_scan = |step: &&str| step.contains("SCAN") || step.contains("AUTOMATIC");
        assert!(plan.contains("SEARCH"), "{query}\n{plan}");
        assert!(plan.lines().filter(is_scan).all(is_free), "{query}\n{plan}");
    }
}

#[test]
fn no_lookup_scans_a_table() {
    let scratch = toy_index();
    for (view, columns) in LOOKUPS {
        for column in columns.split(' ') {
            // `u` is the result of a UNION. No global is in a function, so that half ends at once.
            let free: &[_] = match (*view, column) {
                // `f` has the fields of one type.
                ("fields", _) => &["f", "CONSTANT ROW"],
                (_, "name" | "address") => &["u"],
                _ => &["u", "_globals"],
            };
            check_plans(&scratch, &[format!("SELECT * FROM {view} WHERE {column} = 5")], free);
        }
    }
}

/// A planner that takes a view to be tiny scans it for each row, which on a kernel never ends.
#[test]
fn a_left_join_reads_each_view_once() {
    let mut queries = Vec::new();
    for view in "functions inline_instances ranges locals variables variable_locations calls".split(' ') {
        for left in ["symbols", "functions", "inline_instances"] {
            let query = format!("SELECT count(*) FROM {left} l LEFT JOIN {view} x USING (address)");
            queries.extend([format!("{query} WHERE l.name GLOB 'vfs_*'"), query]);
        }
    }
    for (query, plan) in plans(&toy_index(), &queries) {
        let mut joins = plan.lines().filter(|step| step.contains("LEFT-JOIN")).peekable();
        assert!(joins.peek().is_some() && joins.all(|step| step.contains("SEARCH")), "{query}\n{plan}");
    }
}

/// From the callees, a scan would unpack a function's calls once for each run that it lies in.
#[test]
fn a_scan_of_the_calls_starts_from_the_callers() {
    let queries = ["SELECT * FROM calls", "SELECT callee, count(*) FROM calls GROUP BY 1"].map(Into::into);
    for (query, plan) in plans(&toy_index(), &queries) {
        assert!(plan.contains("SCAN c") && !plan.contains("SCAN t"), "{query}\n{plan}");
    }
}

#[test]
fn no_join_from_a_name_scans_a_table() {
    let queries = |join| ["*", "count(*)"].map(|result| format!("SELECT {result} FROM {join}"));
    check_plans(&toy_index(), &JOINS.iter().flat_map(queries).collect::<Vec<_>>(), &[]);
}

#[test]
fn no_join_of_related_columns_scans_a_table_from_either_side() {
    let mut queries = Vec::new();
    for columns in RELATED {
        let columns: Vec<_> = columns.split(' ').filter_map(|column| column.split_once('.')).collect();
        for (from, from_column) in &columns {
            let name = if *from == "calls" { "caller" } else { "name" };
            for (to, to_column) in &columns {
                let join = format!("{from} x JOIN {to} y ON x.{from_column} = y.{to_column}");
                queries
                    .extend(NAMES.map(|test| format!("SELECT count(*) FROM {join} WHERE x.{name} {test}")));
            }
        }
    }
    check_plans(&toy_index(), &queries, &[]);
}

#[test]
fn no_join_of_three_views_scans_a_table() {
    let scopes = [
        ("inline_instances", "id"),
        ("ranges", "scope_id"),
        ("locals", "scope_id"),
        ("variable_locations", "scope_id"),
    ];
    let mut queries = Vec::new();
    for (x, x_scope) in scopes {
        for (y, y_scope) in scopes {
            let join = format!(
                "functions f JOIN {x} x ON x.function_id = f.id JOIN {y} y ON y.{y_scope} = x.{x_scope}"
            );
            let filters = ["f.name = 'a'", "f.name GLOB 'vfs_*'", "x.name = 'a'", "y.name = 'a'"];
            queries.extend(filters.map(|filter| format!("SELECT count(*) FROM {join} WHERE {filter}")));
        }
    }
    check_plans(&toy_index(), &queries, &[]);
}

/// Thousands of functions have a variable called `ret`, so its name is the worse of the two keys.
#[test]
fn a_variable_of_a_given_function_is_not_searched_by_its_name() {
    let mut queries = Vec::new();
    for view in ["locals", "variable_locations"] {
        for key in ["function", "function_id", "scope_id", "address"] {
            queries.push(format!("SELECT * FROM {view} WHERE name = 'ret' AND {key} = 5"));
        }
        for join in [
            "functions x ON x.id = v.function_id",
            "functions x ON x.name = v.function",
            "inline_instances x USING (function_id)",
        ] {
            queries.push(format!("SELECT * FROM {view} v JOIN {join} WHERE x.name = 'a' AND v.name = 'ret'"));
        }
    }
    for (query, plan) in plans(&toy_index(), &queries) {
        assert!(!plan.contains("_variable_traits_by_name (name=?)"), "{query}\n{plan}");
    }
}

/// The stock shell cannot look these up, but it must not unpack them again for each row that it joins.
#[test]
fn a_join_by_an_unpacked_address_reads_its_view_once() {
    let mut queries = Vec::new();
    for view in ["lines", "calls"] {
        for named in ["functions", "symbols", "inline_instances"] {
            queries.push(format!(
                "SELECT count(*) FROM {named} n JOIN {view} USING (address) WHERE n.name GLOB 'vfs_*'"
            ));
        }
    }
    for (query, plan) in plans(&toy_index(), &queries) {
        let is_repeated =
            |step: &str| step.contains("name>") || step.contains("SCAN") && !step.contains("VIRTUAL");
        assert!(!plan.lines().skip(1).any(is_repeated), "{query}\n{plan}");
    }
}
