//! What `docs/sql.md` promises of the views' query plans.

use crate::support::Run;

/// Each view, with the columns by which a lookup uses an index.
const LOOKUPS: &[(&str, &str)] = &[
    ("functions", "id name address"),
    ("inline_instances", "id name address function function_id"),
    ("ranges", "name address function_id scope_id"),
    ("variables", "name address function function_id scope_id"),
    ("variable_locations", "name address function function_id scope_id"),
    ("pubnames", "name address"),
    ("types", "id name"),
    ("members", "name parent parent_id"),
    ("enumerators", "name parent parent_id"),
    ("lines", "address file"),
    ("symbols", "name address"),
    ("modules", "name"),
];

/// Every index has the same statistics, so a small one gets a kernel's plans.
#[test]
fn no_lookup_scans_a_table() {
    let scratch = crate::checkout();
    scratch.probedex(&["index", "fixtures/vmlinux", "-o", "toy.db"]).ok();
    for (view, columns) in LOOKUPS {
        for column in columns.split(' ') {
            let query = format!("EXPLAIN QUERY PLAN SELECT * FROM {view} WHERE {column} = 5");
            let stock = Run::of(scratch.command("sqlite3").args(["toy.db", &query])).ok();
            for plan in [stock, scratch.probedex(&["sql", "toy.db", &query]).ok()] {
                // `u` is the result of a UNION. No global is in a function, so that half ends at once.
                let is_free = |step: &str| {
                    step.contains("VIRTUAL TABLE")
                        || step.ends_with("SCAN u")
                        || step.ends_with("SCAN _globals") && !["name", "address"].contains(&column)
                };
                let is_scan = |step: &&str| step.contains("SCAN") || step.contains("AUTOMATIC");
                assert!(plan.contains("SEARCH"), "{query}\n{plan}");
                assert!(plan.lines().filter(is_scan).all(is_free), "{query}\n{plan}");
            }
        }
    }
}
