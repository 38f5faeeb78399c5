//! Each question goes to the target that the command line means, and only to the build that was indexed.

use crate::subjects::{indexed, script};
use crate::support::Scratch;

/// The toy kernel, and programs `a` and `b` whose `main`s differ. `b` has the marker `demo:mark`.
fn two_programs() -> Scratch {
    let scratch = indexed();
    scratch
        .write("a.c", "int only_a(void) { return 1; }\nint main(int in_a, char **v)\n{\n\treturn in_a;\n}\n");
    scratch.write(
        "b.c",
        r#"int only_b(void) { return 2; }
           int main(int in_b, char **v)
           {
               __asm__("1: nop; .pushsection .note.stapsdt,\"\",\"note\"; .balign 4; .long 8, 3f - 2f, 3;"
                       ".asciz \"stapsdt\"; 2: .quad 1b, 0, 0; .asciz \"demo\", \"mark\", \"\"; 3: .balign 4; .popsection");
               return in_b;
           }"#,
    );
    scratch.shell("cc -g a.c -o a; cc -g b.c -o b");
    scratch
}

fn probe(scratch: &Scratch, arguments: &str) -> crate::support::Run {
    script(scratch, &format!("probedex probe {arguments}"))
}

#[track_caller]
fn check_in_order(text: &str, words: &[&str]) {
    let positions: Vec<_> = words.iter().map(|word| text.find(word)).collect();
    assert!(positions[0].is_some() && positions.is_sorted(), "expected {words:?} in: {text}");
}

#[test]
fn each_question_goes_to_the_target_before_it() {
    let scratch = two_programs();
    let answer = |arguments| probe(&scratch, arguments).ok();
    check_in_order(&answer("-x a -L main -x b -L main"), &["a.c", "in_a", "b.c", "in_b"]);
    check_in_order(&answer("-k k.db -L vfs_read -x a -L main"), &["<vfs_read@", "in_a"]);
    check_in_order(&answer("-k k.db -V vfs_read -x a -V main -x b -V main"), &["count", "in_a", "in_b"]);
    check_in_order(&answer("-x a -V main -V '%mark@./b'"), &["in_a", "in_b"]);
    check_in_order(&answer("-V '%mark@./b'"), &["in_b"]);
    assert_eq!(answer("-x a -F 'only*' -x b -F 'only*' -F main"), "only_a\nmain\nonly_b\n");
}

#[test]
fn the_only_target_of_an_exploration_can_come_last() {
    let scratch = two_programs();
    for question in ["-L main", "-V main", "-F"] {
        let expected = probe(&scratch, &format!("-x a {question}")).ok();
        assert_eq!(probe(&scratch, &format!("{question} -x a")).ok(), expected);
    }
}

#[test]
fn a_target_that_would_be_passed_over_is_wrong_usage() {
    let scratch = two_programs();
    for (arguments, words) in [
        ("-x a -L main -x b", "the last one has none"),
        ("-V main -x a -x b", "the last one has none"),
        ("-x a -F -x b", "the last one has none"),
        ("-n -x a main -x b only_b", "the last one has none"),
        ("-k vmlinux -L vfs_read -k k.db -L vfs_read", "one kernel"),
        ("-k vmlinux -D vfs_read -k k.db -D vfs_write", "one kernel"),
        ("-x a -D main -x b -D main --installed-as /opt/a", "one program"),
    ] {
        probe(&scratch, arguments).fails(2, &[words]);
    }
    probe(&scratch, "-k missing -k k.db -D vfs_read").ok();
}

#[test]
fn a_filter_narrows_the_list_of_functions() {
    let scratch = indexed();
    for (arguments, expected) in [
        ("-F 'vfs_*' --filter '*read*'", "vfs_read\n"),
        ("-F 'vfs_*' --filter '*alloc*'", ""),
        ("-F 'vfs_*' -F 'alloc_*' --filter '*write' --filter '*file'", "alloc_file\nvfs_write\n"),
        ("-F --filter '__kmalloc'", "__kmalloc\n"),
    ] {
        assert_eq!(probe(&scratch, &format!("-k k.db {arguments}")).ok(), expected, "{arguments}");
    }
}

#[test]
fn flags_can_follow_a_bare_spec_and_a_raw_fetch_is_no_flag() {
    let scratch = two_programs();
    scratch.write("copy/dynamic_events", "p:probe_a/main /a:0x1\n");
    for spec in ["'main in_a -8(%sp)'", "main in_a '-8(%sp)'"] {
        probe(&scratch, &format!("-x a {spec} -n --tracefs copy")).fails(1, &["already exists"]);
        let added = probe(&scratch, &format!("-x a {spec} -f -n --json --tracefs copy")).json();
        let site = &added["probes"][0]["sites"][0];
        assert_eq!((&site["event"], &site["arguments"][1]["fetch"]), (&"main_1".into(), &"-8(%sp)".into()));
    }
    probe(&scratch, "-x a main --wrong").fails(2, &["--wrong"]);
}

#[test]
fn the_index_of_a_program_that_was_rebuilt_in_place_gives_no_definitions() {
    let scratch = indexed();
    scratch.write("app.c", "int main(int argc, char **argv) { return argc + STEP; }\n");
    for build_id in ["sha1", "none"] {
        let build =
            |step| scratch.shell(&format!("cc -g -DSTEP={step} -Wl,--build-id={build_id} app.c -o app"));
        build(2);
        scratch.probedex(&["index", "app", "-o", "app.db"]).ok();
        let expected = probe(&scratch, "-x app -D main").ok();
        let answer = |flags: &str| probe(&scratch, &format!("-x app.db -D main {flags}"));
        build(2);
        scratch.shell("strip app");
        assert_eq!(answer("").ok(), expected, "the same build, made again and stripped");

        // The two builds have the same size and layout.
        build(3);
        answer("").fails(1, &["another build", "--installed-as"]);
        script(&scratch, "probedex formats -k k.db -x app.db -D main").fails(1, &["another build"]);
        assert_eq!(answer("--installed-as \"$(realpath app)\"").ok(), expected);
        assert_eq!(answer("--symfs another-machine").ok(), expected);
        probe(&scratch, "-x app.db -V main").ok();

        scratch.write("app", "#!/bin/sh\n");
        answer("").fails(1, &["not a program"]);
        scratch.shell("rm app");
        assert_eq!(answer("").ok(), expected);
    }
}
