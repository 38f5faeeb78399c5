//! C++ programs record their true values, once for each call, and run as they do untraced.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::corpus::{Kernel, NEWEST, V5_10, V6_1, V6_12};
use crate::expectations::{Session, fixture};
use crate::sample::is_full_sweep;
use crate::support::{Run, Scratch, binary};

const COMPILERS: [&str; 4] = ["g++ -O0", "g++ -O2", "clang++-19 -O0", "clang++-19 -O2"];

/// Builds the fixture with each compiler, and returns the names of the programs.
fn build(scratch: &Scratch) -> [String; 4] {
    COMPILERS.map(|compiler| {
        let name = format!("run-{}", compiler.replace(' ', ""));
        scratch.shell(&format!("{compiler} -g -std=c++17 '{}' -o {name}", fixture("idioms.cpp").display()));
        name
    })
}

fn paths(scratch: &Scratch, programs: &[String]) -> Vec<PathBuf> {
    programs.iter().map(|name| scratch.path(name)).collect()
}

#[test]
fn every_build_records_the_true_values() {
    let scratch = Scratch::new();
    let programs = build(&scratch);
    let others: &[&Kernel] = if is_full_sweep() { &[&V5_10, &V6_1, &NEWEST] } else { &[] };
    for kernel in [&V6_12].iter().chain(others) {
        let mut session = Session::new(&scratch);
        for name in &programs {
            let (file, installed) = (format!("./{name}"), format!("/in/{name}"));
            session.add_fixture(
                "idioms.cpp",
                &["-k", kernel.index(), "-x", &file, "--installed-as", &installed],
            );
        }
        let work = "for program in run-*; do ./$program; done";
        session.run(kernel, &paths(&scratch, &programs), "", work, "run-");
    }
}

#[test]
fn trace_shows_strings_as_text_and_pointers_to_members_by_name() {
    let scratch = Scratch::new();
    let mut programs = build(&scratch).to_vec();
    scratch.shell(&format!("strip -o probedex '{}'", binary().display()));
    programs.push("probedex".into());
    let script = r#"set -e; export HOME=/tmp
        for program in ./run-*; do
            ./probedex trace --json -o events -x $program 'shop::pick field method' 'shop::greet $params' -- $program
            cat events; echo end
        done"#;
    let output =
        Run::of(&mut V6_12.guest(&scratch.write("script", script), &paths(&scratch, &programs))).ok();
    let longer = "a name that is too long for the string's own buffer";
    let expected = [
        json!({"name": "Ada", "title": "Countess", "copy": longer, "by": 1}),
        json!({"name": longer, "title": "", "copy": "a\0b", "by": 2}),
    ];
    assert_eq!(output.matches("end\n").count(), COMPILERS.len(), "{output}");
    for run in output.split_terminator("end\n") {
        let events = run.lines().filter(|line| line.starts_with('{'));
        let values: Vec<Value> =
            events.map(|line| serde_json::from_str::<Value>(line).expect(line)["values"].take()).collect();
        assert_eq!(values[2..], expected, "{run}");
        assert_eq!([&values[0]["field"], &values[1]["field"]], ["&shop::Till::spare", "nullptr"], "{run}");
        assert_eq!(
            values[0]["method"],
            json!({"function": "shop::Till::operator<<", "adjustment": 0}),
            "{run}"
        );
    }
}
