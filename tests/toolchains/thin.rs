//! Debuginfo that has only functions and lines gives those, and says what it lacks.

use crate::expectations::{Build, built};

fn check(compiler: &str) {
    let scratch = built(&format!("{compiler} thin.c -o app"));
    // As for a build without optimisation, no line may miss a hit.
    Build::native(&scratch, false).check(&["thin.c"]);
    let probe = |flags: &[&str]| scratch.probedex(&[&["probe", "-x", "./app"], flags].concat());
    for function in ["plain", "outer"] {
        assert!(probe(&["-D", &format!("{function}%return $retval")]).ok().ends_with(" arg1=$retval:x64\n"));
        probe(&["-D", &format!("{function} a")]).fails(1, &["only functions and lines"]);
        probe(&["-V", function]).fails(1, &["only functions and lines"]);
        assert!(probe(&["-D", &format!("{function} $params")]).stderr.contains("[thin-debuginfo]"));
    }
    probe(&["-D", "plain total"]).fails(1, &["only functions and lines"]);
    assert!(probe(&["-L", "plain"]).ok().contains("      3  \tnote(1);"));

    // Only GCC says on which line a function's name is.
    let place = |spec| probe(&["-D", spec]).ok().split_once(' ').map(|(_, place)| place.to_owned());
    scratch.shell("rm thin.c");
    if compiler.starts_with("gcc") {
        assert_eq!(place("plain:3"), place("thin.c:18"));
    } else {
        probe(&["-D", "plain:3"]).fails(1, &["does not say on which line plain begins"]);
        assert!(place("thin.c:18").is_some());
    }
}

/// The addresses are those that `nm` gives.
fn scopes(command: &str) {
    let scratch = built(&format!("{command} -o app"));
    let probe = |spec: &str| scratch.probedex(&["probe", "-x", "./app", "--json", "-D", spec]);
    let answer = |spec: &str| probe(spec).json()["probes"][0].take();
    for class in ["Till", "Cart"] {
        let symbol = scratch.shell(&format!("nm -C app | grep 'shop::{class}::add' | cut -c 1-16"));
        let found = answer(&format!("shop::{class}::add"));
        let [site] = &found["sites"].as_array().expect("it is a list")[..] else { panic!("{found}") };
        assert_eq!(site["address"], format!("0x{}", symbol.trim().trim_start_matches('0')));
        // The copy of `Bag::add` could be one of these.
        if command.contains("clang") {
            assert_eq!(found["skipped"][0]["reason"], "thin-debuginfo", "{found}");
        }
    }
    assert_eq!(answer("twice")["sites"].as_array().map(Vec::len), Some(2));
    probe("shop::twice").fails(1, &["so try twice"]);
}

cases! {
    scopes_gcc: scopes("g++ -g1 -O2 thin.cc");
    scopes_clang: scopes("clang++-19 -gline-tables-only -O2 thin.cc");
    scopes_rustc: scopes("rustc -O -Cdebuginfo=line-tables-only thin.rs");
    gcc_o0: check("gcc -g1 -O0");
    gcc_o2: check("gcc -g1 -O2");
    clang_o0: check("clang-19 -gline-tables-only -O0");
    clang_o2: check("clang-19 -gline-tables-only -O2");
}
