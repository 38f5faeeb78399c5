//! Indexes that another SQLite client has copied, tuned or edited.

use rusqlite::Connection;

use crate::reading::{check_refused, with_text_changed};
use crate::subjects::{indexed, listing, read, script};
use crate::support::{Scratch, repository};

/// These leave the pages of probedex's tables where they are.
const IN_PLACE: &[&str] = &[
    "ANALYZE",
    "CREATE VIEW mine AS SELECT name FROM functions",
    "CREATE TABLE notes(text); INSERT INTO notes VALUES (zeroblob(50000)); DROP TABLE notes",
    "PRAGMA journal_mode = WAL",
    "PRAGMA journal_mode = WAL; CREATE TABLE notes(text); PRAGMA journal_mode = DELETE",
    "CREATE INDEX mine ON _symbols(lower(name) || (size + 1)); REINDEX",
    // Each of these covers a lookup, tempts the planner, and gives the rows in another order.
    "CREATE INDEX a ON _members(owner, position DESC, name, type_id, bit_offset, bit_size, size);
     CREATE INDEX b ON _symbols(name, address DESC); CREATE INDEX c ON _declarations(name, id DESC);
     CREATE INDEX d ON _instances(address, id DESC); CREATE INDEX e ON _line_blocks(file, first_line DESC);
     CREATE INDEX f ON _declarations(object, file, line DESC); DELETE FROM sqlite_stat1;
     INSERT INTO sqlite_stat1 SELECT tbl_name, name, iif(length(name) = 1, '9999 1 1', '9999 9999')
         FROM sqlite_schema WHERE type = 'index' UNION SELECT '_members', '_members', '9999 9999 9999'",
];

/// These write every page anew.
const REWRITES: &[&str] = &[
    "VACUUM",
    "PRAGMA page_size = 1024; VACUUM",
    "PRAGMA page_size = 65536; PRAGMA auto_vacuum = FULL; VACUUM",
    "ANALYZE; VACUUM; PRAGMA journal_mode = WAL",
];

const EDITS: &[&str] = &[
    "UPDATE _members SET bit_offset = bit_offset + 64 WHERE name = 'f_inode'",
    "DELETE FROM _instances WHERE id = (SELECT max(id) FROM _instances)",
    "INSERT INTO _symbols(object, name, address) VALUES (0, 'vfs_read', 1)",
    "DELETE FROM _code",
    "ALTER TABLE _image ADD COLUMN later INT DEFAULT 1",
    "DROP TABLE _markers",
    "DROP INDEX _files_by_name",
    "DROP VIEW pubnames; CREATE VIEW pubnames AS SELECT 1",
];

/// `k.db` is the toy kernel's index, and `old.db` one of format 1.
fn both_formats() -> Scratch {
    let scratch = indexed();
    scratch.write("old.db", std::fs::read(repository("fixtures/format-1.db")).unwrap());
    scratch
}

/// Makes `copy.db` from `original`, and runs `statements` on it.
fn changed_copy(scratch: &Scratch, original: &str, statements: &str) -> Connection {
    let connection = Connection::open(scratch.write("copy.db", read(scratch, original))).unwrap();
    connection.execute_batch(statements).unwrap();
    connection
}

/// Answers to each kind of question, and the warnings about the file.
fn answers(scratch: &Scratch, index: &str) -> (String, Vec<String>) {
    let questions = "
        probedex probe -k $index -D '* $params' -D 'vfs_read file->f_inode->state'
        probedex probe -k $index -L fs/file.c --source $sources
        probedex probe -k $index -V vfs_read --externs
        probedex probe -k $index -F
        probedex sql $index 'select * from variable_locations' | sort
        probedex info --verify $index | grep -v '^bytes\\|^verified'";
    let run = script(
        scratch,
        &format!("index={index}; sources='{}'; {questions}", repository("fixtures/kernel").display()),
    );
    let warnings = run.stderr.lines().filter(|line| line.contains(index)).map(Into::into).collect();
    (run.ok(), warnings)
}

#[test]
fn a_tuned_index_gives_the_same_answers() {
    let scratch = both_formats();
    for original in ["k.db", "old.db"] {
        let (expected, _) = answers(&scratch, original);
        for statements in IN_PLACE.iter().chain(REWRITES) {
            drop(changed_copy(&scratch, original, statements));
            let (found, warnings) = answers(&scratch, "copy.db");
            assert!(found == expected, "{original} after {statements}");
            let has_lost_proof = original == "old.db" && REWRITES.contains(statements);
            assert_eq!(warnings.len(), if has_lost_proof { 6 } else { 0 }, "{statements}: {warnings:?}");
            let info = scratch.probedex(&["info", "--json", "--verify", "copy.db"]).json();
            assert_eq!(info["verified"], !has_lost_proof);
            assert_eq!(listing(&scratch, "").iter().find(|name| name.starts_with("copy.db-")), None);
        }
    }
}

#[test]
fn an_index_is_read_with_what_another_client_has_in_its_log() {
    let scratch = both_formats();
    for original in ["k.db", "old.db"] {
        let statements = "PRAGMA journal_mode = WAL; CREATE VIEW mine AS SELECT 7 n";
        let client = changed_copy(&scratch, original, statements);
        assert!(answers(&scratch, "copy.db") == answers(&scratch, original));
        assert_eq!(scratch.probedex(&["sql", "copy.db", "select n from mine"]).ok(), "n\n7\n");
        client.execute_batch(EDITS[0]).unwrap();
        scratch.probedex(&["probe", "-k", "copy.db", "-F"]).fails(1, &["the rows of _members"]);
    }
}

#[test]
fn an_edit_to_what_probedex_wrote_is_refused() {
    let scratch = both_formats();
    for (original, then) in [("k.db", ""), ("k.db", "VACUUM"), ("old.db", "ANALYZE")] {
        for edit in EDITS {
            drop(changed_copy(&scratch, original, &format!("{edit}; {then}")));
            check_refused(&scratch, &read(&scratch, "copy.db"), "is damaged or was modified");
        }
    }
    // Only format 1 has this table.
    drop(changed_copy(&scratch, "old.db", "DELETE FROM _body_parts"));
    check_refused(&scratch, &read(&scratch, "copy.db"), "the rows of _body_parts");
    let manifest_edits = [
        "DELETE FROM _manifest WHERE name = '_code'; DELETE FROM _code",
        "DELETE FROM _manifest",
        "DROP TABLE _manifest",
        "PRAGMA user_version = 1",
    ];
    for edit in manifest_edits {
        drop(changed_copy(&scratch, "k.db", edit));
        check_refused(&scratch, &read(&scratch, "copy.db"), "is damaged or was modified");
    }
}

#[test]
fn an_edited_index_is_refused_however_it_is_attached() {
    let scratch = indexed();
    drop(changed_copy(&scratch, "k.db", EDITS[0]));
    for name in ["'copy' || '.db'", "'file:copy.db?mode=ro'"] {
        let query = format!("attach {name} as other; select * from other.members");
        scratch.probedex(&["sql", "k.db", &query]).fails(1, &["copy.db is damaged or was modified"]);
    }
}

/// The file has passed once before it is damaged, so this also shows that the memory of that is no excuse.
#[test]
fn damage_to_a_tuned_index_is_caught() {
    let scratch = both_formats();
    for (original, statements) in [("k.db", "ANALYZE"), ("k.db", "VACUUM"), ("old.db", "ANALYZE")] {
        drop(changed_copy(&scratch, original, statements));
        let tuned = read(&scratch, "copy.db");
        scratch.write("bad.db", &tuned);
        scratch.shell("rm -rf cache");
        scratch.probedex(&["info", "bad.db"]).ok();
        assert_eq!(listing(&scratch, "cache/probedex"), ["checked-indexes"]);
        for text in ["vfs_write", "6.12.0-toy", "b.symbol"] {
            check_refused(&scratch, &with_text_changed(&tuned, text), "is damaged");
        }
        check_refused(&scratch, &tuned[..tuned.len() - 8192], "is cut short");
    }
}

/// Nothing vouches for the rows of a rewritten format 1, but they must agree with their indexes.
#[test]
fn damage_to_one_sqlite_index_is_caught_after_a_vacuum() {
    let scratch = both_formats();
    for original in ["k.db", "old.db"] {
        let query = "SELECT rootpage FROM sqlite_schema WHERE name = '_symbols_by_name'";
        let root: u32 =
            changed_copy(&scratch, original, "VACUUM").query_row(query, [], |row| row.get(0)).unwrap();
        let mut bytes = read(&scratch, "copy.db");
        let page = &mut bytes[(root as usize - 1) * 8192..][..8192];
        page.copy_from_slice(&with_text_changed(page, "vfs_write"));
        check_refused(&scratch, &bytes, "_symbols_by_name");
    }
}
