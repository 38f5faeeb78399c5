//! The indexes that are made on first use.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::subjects::{VFS_WRITE, indexed, listing, script};
use crate::support::Scratch;

fn ask(scratch: &Scratch, kernel: &str) -> String {
    scratch.probedex(&["probe", "-k", kernel, "-D", "vfs_write count"]).ok()
}

/// The `field` of each cached index, the most recently used first.
fn cached(scratch: &Scratch, field: &str) -> Vec<PathBuf> {
    let report = scratch.probedex(&["cache", "list", "--json"]).json();
    report["files"].as_array().unwrap().iter().map(|file| file[field].as_str().unwrap().into()).collect()
}

#[test]
fn a_second_query_reuses_the_index() {
    let scratch = indexed();
    let identity = || {
        assert_eq!(ask(&scratch, "vmlinux"), VFS_WRITE);
        let found = cached(&scratch, "path")[0].metadata().unwrap();
        (found.ino(), found.ctime(), found.ctime_nsec())
    };
    assert_eq!(identity(), identity());
}

#[test]
fn a_binary_that_changes_under_the_same_size_date_and_build_id_is_indexed_again() {
    let scratch = indexed();
    assert_eq!(ask(&scratch, "vmlinux"), VFS_WRITE);
    scratch
        .shell("LC_ALL=C sed s/vfs_write/vfs_wrote/g vmlinux > new; touch -r vmlinux new; cp -p new vmlinux");
    let answer = scratch.probedex(&["probe", "-k", "vmlinux", "-D", "vfs_wrote count"]).ok();
    assert_eq!(answer, VFS_WRITE.replace("write", "wrote"));
    assert_eq!(cached(&scratch, "path").len(), 1);
}

#[test]
fn a_debug_file_that_appears_later_is_noticed() {
    let scratch = indexed();
    scratch.shell(
        "objcopy --only-keep-debug vmlinux k.debug
         objcopy --strip-debug --add-gnu-debuglink=k.debug vmlinux bare; mv k.debug away",
    );
    scratch.probedex(&["probe", "-k", "bare", "-D", "vfs_write"]).ok();
    scratch.shell("mv away k.debug");
    assert_eq!(ask(&scratch, "bare"), VFS_WRITE);
}

#[test]
fn concurrent_first_queries_all_answer_and_leave_one_index() {
    let scratch = indexed();
    let run = script(&scratch, "seq 16 | xargs -P 16 -I {} probedex probe -k vmlinux -D 'vfs_write count'");
    assert_eq!((run.stderr.clone(), run.ok()), (String::new(), VFS_WRITE.repeat(16)));
    assert_eq!(cached(&scratch, "input"), [scratch.path("vmlinux")]);
}

#[test]
fn queries_answer_while_others_trim_and_clear_the_cache() {
    let scratch = indexed();
    let run = script(
        &scratch,
        "for n in 0 1 2; do cp vmlinux k$n; done
         seq 60 | PROBEDEX_CACHE_MB=0 xargs -P 12 -I {} bash -ec \
             'probedex probe -k k$(({} % 3)) -D \"vfs_write count\"; probedex -q cache clear'",
    );
    assert_eq!((run.stderr.clone(), run.ok()), (String::new(), VFS_WRITE.repeat(60)));
}

#[test]
fn the_least_recently_used_go_when_the_cache_is_full() {
    let scratch = indexed();
    let room = (1 << 20) / scratch.path("k.db").metadata().unwrap().len();
    let query = |name: &str| format!("PROBEDEX_CACHE_MB=1 probedex probe -k {name} -D vfs_read");
    let fill = format!("for n in $(seq {room}); do cp vmlinux k$n; {}; done", query("k$n"));
    let age = "touch -d yesterday cache/probedex/*";
    script(&scratch, &[&fill, age, &query("k1"), &query("vmlinux")].join("\n")).ok();
    let kept = cached(&scratch, "input");
    assert_eq!(kept.len() as u64, room);
    assert!(kept.contains(&scratch.path("k1")) && kept.contains(&scratch.path("vmlinux")), "{kept:?}");
}

#[test]
fn the_list_names_each_binary_and_clearing_leaves_only_files_of_others() {
    let scratch = indexed();
    ask(&scratch, "vmlinux");
    assert!(scratch.probedex(&["cache"]).ok().contains(&scratch.path("vmlinux").display().to_string()));
    scratch.write("cache/probedex/mine.db", "not the cache's");
    let killed = script(&scratch, "cp vmlinux k2; ulimit -c 0 -f 9; exec probedex probe -k k2 -D vfs_read");
    assert_eq!(killed.code, None);
    scratch.probedex(&["cache", "clear"]).ok();
    assert_eq!(listing(&scratch, "cache/probedex"), ["mine.db"]);
    assert_eq!(ask(&scratch, "vmlinux"), VFS_WRITE);
}

#[test]
fn a_cache_whose_path_is_not_text_can_be_listed() {
    let run = script(
        &indexed(),
        "export XDG_CACHE_HOME=$PWD/$'\\xff\\e'; probedex probe -k vmlinux -D vfs_read; probedex cache; probedex cache --json",
    );
    let listed = run.ok();
    assert!(listed.contains("leftover_bytes") && !listed.contains('\x1b'), "{listed}");
}

/// Root can write to any folder, but nobody can write under a file.
#[test]
fn a_home_that_cannot_be_written_does_not_stop_a_query() {
    let scratch = indexed();
    for home in ["export HOME=$PWD/vmlinux", "unset HOME"] {
        let query = "TMPDIR=$PWD probedex probe -k vmlinux -D 'vfs_write count'";
        let run = script(&scratch, &format!("unset XDG_CACHE_HOME; {home}; {query}"));
        assert!(run.stderr.contains("the cache cannot be written"), "{run:?}");
        assert_eq!(run.ok(), VFS_WRITE);
        assert_eq!(listing(&scratch, ""), ["k.db", "vmlinux"]);
    }
}

#[test]
fn a_damaged_entry_fails_one_query_at_most() {
    let scratch = indexed();
    ask(&scratch, "vmlinux");
    let path = &cached(&scratch, "path")[0];
    let whole = std::fs::read(path).unwrap();
    std::fs::write(path, &whole[..whole.len() / 2]).unwrap();
    assert_eq!(ask(&scratch, "vmlinux"), VFS_WRITE);

    std::fs::write(path, crate::reading::with_text_changed(&whole, "vfs_write")).unwrap();
    scratch.probedex(&["probe", "-k", "vmlinux", "-D", "vfs_write"]).fails(1, &["damaged", "run this again"]);
    assert_eq!(ask(&scratch, "vmlinux"), VFS_WRITE);
}

/// A limit on file size kills the process in the middle of a write, as SIGKILL would.
#[test]
fn what_a_killed_run_left_is_counted_until_the_next_indexing() {
    let scratch = indexed();
    assert_eq!(script(&scratch, "ulimit -c 0 -f 9; exec probedex probe -k vmlinux -D vfs_read").code, None);
    let report = scratch.probedex(&["cache", "--json"]).json();
    assert_eq!((&report["bytes"], &report["leftover_bytes"]), (&(9 << 10).into(), &(9 << 10).into()));
    assert!(scratch.probedex(&["cache"]).ok().contains("9.00 KiB  left by killed runs"));
    ask(&scratch, "vmlinux");
    assert_eq!(scratch.probedex(&["cache", "--json"]).json()["leftover_bytes"], 0);
    assert_eq!(listing(&scratch, "cache/probedex").len(), 2, "an index and the list of its inputs");
}

#[test]
fn what_a_killed_run_without_a_cache_left_goes_with_the_next() {
    let scratch = indexed();
    let query =
        "mkdir -p tmp; XDG_CACHE_HOME=$PWD/vmlinux TMPDIR=tmp exec probedex probe -k vmlinux -D vfs_read";
    assert_eq!(script(&scratch, &format!("ulimit -c 0 -f 9; {query}")).code, None);
    assert_eq!(listing(&scratch, "tmp").len(), 1);
    script(&scratch, query).ok();
    assert_eq!(listing(&scratch, "tmp"), [""; 0]);
}
