//! An index of each released format still opens, whole, and answers.
//!
//! `fixtures/format-1.db` is the toy kernel, with an enum added, as the first release indexed it.
//! It is never made again.

mod harm;
mod library;
mod programs;
mod second;
#[path = "../support/mod.rs"]
mod support;

use support::{Scratch, repository, toy_kernel};

const VIEWS_OF_FORMAT_1: &str = "functions inline_instances ranges variables locals variable_locations pubnames types members enumerators lines symbols modules";

fn format_1() -> String {
    repository("fixtures/format-1.db").display().to_string()
}

#[test]
fn format_1_verifies() {
    let info = Scratch::new().probedex(&["info", "--verify", "--json", &format_1()]).json();
    assert_eq!((&info["format_version"], &info["kernel_release"]), (&1.into(), &"6.12.0-toy".into()));
}

#[test]
fn format_1_answers_each_kind_of_question() {
    check_answers(&format_1());
}

/// Checks the answers of any format's `index` of the toy kernel.
fn check_answers(index: &str) {
    let cases = [
        ("kmalloc_a* $params", "kmalloc_array+0 n=%di:x64 size=%si:x64 flags=%dx:x32"),
        (
            "vfs_read file->f_inode->state jiffies",
            "vfs_read+0 state=+16(+16(%di)):b3@1/32 jiffies=@jiffies+0:x64",
        ),
        ("list_add entry->prev", " prev=+8(%"),
        ("fs/file.c:44 file->f_high", " f_high=+28(%"),
        ("s_next@mm/slab.c used", " used=@_stext+"),
        ("alloc_file%return $retval->f_pos", "alloc_file+0 f_pos=+24($retval):s64"),
    ];
    let scratch = Scratch::new();
    for (spec, expected) in cases {
        let definitions = scratch.probedex(&["probe", "-k", index, "-D", spec]).ok();
        assert!(definitions.contains(expected), "{spec}: {definitions}");
    }
    scratch.probedex(&["probe", "-k", index, "-D", "do_trap"]).fails(1, &["blacklist"]);
}

#[test]
fn every_view_of_format_1_has_rows() {
    check_views(&format_1(), VIEWS_OF_FORMAT_1);
}

fn check_views(index: &str, views: &str) {
    let scratch = Scratch::new();
    for view in views.split(' ') {
        let rows = scratch.probedex(&["sql", index, "--json", &format!("SELECT * FROM {view}")]).json();
        assert!(rows.as_array().is_some_and(|rows| !rows.is_empty()), "{view}");
    }
}

/// Format 1 is read in place, so a later format may only add tables, and columns at the end of a table. The
/// exception is what nothing reads but the views, since a file has its own.
#[test]
fn the_current_format_extends_the_tables_of_format_1() {
    let scratch = Scratch::new();
    scratch.probedex(&["index", &toy_kernel(), "-o", "new.db"]).ok();
    let columns = |index: &str| {
        let query = "SELECT t.name, c.cid, c.name AS field, c.type \
            FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' \
            AND t.name NOT IN ('_bodies', '_body_parts')";
        scratch.probedex(&["sql", index, "--json", query]).json().as_array().expect("a list of rows").clone()
    };
    let (old, new) = (columns(&format_1()), columns("new.db"));
    assert!(old.len() > 100, "{old:?}");
    assert_eq!(old.iter().find(|column| !new.contains(column)), None);
}
