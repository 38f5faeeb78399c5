//! An index of each released format still opens, whole, and answers.
//!
//! `fixtures/format-1.db` is the toy kernel, with an enum added, as the first release indexed it.
//! It is never made again.

#[path = "../support/mod.rs"]
mod support;

use support::{Scratch, repository, toy_kernel};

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
        let definitions = scratch.probedex(&["probe", "-k", &format_1(), "-D", spec]).ok();
        assert!(definitions.contains(expected), "{spec}: {definitions}");
    }
    scratch.probedex(&["probe", "-k", &format_1(), "-D", "do_trap"]).fails(1, &["blacklist"]);
}

#[test]
fn every_view_of_format_1_has_rows() {
    let scratch = Scratch::new();
    let views = "functions inline_instances ranges variables locals variable_locations pubnames types members enumerators lines symbols modules";
    for view in views.split(' ') {
        let rows = scratch.probedex(&["sql", &format_1(), "--json", &format!("SELECT * FROM {view}")]).json();
        assert!(rows.as_array().is_some_and(|rows| !rows.is_empty()), "{view}");
    }
}

/// A change to a table needs a new format version, and a way to read the earlier ones.
#[test]
fn new_indexes_have_the_tables_of_the_current_format() {
    let scratch = Scratch::new();
    scratch.probedex(&["index", &toy_kernel(), "-o", "new.db"]).ok();
    let tables = |index: &str| {
        scratch.probedex(&["sql", index, "SELECT sql FROM sqlite_schema WHERE type <> 'view'"]).ok()
    };
    assert_eq!(tables("new.db"), tables(&format_1()));
}
