//! A build that renames its sources while it compiles them, and not while it links them with `-flto`.

use crate::support::Scratch;

/// `twice` and `thrice` are in two files of one name, and their first statements are on different lines.
fn check(prefix: &str) {
    let scratch = Scratch::new();
    let function = |name: &str, gap: &str| {
        format!(
            "extern volatile int sink;\n__attribute__((noipa)) void {name}(int n) {{\n{gap}  sink = n;\n}}\n"
        )
    };
    scratch.write("a/util.c", function("twice", ""));
    scratch.write("build/util.c", function("thrice", "\n"));
    scratch.write(
        "main.c",
        "volatile int sink;\nvoid twice(int), thrice(int);\nint main(void) {\n  twice(2);\n  thrice(3);\n}\n",
    );
    let build = |flags: &str, program: &str| {
        let compile = format!("gcc -g -O2 -flto {flags} -c");
        scratch.shell(&format!(
            "top=$(pwd -P); cd -P build; {compile} ../a/util.c -o a.o; {compile} util.c ../main.c; \
             gcc -g -O2 -flto a.o util.o main.o -o ../{program}"
        ));
    };
    build("", "plain");
    build(&format!("-ffile-prefix-map=$top={prefix}"), "renamed");
    for spec in ["twice:1 n", "thrice:2 n", "main:2", "a/util.c:3 n", "build/util.c:4 n"] {
        let define =
            |program| scratch.probedex(&["probe", "-x", program, "--installed-as", "/app", "-D", spec]).ok();
        let place = |program| define(program).split_once(' ').unwrap().1.to_owned();
        assert_eq!(place("./renamed"), place("./plain"), "{spec}");
    }
}

cases! {
    to_a_relative_folder: check(".");
    to_an_absolute_folder: check("/usr/src/app-1.0");
}
