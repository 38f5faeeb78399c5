//! An index is the same every time, appears whole or not at all, and replaces only an index.

use std::os::unix::fs::PermissionsExt;

use crate::subjects::{VFS_WRITE, build_module, build_program, indexed, listing, read, script};
use crate::support::Scratch;

/// Indexes a copy of the folder `first` that has another path and date, with each number of threads.
#[track_caller]
fn check_reproducible(scratch: &Scratch, arguments: &str) {
    let make = |folder: &str, jobs: u32| {
        script(scratch, &format!("cd {folder}; probedex index {arguments} -j{jobs} -o ../out.db")).ok();
        read(scratch, "out.db")
    };
    scratch.shell("cp -r first 'a longer name'; find 'a longer name' -exec touch -d 2001-02-03 {} +");
    let expected = make("first", 1);
    for jobs in [1, 2, 3, 4, 8, 16, 2, 3, 4] {
        assert!(make("'a longer name'", jobs) == expected, "-j{jobs} gives other bytes");
    }
}

#[test]
fn a_kernel_with_modules_gives_the_same_bytes_for_any_threads_folder_and_date() {
    let scratch = indexed();
    build_module(&scratch, "a.ko");
    scratch.shell(
        "mkdir -p first/m/net; cp vmlinux first; for name in z b net/c net/a y; do cp a.ko first/m/$name.ko; done
         head -c 3000 a.ko > first/m/broken.ko",
    );
    check_reproducible(&scratch, "\"$PWD/vmlinux\" --modules \"$PWD/m\"");
    assert_eq!(scratch.probedex(&["info", "--json", "out.db"]).json()["modules"], 6);
}

#[test]
fn many_units_with_clashing_names_give_the_same_bytes() {
    let scratch = Scratch::new();
    for unit in 0..24 {
        let source = format!(
            "struct node {{ struct node *next; char pad[{}]; }};
             static inline int get(struct node *n) {{ return n->next->pad[0]; }}
             static int seen;
             int use{unit}(struct node *n) {{ return seen += get(n) + {unit}; }}",
            unit % 5 + 1
        );
        scratch.write(&format!("u{unit}.c"), source);
    }
    scratch.shell("mkdir first; cc -O1 -g -shared -fPIC -o first/lib.so u*.c");
    check_reproducible(&scratch, "lib.so --installed-as /usr/lib/lib.so");
}

#[test]
fn a_programs_index_holds_its_path() {
    let scratch = Scratch::new();
    build_program(&scratch, "app", "-O2");
    let own = scratch.path("app").display().to_string();
    for (flags, path) in [("", own.as_str()), ("--installed-as /opt/app", "/opt/app")] {
        let line = script(
            &scratch,
            &format!("probedex index app {flags} -o a.db; probedex probe -x a.db -D vfs_read"),
        );
        assert!(line.ok().contains(&format!(" {path}:0x")));
    }
}

#[test]
fn an_index_answers_with_the_binary_gone() {
    let scratch = indexed();
    assert_eq!(script(&scratch, "rm vmlinux; probedex probe -k k.db -D 'vfs_write count'").ok(), VFS_WRITE);
}

/// A limit on file size kills the process in the middle of a write, with no chance to clean up.
#[test]
fn a_kill_leaves_the_old_index_and_no_litter_that_accumulates() {
    let scratch = indexed();
    let old = read(&scratch, "k.db");
    for kibibytes in [0, 9, 40] {
        let run =
            script(&scratch, &format!("ulimit -c 0 -f {kibibytes}; exec probedex index vmlinux -o k.db"));
        assert_eq!(run.code, None, "{run:?}");
        assert!(read(&scratch, "k.db") == old);
        assert!(listing(&scratch, "").len() <= 3);
    }
    scratch.probedex(&["index", "vmlinux", "-o", "other.db"]).ok();
    assert_eq!(listing(&scratch, ""), ["k.db", "other.db", "vmlinux"]);
}

#[test]
fn a_full_disk_leaves_the_old_index_and_nothing_else() {
    let scratch = indexed();
    let old = read(&scratch, "k.db");
    for kibibytes in [0, 9, 40, old.len() / 1024 - 1] {
        script(&scratch, &format!("trap '' XFSZ; ulimit -f {kibibytes}; probedex index vmlinux -o k.db"))
            .fails(1, &["cannot write", "k.db"]);
        assert!(read(&scratch, "k.db") == old);
        assert_eq!(listing(&scratch, ""), ["k.db", "vmlinux"]);
    }
}

#[test]
fn runs_that_write_one_index_at_once_all_succeed() {
    let scratch = indexed();
    script(&scratch, "seq 12 | xargs -P 12 -I {} probedex index vmlinux -j2 -o new.db; cmp new.db k.db").ok();
    assert_eq!(listing(&scratch, ""), ["k.db", "new.db", "vmlinux"]);
}

#[test]
fn only_an_index_or_an_empty_file_is_replaced() {
    let scratch = indexed();
    scratch.shell("echo notes > text; ln -s vmlinux link; ln vmlinux hard; mkdir folder; mkfifo pipe");
    rusqlite::Connection::open(scratch.path("other.db")).unwrap().execute_batch("CREATE TABLE t(a)").unwrap();
    let state = || scratch.shell("ls -AiF; cksum vmlinux text other.db");
    let before = state();
    for output in ["vmlinux", "./vmlinux", "link", "hard", "text", "other.db", "folder", "pipe"] {
        scratch.probedex(&["index", "vmlinux", "-o", output]).fails(1, &[output, "is not an index"]);
    }
    assert_eq!(state(), before);

    scratch.shell("touch empty; head -c 5000 k.db > short; cp short real; ln -s real latest");
    for output in ["empty", "short", "latest"] {
        scratch.probedex(&["index", "vmlinux", "-o", output]).ok();
    }
    scratch.shell("cmp k.db empty; cmp k.db short; cmp k.db real; test -L latest");
}

#[test]
fn an_output_in_a_missing_folder_is_named() {
    indexed().probedex(&["index", "vmlinux", "-o", "no/k.db"]).fails(1, &["cannot write no/k.db"]);
}

#[test]
fn a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode() {
    let scratch = indexed();
    let mode = |name| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    let write = "probedex index vmlinux -o new.db; probedex probe -k k.db -D vfs_read -o new.txt";
    script(&scratch, &format!("umask 027; {write}")).ok();
    assert_eq!((mode("new.db"), mode("new.txt")), (0o640, 0o640));
    script(&scratch, &format!("chmod 604 new.*; umask 077; {write}")).ok();
    assert_eq!((mode("new.db"), mode("new.txt")), (0o604, 0o604));
}

#[test]
fn results_go_to_the_output_file_whole_or_not_at_all() {
    let scratch = indexed();
    let probe = "probedex probe -k k.db --output out";
    assert_eq!(script(&scratch, &format!("{probe} -D 'vfs_write count'")).ok(), "");
    script(&scratch, &format!("{probe} -D vfs_read -D nothing")).fails(1, &["nothing"]);
    script(&scratch, &format!("trap '' XFSZ; ulimit -f 1; {probe} --json -D '*'"))
        .fails(1, &["cannot write out"]);
    assert_eq!(listing(&scratch, ""), ["k.db", "out", "vmlinux"]);
    for _ in 0..3 {
        assert_eq!(script(&scratch, &format!("ulimit -c 0 -f 1; exec {probe} --json -D '*'")).code, None);
    }
    assert_eq!(read(&scratch, "out"), VFS_WRITE.as_bytes());
    assert!(listing(&scratch, "").len() <= 4);
}

#[test]
fn every_mode_writes_to_a_file_what_it_would_print() {
    let scratch = indexed();
    for mode in ["-D vfs_read", "-V vfs_read", "-L vfs_read", "-F 'vfs*'", "--json -D vfs_read"] {
        let probe = format!("probedex probe -k k.db {mode}");
        script(&scratch, &format!("{probe} -o out > none; test -s out -a ! -s none; {probe} | cmp - out"))
            .ok();
    }
}

#[test]
fn results_never_replace_a_binary_or_an_index() {
    let scratch = indexed();
    for output in ["vmlinux", "k.db"] {
        scratch
            .probedex(&["probe", "-k", "k.db", "-D", "vfs_read", "-o", output])
            .fails(1, &[output, "stays"]);
    }
}

#[test]
fn stdout_as_the_output_is_appended_to() {
    let scratch = indexed();
    let probe = "probedex probe -k k.db -D 'vfs_write count' -o";
    script(&scratch, &format!("{probe} - > log; {probe} /dev/stdout >> log; {probe} >(cat) | cat >> log"))
        .ok();
    assert_eq!(read(&scratch, "log"), VFS_WRITE.repeat(3).as_bytes());
}

#[test]
fn an_open_descriptor_is_written_where_it_stands_and_never_replaced() {
    let scratch = indexed();
    scratch.shell("ln -s /dev/fd/3 link");
    let outputs =
        [("/dev/stderr", 2), ("/dev/fd/3", 3), ("/proc/self/fd/1", 1), ("/dev/./stdout", 1), ("link", 3)];
    for (output, number) in outputs {
        let probe = format!("probedex probe -k k.db -D 'vfs_write count' -o {output}");
        // The first descriptor does not append, so `after` lands right only if the position is shared.
        let lines = format!(
            "{{ echo before >&{number}; {probe}; echo after >&{number}; }} {number}> log; {probe} {number}>> log; cat log"
        );
        assert_eq!(
            script(&scratch, &lines).ok(),
            format!("before\n{VFS_WRITE}after\n{VFS_WRITE}"),
            "{output}"
        );
    }
    let shells = "echo before > log; exec 7>> log; probedex probe -k k.db -D 'vfs_write count' -o /proc/$$/fd/7; cat log";
    assert_eq!(script(&scratch, shells).ok(), format!("before\n{VFS_WRITE}"));
}

#[test]
fn a_descriptor_that_was_not_given_for_writing_is_refused() {
    let scratch = indexed();
    scratch.write("notes", "mine");
    // With 3 closed, the index gets that number.
    for output in ["/dev/fd/3 3>&-", "/dev/fd/99", "/dev/fd/3 3< notes", "/dev/stdin < notes"] {
        script(&scratch, &format!("probedex probe -k k.db -D vfs_read -o {output}"))
            .fails(1, &["cannot write /dev/"]);
    }
    assert_eq!(read(&scratch, "notes"), b"mine");
    scratch.probedex(&["info", "--verify", "k.db"]).ok();
}

#[test]
fn an_index_goes_to_a_pipe_or_an_empty_open_file_only() {
    let scratch = indexed();
    let index = "TMPDIR=. probedex index vmlinux -o";
    script(
        &scratch,
        &format!("{index} /dev/stdout | cmp - k.db; exec 3> a.db 4< a.db; {index} /dev/fd/3; cmp - k.db <&4"),
    )
    .ok();
    script(&scratch, &format!("{index} /dev/fd/3 3>> a.db")).fails(1, &["a pipe or an empty file"]);
    scratch.shell("cmp a.db k.db");
    assert_eq!(listing(&scratch, ""), ["a.db", "k.db", "vmlinux"]);
}

#[test]
fn an_output_that_is_also_an_input_stays() {
    let scratch = indexed();
    scratch.write("main.c", "int main(int argc, char **argv)\n{\n\treturn argc > 1;\n}\n");
    scratch.write("specs", "vfs_read\n");
    scratch.write("copy/dynamic_events", "p:probe/one vfs_read\n");
    scratch.write("copy/events/header_page", "text\n");
    scratch.shell(
        "cc -g main.c -o app; gzip -k vmlinux; ln -s specs soft; ln specs hard; ln -s main.c soft.c; ln main.c hard.c
         mkdir tree; cp main.c tree/renamed.c; ln -s renamed.c tree/main.c",
    );
    let state =
        || scratch.shell("find . -path ./cache -prune -o -type f -exec cksum {} + -o -type l -print | sort");
    let before = state();
    for arguments in [
        "probe -k k.db --specs specs -o specs",
        "probe -k k.db --specs specs -o soft",
        "probe -k k.db --specs soft -o hard",
        "probe -k k.db --specs - -o specs < specs",
        "probe -k k.db --specs specs -o /dev/fd/3 3>> specs",
        "formats -k k.db --specs specs -o ./specs",
        "probe -k vmlinux.gz -F -o vmlinux.gz",
        "formats -k vmlinux.gz -D vfs_read -o vmlinux.gz",
        "probe -x app -F -o app",
        "probe -x app -L main -o main.c",
        "probe -x app -L main -o soft.c",
        "probe -x app -L main -o hard.c",
        "probe -x app -D main.c:3 -o main.c",
        "probe -x app -D 'main;*return*' -o hard.c",
        "probe -x app -V 'main;*return*' -s tree -o tree/renamed.c",
        "probe --tracefs copy --list -o copy/dynamic_events",
        "formats --tracefs copy '*' -o copy/events/header_page",
    ] {
        script(&scratch, &format!("probedex {arguments}")).fails(1, &["it is the input", "stays"]);
        assert_eq!(state(), before, "{arguments}");
    }
    script(&scratch, "mkdir out; echo old > out/main.c; probedex probe -x app -L main -o out/main.c; grep -q argc out/main.c").ok();
}

#[test]
fn a_read_only_output_stays() {
    let scratch = indexed();
    scratch.shell("echo mine > notes; chmod 444 notes k.db; ln -s notes link");
    let before = scratch.shell("ls -Ai; cat notes");
    for arguments in ["index vmlinux -o k.db", "probe -k k.db -F -o notes", "probe -k k.db -F -o link"] {
        script(&scratch, &format!("probedex {arguments}")).fails(1, &["read-only", "stays"]);
    }
    assert_eq!(scratch.shell("ls -Ai; cat notes"), before);
}

#[test]
fn a_dangling_link_stays_and_its_file_is_made() {
    let scratch = indexed();
    scratch.shell(
        "mkdir links made; ln -s ../made/k.db links/index; ln -s ../made/text links/next; ln -s next links/text
         ln -s ../missing/text links/nowhere; ln -s loop links/loop",
    );
    let probe = "probedex probe -k k.db -D 'vfs_write count' -o";
    script(
        &scratch,
        &format!("probedex index vmlinux -o links/index; cmp k.db made/k.db; {probe} links/text"),
    )
    .ok();
    assert_eq!(read(&scratch, "made/text"), VFS_WRITE.as_bytes());
    for link in ["links/nowhere", "links/loop"] {
        script(&scratch, &format!("{probe} {link}")).fails(1, &["cannot write", link]);
    }
    assert_eq!(scratch.shell("find links -type l | wc -l").trim(), "5");
}

#[test]
fn an_input_that_cannot_be_read_is_not_blamed_on_the_output() {
    let run = script(&indexed(), "mkdir logs; probedex decode -k k.db -o out logs");
    assert!(!run.stderr.contains("cannot write"), "{}", run.stderr);
    run.fails(1, &["cannot read logs"]);
}
