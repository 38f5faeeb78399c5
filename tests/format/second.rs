//! `fixtures/format-2.db` is the toy kernel, with an enum added, as the release of format 2 indexed it.
//! It is never made again.

use rusqlite::Connection;

use crate::support::{Scratch, repository, toy_kernel};

fn format_2() -> String {
    repository("fixtures/format-2.db").display().to_string()
}

#[test]
fn format_2_answers_each_kind_of_question() {
    crate::check_answers(&format_2());
    let scratch = Scratch::new();
    let cases = [
        ("vfs_read ((struct inode *)buf)->i_ino", " i_ino=+8(%si):x64"),
        ("trace_event%call value", "vfs_write+"),
        ("vfs_read+18", "vfs_read+18"),
    ];
    for (spec, expected) in cases {
        let definitions = scratch.probedex(&["probe", "-k", &format_2(), "-D", spec]).ok();
        assert!(definitions.contains(expected), "{spec}: {definitions}");
    }
}

#[test]
fn every_view_of_format_2_has_rows() {
    crate::check_views(&format_2(), &format!("{} calls fields", crate::VIEWS_OF_FORMAT_1));
}

/// `VACUUM` drops the checksums of the pages, so that the digests in the manifest have to vouch for the rows.
#[test]
fn format_2_verifies_by_its_pages_and_by_its_digests() {
    let scratch = Scratch::new();
    let copy = scratch.write("copy.db", std::fs::read(format_2()).unwrap());
    Connection::open(copy).unwrap().execute_batch("VACUUM").unwrap();
    for index in [&format_2(), "copy.db"] {
        let info = scratch.probedex(&["info", "--verify", "--json", index]).json();
        assert_eq!((&info["format_version"], &info["verified"]), (&2.into(), &true.into()), "{index}");
    }
}

/// If this fails, the change needs a new format version, with a fixture of its own.
#[test]
fn a_new_index_has_the_tables_and_views_of_format_2() {
    let scratch = Scratch::new();
    scratch.probedex(&["index", &toy_kernel(), "-o", "new.db"]).ok();
    let schema = |index: &str| scratch.probedex(&["sql", index, "SELECT name, sql FROM sqlite_schema"]).ok();
    assert_eq!(schema("new.db"), schema(&format_2()));
}
