//! What `docs/sql.md` promises of the views' query plans.

use crate::support::{Run, Scratch};

/// Each view, with the columns by which a lookup uses an index.
const LOOKUPS: &[(&str, &str)] = &[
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

/// Every index has the same statistics, so a small one gets a kernel's plans.
fn toy_index() -> Scratch {
    let scratch = crate::checkout();
    scratch.probedex(&["index", "fixtures/vmlinux", "-o", "toy.db"]).ok();
    scratch
}

/// The plans of the stock shell and of our own SQLite.
fn plans(scratch: &Scratch, query: &str) -> [String; 2] {
    let query = format!("EXPLAIN QUERY PLAN {query}");
    let stock = Run::of(scratch.command("sqlite3").args(["toy.db", &query])).ok();
    [stock, scratch.probedex(&["sql", "toy.db", &query]).ok()]
}

/// Fails if a plan reads a whole table, other than those of `free`.
#[track_caller]
fn check_plan(scratch: &Scratch, query: &str, free: &[&str]) {
    for plan in plans(scratch, query) {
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
            check_plan(&scratch, &format!("SELECT * FROM {view} WHERE {column} = 5"), free);
        }
    }
}

/// A planner that takes a view to be tiny scans it for each row, which on a kernel never ends.
#[test]
fn a_left_join_reads_each_view_once() {
    let scratch = toy_index();
    for view in ["functions", "inline_instances", "ranges", "locals", "variables", "variable_locations"] {
        let query = format!("SELECT count(*) FROM symbols LEFT JOIN {view} x USING (address)");
        for plan in plans(&scratch, &query) {
            let mut joins = plan.lines().filter(|step| step.contains("LEFT-JOIN")).peekable();
            assert!(joins.peek().is_some() && joins.all(|step| step.contains("SEARCH")), "{query}\n{plan}");
        }
    }
}

/// From the callees, a scan would unpack a function's calls once for each run that it lies in.
#[test]
fn a_scan_of_the_calls_starts_from_the_callers() {
    let scratch = toy_index();
    for query in ["SELECT * FROM calls", "SELECT callee, count(*) FROM calls GROUP BY 1"] {
        for plan in plans(&scratch, query) {
            assert!(plan.contains("SCAN c") && !plan.contains("SCAN t"), "{query}\n{plan}");
        }
    }
}

#[test]
fn no_join_from_a_name_scans_a_table() {
    let scratch = toy_index();
    for join in JOINS {
        for result in ["*", "count(*)"] {
            check_plan(&scratch, &format!("SELECT {result} FROM {join}"), &[]);
        }
    }
}
