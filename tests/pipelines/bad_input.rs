//! Each kind of bad input gets one clear message.

use crate::subjects::{indexed, listing, read, script};
use crate::support::Scratch;

#[test]
fn a_file_that_cannot_be_indexed_is_explained_and_nothing_is_written() {
    let scratch = indexed();
    scratch.write("bzImage", [&[0; 0x202][..], b"HdrS", &[0; 4096]].concat());
    scratch.write("Image", [&[0; 0x38][..], b"ARM\x64", &[0; 4096]].concat());
    scratch.shell(
        "touch empty; echo hello > text; mkdir folder; mkfifo pipe; strip -o stripped vmlinux
         head -c 10 vmlinux > stub; head -c 9000 vmlinux > half; head -c -1 vmlinux > nearly
         echo 'int x;' | cc -g -c -xc - -o object.o; gzip -k Image; gzip < vmlinux | head -c 3000 > short.gz",
    );
    let (old, names) = (read(&scratch, "k.db"), listing(&scratch, ""));
    for (file, words) in [
        ("missing", "No such file"),
        ("empty", "is empty"),
        ("text", "not an ELF file"),
        ("folder", "not a regular file"),
        ("pipe", "not a regular file"),
        ("stub", "cut short"),
        ("half", "cut short"),
        ("nearly", "cut short"),
        ("short.gz", "cannot decompress"),
        ("bzImage", "boot image"),
        ("Image.gz", "boot image"),
        ("stripped", "-g"),
        ("object.o", "object file"),
    ] {
        for command in ["index {} -o k.db", "index {} -o new.db", "probe -k {} -D vfs_read"] {
            let run = script(&scratch, &format!("probedex {}", command.replace("{}", file)));
            assert_eq!(run.stderr.lines().count(), 1, "{run:?}");
            run.fails(1, &[file, words]);
        }
    }
    assert_eq!(listing(&scratch, "cache/probedex"), [""; 0]);
    scratch.shell("rm -r cache");
    assert!(read(&scratch, "k.db") == old);
    assert_eq!(listing(&scratch, ""), names);
}

#[test]
fn an_index_is_not_indexed_again() {
    indexed().probedex(&["index", "k.db", "-o", "k.db"]).fails(1, &["already an index"]);
}

#[test]
fn a_binary_with_no_dwarf_says_what_it_cannot_give() {
    let scratch = indexed();
    let run = script(&scratch, "strip -g vmlinux; probedex index vmlinux -o k.db");
    assert!(run.stderr.contains("has no DWARF") && run.stderr.contains("-g"), "{run:?}");
    scratch.probedex(&["probe", "-k", "k.db", "-D", "vfs_write count"]).fails(1, &["DWARF"]);
}

#[test]
fn a_request_that_cannot_be_met_exits_with_1_and_wrong_usage_with_2() {
    let scratch = indexed();
    for (arguments, code, words) in [
        ("probe -k k.db -D vfs_read -D vfs_wirte", 1, "vfs_write"),
        ("probe -k k.db -D 'vfs_read cuont'", 1, "count"),
        ("probe -k k.db -D do_trap", 1, "blacklist"),
        ("probe -k k.db -D '*' --max-probes 2", 1, "--max-probes"),
        ("probe -k k.db -D kmalloc --strict", 1, "--strict"),
        ("probe -x k.db -D vfs_read", 1, "-k"),
        ("probe -k k.db -D 'vfs_[rw'", 2, "never closed"),
        ("probe -k k.db -D ''", 2, "empty"),
        ("probe -k k.db -D $'vfs_\\xff'", 2, "UTF-8"),
        ("probe -k k.db -F '(a'", 2, "parentheses"),
        ("probe -k k.db -L vfs_read:x", 2, "Semantic error"),
        ("probe -k k.db -D sched:sched_switch", 2, "tracepoint"),
        ("probe -k k.db -D", 2, "requires a value"),
        ("probe -k k.db -D vfs_read count", 2, "quote"),
        ("probe -k k.db -D vfs_read -F", 2, "cannot be used with"),
        ("probe -k k.db", 2, "-D"),
        ("index vmlinux", 2, "--output"),
        ("index vmlinux -o x.db -j 0", 2, "from 1"),
        ("prbe", 2, "probe"),
        ("", 2, "Usage"),
    ] {
        script(&scratch, &format!("probedex {arguments}")).fails(code, &[words]);
    }
}

#[test]
fn a_caret_stands_under_the_bad_part() {
    let scratch = indexed();
    for (spec, bad) in
        [("vfs_read+12z count", "12z"), ("vfs_read count cuont pos", "cuont"), ("e=vfs_raed pos", "vfs_raed")]
    {
        let report = scratch.probedex(&["probe", "-k", "k.db", "-D", spec]).stderr;
        let mut lines = report.lines().skip_while(|line| !line.ends_with(&format!("| {spec}")));
        let (text, marks) = (lines.next().expect(&report), lines.next().unwrap());
        assert_eq!(&text[marks.find('^').unwrap()..=marks.rfind('^').unwrap()], bad);
    }
}

#[test]
fn a_folders_name_makes_no_module_of_an_object_file() {
    let scratch = Scratch::new();
    scratch.write("j.kowalski/a.c", "int f(int x) { return x; }");
    scratch.shell("cc -g -c j.kowalski/a.c -o j.kowalski/a.o");
    scratch.probedex(&["index", "j.kowalski/a.o", "-o", "a.db"]).fails(1, &["a.o", "link"]);
}
