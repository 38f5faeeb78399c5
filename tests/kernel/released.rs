//! A real kernel's index, as the first release wrote it, opens whole and answers.
//!
//! That release is built from the git history, so these tests run only with `--ignored`, as `.ci/run sweep` does.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::corpus::{NO_LIMIT, V6_12, tool};
use crate::sample::sample;
use crate::support::{Run, Scratch};

const FORMAT_1_RELEASE: &str = "319b3bc";

struct Released {
    binary: String,
    /// Its index of 6.12, with the modules of the network drivers.
    index: String,
}

static RELEASED: LazyLock<Released> = LazyLock::new(|| {
    let binary = Run::of(tool("released-build").arg(FORMAT_1_RELEASE)).ok().trim().to_owned();
    let index = format!("{}/format-1-6.12.db", env!("CARGO_TARGET_TMPDIR"));
    let modules = V6_12.file("modules-debug/drivers/net");
    let arguments = ["index", &V6_12.file("vmlinux"), "--modules", &modules, "-o", &index];
    Run::of(Scratch::new().command(&binary).args(arguments)).ok();
    Released { binary, index }
});

fn probe(arguments: &[&str]) -> String {
    Scratch::new().probedex(&[&["probe", "-k", &RELEASED.index, NO_LIMIT], arguments].concat()).ok()
}

/// The definitions without their events, whose names depend on the other sites.
fn places_and_fetches(definitions: &str) -> HashSet<&str> {
    definitions.lines().filter_map(|line| Some(line.split_once(' ')?.1)).collect()
}

#[test]
#[ignore = "builds an earlier commit"]
fn every_view_has_the_rows_that_the_release_saw() {
    let (scratch, Released { binary, index }) = (Scratch::new(), &*RELEASED);
    let info = scratch.probedex(&["info", "--verify", "--json", index]).json();
    assert_eq!(info["format_version"], 1);
    let query = "SELECT name FROM sqlite_schema WHERE type = 'view' AND name NOT GLOB '_*'";
    let views = Run::of(scratch.command("sqlite3").args([index, query])).ok();
    assert_eq!(views.lines().count(), 13);
    for view in views.lines() {
        // Sorting makes the digest independent of the order in which each SQLite gives the rows.
        let digest = |program: &str| {
            scratch.shell(&format!(
                "'{program}' sql '{index}' 'SELECT * FROM {view}' > rows.csv && LC_ALL=C sort rows.csv | cksum"
            ))
        };
        assert_eq!(digest(&crate::support::binary().to_string_lossy()), digest(binary), "{view}");
    }
}

#[test]
#[ignore = "builds an earlier commit"]
fn its_answers_are_those_of_a_new_index_and_the_kernel_takes_them() {
    let entries = ["--no-inlines", "-D", "*"];
    let (old, new) = (probe(&entries), V6_12.probe(&[&[NO_LIMIT], &entries[..]].concat()).ok());
    let count = |definitions: &str| definitions.lines().count();
    assert!(count(&old) > V6_12.fewest_functions() && count(&old) >= count(&new));

    for spec in
        ["vfs_write $params", "vfs_write file->f_inode->i_ino", "vfs_read%return $retval", "kref_get kref"]
    {
        let (old, new) = (probe(&["-D", spec]), V6_12.probe(&[NO_LIMIT, "-D", spec]).ok());
        let (old, new) = (places_and_fetches(&old), places_and_fetches(&new));
        assert!(!old.is_empty() && old.is_subset(&new), "{spec}: {:?}", old.difference(&new));
    }
    assert!(probe(&["-m", "veth", "-D", "veth_xmit skb->len"]).contains("veth:veth_xmit+0 len="));
    assert!(probe(&["-V", "vfs_write"]).contains("count"));

    let every_site = probe(&["-D", "* $params"]);
    V6_12.assert_takes(&sample(every_site.lines().map(String::from), 3000), &[]);
}

#[test]
#[ignore = "builds an earlier commit"]
fn it_still_answers_after_another_client_has_written_to_it() {
    let (scratch, spec) = (Scratch::new(), "vfs_write file->f_inode->i_ino");
    std::fs::copy(&RELEASED.index, scratch.path("copy.db")).expect("the index is copied");
    Run::of(scratch.command("sqlite3").args(["copy.db", "CREATE INDEX mine ON _symbols(size)"])).ok();
    assert_eq!(scratch.probedex(&["probe", "-k", "copy.db", "-D", spec]).ok(), probe(&["-D", spec]));
}
