//! `probedex sql`.

use serde_json::json;

use crate::subjects::{indexed, listing, read, script, with_stdin};
use crate::support::Scratch;

const QUERY: &str = "select name from functions where name glob 'vfs_*' order by 1";
const ROWS: &str = "name\nvfs_read\nvfs_write\n";
const ROWS_1_TO_100: &str = "WITH r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 100) INSERT INTO _instances SELECT n FROM r";

#[test]
fn the_query_is_an_argument_or_stdin() {
    let scratch = indexed();
    assert_eq!(scratch.probedex(&["sql", "k.db", QUERY]).ok(), ROWS);
    assert_eq!(scratch.probedex(&["sql", "k.db", &format!("-- a comment\n{QUERY}")]).ok(), ROWS);
    assert_eq!(with_stdin(&scratch, &["sql", "k.db"], QUERY).ok(), ROWS);
    let saved = format!("\u{feff}-- from Windows\r\n{QUERY};\r\n\r\n");
    assert_eq!(with_stdin(&scratch, &["sql", "k.db", "-"], saved).ok(), ROWS);
}

#[test]
fn each_format_keeps_every_kind_of_value() {
    let scratch = indexed();
    let query = "select -5 n, 1.5 r, null z, x'00ff' b, 'a,\"b\"' t, 7 n";
    let print = |format| scratch.probedex(&["sql", "k.db", "--format", format, query]);
    assert_eq!(print("csv").ok(), "n,r,z,b,t,n\n-5,1.5,,00ff,\"a,\"\"b\"\"\",7\n");
    assert_eq!(
        print("json").json(),
        json!([{"n": -5, "r": 1.5, "z": null, "b": "00ff", "t": "a,\"b\"", "n_1": 7}])
    );
    assert_eq!(print("table").ok().lines().last(), Some("-5  1.5      00ff  a,\"b\"  7"));
}

#[test]
fn no_rows_are_an_answer() {
    let scratch = indexed();
    assert_eq!(scratch.probedex(&["sql", "k.db", "select 1 a where 0"]).ok(), "a\n");
    assert_eq!(scratch.probedex(&["sql", "k.db", "select 1 a where 0", "--json"]).json(), json!([]));
}

#[test]
fn text_in_csv_cannot_become_a_formula() {
    let scratch = indexed();
    for text in ["=1+1", "+8(%sp)", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "\n=1"] {
        let csv = scratch.probedex(&["sql", "k.db", &format!("select '{text}' as [{text}]")]).ok();
        let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(csv.as_bytes()).into_records();
        let cells: Vec<String> = rows.map(|row| row.unwrap()[0].into()).collect();
        assert_eq!(cells, vec![format!("'{}", text.replace('\r', "\\r")); 2]);
    }
}

#[test]
fn nothing_can_be_written() {
    let scratch = indexed();
    let before = read(&scratch, "k.db");
    for statement in [
        "create table t(a)",
        "drop view functions",
        "pragma user_version = 7",
        "vacuum",
        "vacuum into 'copy.db'",
        "attach 'new.db' as new; create table new.t(a)",
        "attach 'file:new.db?mode=rwc' as new; create table new.t(a)",
    ] {
        scratch.probedex(&["sql", "k.db", statement]).fails(1, &[]);
    }
    assert!(read(&scratch, "k.db") == before);
    assert_eq!(listing(&scratch, ""), ["k.db", "vmlinux"]);
}

#[test]
fn an_attached_index_shows_what_changed() {
    let scratch = indexed();
    script(&scratch, "LC_ALL=C sed s/vfs_read/vfs_peek/g vmlinux > new; probedex index new -o new.db").ok();
    let query = "attach 'new.db' as new; select name from new.functions except select name from functions";
    assert_eq!(scratch.probedex(&["sql", "k.db", query]).ok(), "name\nvfs_peek\n");
}

#[test]
fn a_users_own_database_can_be_attached() {
    let scratch = indexed();
    let own = rusqlite::Connection::open(scratch.path("own.db")).unwrap();
    own.execute_batch("CREATE TABLE hot(name); INSERT INTO hot VALUES ('vfs_read'), ('gone')").unwrap();
    let query = "attach 'own.db' as own; select name from hot join functions using (name)";
    assert_eq!(scratch.probedex(&["sql", "k.db", query]).ok(), "name\nvfs_read\n");
}

#[test]
fn an_attached_database_can_have_any_page_size() {
    let scratch = indexed();
    for size in [512, 4096, 8192, 65536] {
        let own = rusqlite::Connection::open(scratch.path(&format!("{size}.db"))).unwrap();
        own.execute_batch(&format!("PRAGMA page_size = {size}; CREATE TABLE _instances(n); {ROWS_1_TO_100}"))
            .unwrap();
        let query = format!("attach '{size}.db' as own; select sum(n) from own._instances");
        assert_eq!(scratch.probedex(&["sql", "k.db", &query]).ok(), "sum(n)\n5050\n");
    }
}

#[test]
fn an_attached_database_includes_what_is_in_its_log() {
    let scratch = indexed();
    let own = rusqlite::Connection::open(scratch.path("own.db")).unwrap();
    let start = "CREATE TABLE _instances(n); INSERT INTO _instances VALUES (0); PRAGMA journal_mode = WAL";
    own.execute_batch(&format!("{start}; {ROWS_1_TO_100}; BEGIN; DELETE FROM _instances")).unwrap();
    let count = || {
        scratch.probedex(&["sql", "k.db", "attach 'own.db' as own; select count(*) n from own._instances"])
    };
    assert!(scratch.path("own.db-wal").metadata().unwrap().len() > 0);
    assert_eq!(count().ok(), "n\n101\n");
    drop(own);
    assert!(!scratch.path("own.db-wal").exists());
    assert_eq!(count().ok(), "n\n101\n");
}

#[test]
fn a_bad_query_is_explained() {
    let scratch = indexed();
    scratch.probedex(&["sql", "k.db", "select nme from functions"]).fails(1, &["no such column: nme"]);
    scratch
        .probedex(&["sql", "k.db", "select * from function"])
        .fails(1, &["no such table", "inline_instances"]);
    for empty in ["", " ; ", "--jsno"] {
        scratch.probedex(&["sql", "k.db", empty]).fails(2, &["no statement"]);
    }
}

/// The cold parts of all functions lie together, far from the hot ones.
#[test]
fn a_lookup_reads_past_no_other_functions_copies_or_lines() {
    let scratch = Scratch::new();
    let function =
        |n| format!("void f{n}(int x) {{ note(x); if (x == {n}) {{ fail(); note(1); fail(); }} }}\n");
    let start = "volatile int seen; __attribute__((cold)) void fail(void);
        static inline __attribute__((always_inline)) void note(int x) { seen = x; }\n";
    scratch.write("split.c", start.to_owned() + &(0..1000).map(function).collect::<String>());
    scratch.shell("cc -g -O2 -fPIC -shared split.c -o split.so");
    scratch.probedex(&["index", "split.so", "-o", "split.db"]).ok();
    let index = probedex_query::Index::open(scratch.path("split.db")).unwrap();
    let run = |query: &str| {
        let mut statement = index.connection().unwrap().prepare(query).unwrap();
        let number: i64 = statement.query_row([], |row| row.get(0)).unwrap();
        (number, statement.get_status(rusqlite::StatementStatus::VmStep))
    };
    let (copies, steps) = run("SELECT count(*) FROM main.inline_instances WHERE function = 'f500'");
    assert!(copies == 2 && steps < 500, "{copies} in {steps}");

    let (last, all_steps) = run("SELECT max(address) FROM main.lines");
    let (lines, steps) = run(&format!("SELECT count(*) FROM main.lines WHERE address = {last}"));
    assert!(lines > 0 && steps < all_steps / 4, "{lines} in {steps} of {all_steps}");
}
