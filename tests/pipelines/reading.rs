//! `probedex info`, and the indexes that are refused.

use crate::elf::section;
use crate::subjects::{build_module, indexed, read, script};
use crate::support::Scratch;

/// `bytes` with one bit flipped in every occurrence of `text`.
pub fn with_text_changed(bytes: &[u8], text: &str) -> Vec<u8> {
    let mut changed = bytes.to_vec();
    (0..bytes.len()).filter(|&at| bytes[at..].starts_with(text.as_bytes())).for_each(|at| changed[at] ^= 1);
    changed
}

#[track_caller]
pub fn check_refused(scratch: &Scratch, index: &[u8], words: &str) {
    scratch.write("bad.db", index);
    for command in [
        "probe -k bad.db -D vfs_write",
        "probe -k bad.db -V vfs_write",
        "probe -k bad.db -L vfs_write",
        "probe -k bad.db -F",
        "info --verify bad.db",
        "sql bad.db 'select max(name) from functions' > /dev/null",
        "sql k.db \"attach 'bad.db' as other; select max(name) from other.functions\" > /dev/null",
    ] {
        script(scratch, &format!("probedex {command}")).fails(1, &["bad.db", words]);
    }
}

#[test]
fn info_shows_what_the_index_is_of() {
    let scratch = indexed();
    let binary = read(&scratch, "vmlinux");
    let note = binary.windows(8).position(|bytes| bytes == b"\x03\0\0\0GNU\0").unwrap();
    let build_id = hex::encode(&binary[note + 8..note + 28]);
    let facts = scratch.probedex(&["info", "--json", "--verify", "k.db"]).json();
    let text = scratch.probedex(&["info", "k.db"]).ok();
    for (name, value) in
        [("build_id", &*build_id), ("architecture", "x86-64"), ("kernel_release", "6.12.0-toy")]
    {
        assert_eq!(facts[name], value);
        assert!(text.lines().any(|line| line.starts_with(&name.replace('_', " ")) && line.ends_with(value)));
    }
    assert_eq!(
        (&facts["format_version"], &facts["units"], &facts["verified"]),
        (&2.into(), &3.into(), &true.into())
    );
    for view in ["functions", "inline_instances", "types", "symbols"] {
        let rows =
            scratch.probedex(&["sql", "k.db", "--json", &format!("select count(*) n from {view}")]).json();
        assert_eq!(facts[view], rows[0]["n"], "{view}");
    }
}

#[test]
fn an_index_from_a_newer_release_is_refused() {
    let scratch = indexed();
    let mut index = read(&scratch, "k.db");
    index[60..64].copy_from_slice(&99u32.to_be_bytes());
    check_refused(&scratch, &index, "version 99, from a newer probedex");
}

#[test]
fn an_index_that_is_cut_short_is_refused() {
    let scratch = indexed();
    let index = read(&scratch, "k.db");
    for size in [50, 100, 8192, index.len() - 1] {
        scratch.write("bad.db", &index[..size]);
        scratch.probedex(&["probe", "-k", "bad.db", "-F"]).fails(1, &["bad.db is cut short"]);
    }
    check_refused(&scratch, &index[..index.len() / 2], "bad.db");
}

#[test]
fn a_damaged_index_is_refused() {
    let scratch = indexed();
    check_refused(&scratch, &with_text_changed(&read(&scratch, "k.db"), "vfs_write"), "is damaged");
}

#[test]
fn no_pragma_lets_a_query_read_a_damaged_page() {
    let scratch = indexed();
    scratch.write("bad.db", with_text_changed(&read(&scratch, "k.db"), "f_inode"));
    let query = "PRAGMA mmap_size = 100000000; SELECT name, offset FROM members";
    assert!(scratch.probedex(&["sql", "k.db", query]).ok().contains("f_inode"));
    script(&scratch, &format!("probedex sql bad.db '{query}' > /dev/null")).fails(1, &["is damaged"]);
}

#[test]
fn indexing_reports_the_counts_that_info_gives() {
    let scratch = indexed();
    let report = script(&scratch, "probedex index vmlinux -o k.db 2>&1").ok();
    let facts = scratch.probedex(&["info", "--json", "k.db"]).json();
    for count in ["functions", "inline_instances", "types", "symbols"] {
        assert!(report.contains(&format!(" {} {}", facts[count], count.replace('_', " "))), "{report}");
    }
}

#[test]
fn verifying_finds_a_flipped_bit_anywhere() {
    let scratch = indexed();
    let index = read(&scratch, "k.db");
    for at in (200..index.len()).step_by(index.len() / 20).chain([index.len() - 1]) {
        let mut damaged = index.clone();
        damaged[at] ^= 4;
        scratch.write("bad.db", damaged);
        scratch.probedex(&["info", "--verify", "bad.db"]).fails(1, &["bad.db is damaged"]);
    }
}

#[test]
fn another_database_or_a_binary_is_not_an_index() {
    let scratch = indexed();
    rusqlite::Connection::open(scratch.path("other.db")).unwrap().execute_batch("CREATE TABLE t(a)").unwrap();
    for command in ["probe -F -k other.db", "info other.db", "info vmlinux", "sql vmlinux 'select 1'"] {
        script(&scratch, &format!("probedex {command}"))
            .fails(1, &["is not a probedex index", "probedex index"]);
    }
}

/// `binary` with a DWARF version that nobody reads in its second unit.
fn with_unreadable_unit(mut binary: Vec<u8>) -> Vec<u8> {
    let first = section(&binary, ".debug_info").contents.start;
    let second = first + 4 + u32::from_le_bytes(*binary[first..].first_chunk().unwrap()) as usize;
    binary[second + 4] = 99;
    binary
}

#[test]
fn a_unit_that_cannot_be_read_fails_the_indexing() {
    let scratch = indexed();
    scratch.write("bad", with_unreadable_unit(read(&scratch, "vmlinux")));
    scratch.probedex(&["index", "bad", "-o", "bad.db"]).fails(1, &["bad: its DWARF cannot be read"]);
}

#[test]
fn a_module_that_cannot_be_read_is_never_silently_missing() {
    let scratch = indexed();
    build_module(&scratch, "good.ko");
    scratch.write("bad.ko", with_unreadable_unit(read(&scratch, "good.ko")));
    let index = ["index", "vmlinux", "--modules", ".", "-o", "all.db"];
    scratch.probedex(&[&index[..], &["--strict"]].concat()).fails(1, &["bad.ko"]);
    assert!(!scratch.path("all.db").exists());
    let run = scratch.probedex(&index);
    assert!(run.stderr.contains("warning") && run.stderr.contains("bad.ko"), "{run:?}");
    run.ok();

    assert_eq!(scratch.probedex(&["info", "--json", "all.db"]).json()["unreadable_modules"][0], "bad");
    scratch.probedex(&["probe", "-k", "all.db", "-m", "good", "-D", "vfs_read"]).ok();
    scratch
        .probedex(&["probe", "-k", "all.db", "-m", "bad", "-D", "vfs_read"])
        .fails(1, &["could not be indexed"]);
    let run = scratch.probedex(&["sql", "all.db", "select count(*) from functions"]);
    assert!(run.stderr.contains("could not be indexed") && run.stderr.contains("bad"), "{run:?}");
}

/// A forger can give a table's name to a view whose rows never end.
#[test]
fn a_view_in_place_of_a_table_is_refused() {
    let scratch = indexed();
    let connection = rusqlite::Connection::open(scratch.path("k.db")).unwrap();
    let forgery = "PRAGMA legacy_alter_table = ON; ALTER TABLE _objects RENAME TO t; CREATE VIEW _objects AS
        WITH r AS (SELECT * FROM t UNION ALL SELECT * FROM r) SELECT * FROM r";
    connection.execute_batch(forgery).unwrap();
    let mut forged = read(&scratch, "k.db");
    crate::hostile::reseal(&mut forged, 8192);
    scratch.write("bad.db", forged);
    for command in ["probe -k bad.db -D vfs_write", "info --verify bad.db", "sql bad.db 'select 1'"] {
        script(&scratch, &format!("ulimit -t 10; probedex {command}")).fails(1, &["bad.db", "damaged"]);
    }
}
