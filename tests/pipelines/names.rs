//! Globs on programs with many function names, and paths with unusual signs.

use probedex_query::{Filter, FunctionListing, Index, Target, list_functions};

use crate::support::Scratch;

#[test]
fn a_glob_finds_every_name_wherever_the_rows_end() {
    let scratch = Scratch::new();
    let mut names: Vec<String> =
        (0..1500u32).map(|n| format!("f{}_{}", n * 7919 % 10_007, "x".repeat(n as usize % 90))).collect();
    let source: String = names.iter().map(|name| format!("void {name}(void) {{}}\n")).collect();
    scratch.write("many.c", source);
    scratch.shell("cc -g -shared -nostdlib many.c -o many.so");
    scratch.probedex(&["index", "many.so", "-o", "many.db"]).ok();
    let index = Index::open(scratch.path("many.db")).unwrap();
    let target = Target::new(&index).unwrap();
    let listed = |glob: String| {
        let (mut listing, mut found) = (FunctionListing::default(), Vec::<String>::new());
        listing.filter = Some(Filter::parse(&glob).unwrap());
        list_functions(&target, &listing, |name| found.push(name.into())).unwrap();
        found
    };
    names.sort();
    let those =
        |wanted: &dyn Fn(&str) -> bool| names.iter().filter(|n| wanted(n)).cloned().collect::<Vec<_>>();
    let mut parts: Vec<&str> = names.iter().flat_map(|name| [&name[..1], &name[..3], name]).collect();
    parts.extend(["a", "f0_y", "g"]);
    parts.sort_unstable();
    parts.dedup();
    for part in parts {
        assert_eq!(listed(format!("{part}*")), those(&|name| name.starts_with(part)), "{part}*");
    }
    assert_eq!(listed("*7_xx*".into()), those(&|name| name.contains("7_xx")));
}

#[test]
fn a_wide_glob_in_a_file_finds_what_each_name_does() {
    let scratch = Scratch::new();
    let others: String = (0..500).map(|n| format!("int f{n}(int n) {{ return n + {n}; }}\n")).collect();
    scratch.write("others.c", others);
    scratch.write(
        "own.c",
        "int f_own(int n) { return n * 3; }\n\
         int hidden(int n) { return n * 5; }\n\
         int f_alias(int n) __attribute__((alias(\"hidden\")));\n",
    );
    scratch.write("none.c", "int unrelated(int n) { return n * 7; }\n");
    scratch.shell("cc -g -shared -nostdlib others.c own.c none.c -o many.so");
    scratch.probedex(&["index", "many.so", "-o", "many.db"]).ok();
    let defined = |spec| scratch.probedex(&["probe", "-x", "many.db", "-D", spec]);
    let mut wide: Vec<String> = defined("f*@own.c n").ok().lines().map(|line| format!("{line}\n")).collect();
    wide.sort();
    assert_eq!(wide, [defined("f_alias@own.c n").ok(), defined("f_own@own.c n").ok()]);
    defined("f*@none.c").fails(1, &["others.c"]);
}

#[test]
fn a_path_needs_no_escape_for_its_signs() {
    let scratch = Scratch::new();
    let path = "c++/net@v0.7.0/a+b.c";
    scratch.shell("mkdir -p c++/net@v0.7.0");
    scratch.write(path, "int triple(int n)\n{\n\tint result = n * 3;\n\treturn result;\n}\n");
    scratch.shell(&format!("cc -g -shared -nostdlib {path} -o signs.so"));
    scratch.probedex(&["index", "signs.so", "-o", "signs.db"]).ok();
    let answer = |option, spec: &str| scratch.probedex(&["probe", "-x", "signs.db", option, spec]).ok();
    let by_function = answer("-D", "here=triple:3 result");
    assert_eq!(answer("-D", &format!("here={path}:4 result")), by_function);
    assert_eq!(answer("-D", &format!("here=triple@{path}:3 result")), by_function);
    let listing = answer("-L", &format!("{path}:3+1"));
    assert!(listing.contains("n * 3") && !listing.contains("return"), "{listing}");
}

#[test]
fn an_error_counts_the_choices_that_it_does_not_show() {
    let scratch = Scratch::new();
    for n in 10..30 {
        scratch.shell(&format!("mkdir {n}"));
        scratch.write(
            &format!("{n}/core.c"),
            format!("static int f(void) {{ return {n}; }}\nvoid *p{n} = f;\n"),
        );
    }
    scratch.shell("cc -g -shared -nostdlib */core.c -o many.so");
    let run = |option, spec| scratch.probedex(&["probe", "-x", "many.so", option, spec]);
    run("-D", "f@other.c").fails(1, &["17/core.c and 12 more"]);
    run("-D", "core.c:1").fails(1, &["core.c and 8 more"]);
    run("-L", "f").fails(1, &["(line 1) and 8 more"]);
}
