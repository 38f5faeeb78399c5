//! Uprobes on programs that know their own values record those values, once for each call.

use crate::corpus::{Kernel, on_x86_kernels};
use crate::expectations::{Session, fixture};
use crate::support::{Run, Scratch};

/// Each fixture with the commands that build it.
const BUILDS: &[(&str, &str)] = &[
    ("values.c", "gcc -g -O0"),
    ("values.c", "gcc -g -O2"),
    ("values.c", "gcc -g -O2 -gdwarf-4 -no-pie"),
    ("values.c", "gcc -g -O2 -flto"),
    ("values.c", "gcc -g -O2 -gsplit-dwarf"),
    ("values.c", "gcc -g -O2 -gz -static-pie"),
    ("values.c", "clang-19 -g -O0"),
    ("values.c", "clang-19 -g -O2"),
    ("values.cpp", "g++ -g -O0"),
    ("values.cpp", "g++ -g -O2"),
    ("values.rs", "rustc -g --edition=2024 -Copt-level=0"),
    ("values.rs", "rustc -g --edition=2024 -Copt-level=2"),
];

on_x86_kernels!(every_build_records_the_true_values);
fn every_build_records_the_true_values(kernel: &Kernel) {
    let scratch = Scratch::new();
    let (mut session, mut programs) = (Session::new(&scratch), Vec::new());
    for &(source, command) in BUILDS {
        let name = format!("run-{}", command.replace([' ', '='], ""));
        let mut words = command.split(' ');
        let mut compiler = scratch.command(words.next().expect("a compiler is named"));
        Run::of(compiler.args(words).arg(fixture(source)).args(["-o", &name])).ok();
        let installed = format!("/in/{name}");
        session.add_fixture(
            source,
            &["-k", kernel.index(), "-x", &format!("./{name}"), "--installed-as", &installed],
        );
        programs.push(scratch.path(&name));
    }
    session.run(kernel, &programs, "", "for program in run-*; do ./$program; done", "run-");
}

#[test]
fn an_entry_that_would_fire_on_every_round_of_a_loop_is_left_out() {
    let scratch = Scratch::new();
    scratch.write("spin.c", "void spin(volatile int *n) { while (--*n); }");
    scratch.shell("gcc -g -O2 -fcf-protection=none -shared -o spin.so spin.c");
    let define = |spec| scratch.probedex(&["probe", "-x", "./spin.so", "-D", spec]);
    define("spin n").fails(1, &["starts-with-loop"]);
    assert!(define("spin+0 n").ok().ends_with(" n=%di:x64\n"));
}

#[test]
fn a_probe_on_a_return_instruction_has_the_format_of_any_other_uprobe() {
    let scratch = Scratch::new();
    scratch.write("lib.c", "int twice(int n) { return 2 * n; }");
    scratch.shell("gcc -g -shared -fPIC lib.c -o lib.so");
    let target = ["probe", "-k", crate::corpus::V6_12.index(), "-x", "./lib.so", "--format=tracefs", "-D"];
    let format = |spec| scratch.probedex(&[&target[..], &[spec]].concat()).ok();
    assert_eq!(format("twice%return n=$retval"), format("twice__return=twice n"));
}
