//! The probes on a Go function fire once for each call, or the answer says that they may miss some.
//!
//! A build without inlining shows the true number of calls, and callgrind counts the instructions of both builds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;

use serde_json::Value;

use crate::support::go::Go;
use crate::support::{Scratch, repository};

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

/// How often each instruction of `program` runs.
fn instruction_counts(scratch: &Scratch, program: &str, arguments: &str) -> HashMap<u64, u64> {
    // valgrind 3.19 cannot read the newest Go's DWARF, and loses its way in the signals that preempt a goroutine.
    let profile = scratch.shell(&format!(
        "strip -o bare {program}
         GOGC=off GOMAXPROCS=1 GODEBUG=asyncpreemptoff=1 valgrind -q --tool=callgrind --dump-instr=yes --dump-line=no \\
             --compress-pos=no --callgrind-out-file=profile ./bare {arguments} > /dev/null
         cat profile"
    ));
    let (mut counts, mut is_cost_of_call) = (HashMap::new(), false);
    for line in profile.lines() {
        if let Some((address, count)) =
            line.split_once(' ').filter(|_| line.starts_with("0x") && !is_cost_of_call)
        {
            *counts.entry(hex(address).expect(line)).or_default() += count.parse::<u64>().expect(line);
        }
        is_cost_of_call = line.starts_with("calls=");
    }
    counts
}

/// How often each function of `program` is called. One that has grown its stack jumps back to its start.
fn calls(scratch: &Scratch, program: &str, arguments: &str) -> BTreeMap<String, u64> {
    let counts = instruction_counts(scratch, program, arguments);
    let count = |address: &str| hex(address).and_then(|address| counts.get(&address)).copied().unwrap_or(0);
    let listing = scratch.shell(&format!("objdump -d --no-show-raw-insn {program}"));
    let of_function = |code: &str| {
        let (start, name) = code.lines().next()?.strip_suffix(">:")?.split_once(" <")?;
        let restart = format!("jmp    {:x} <", hex(start)?);
        let restarts = code
            .lines()
            .filter_map(|line| line.split_once(":\t").filter(|(_, text)| text.starts_with(&restart)));
        Some((name.to_owned(), count(start) - restarts.map(|(address, _)| count(address)).sum::<u64>()))
    };
    listing.split("\n\n").filter_map(of_function).collect()
}

#[derive(Debug, Default)]
struct Function {
    calls: u64,
    hits: u64,
    is_inlined: bool,
    /// Why some of its sites are left out.
    reasons: BTreeSet<String>,
}

fn answer(scratch: &Scratch, program: &str, glob: &str) -> Value {
    scratch.probedex(&["probe", "-x", program, "--max-probes=99999", "--json", "-D", glob]).json()["probes"]
        [0]
    .take()
}

/// The functions of `app` that `globs` match and that run, held against the calls in `whole`.
fn checked_functions(
    scratch: &Scratch,
    app: &str,
    arguments: &str,
    globs: &[&str],
) -> BTreeMap<String, Function> {
    let (counts, calls) = (instruction_counts(scratch, app, arguments), calls(scratch, "whole", arguments));
    let mut functions = BTreeMap::<String, Function>::new();
    for glob in globs {
        let found = answer(scratch, &format!("./{app}"), glob);
        for site in ["sites", "skipped"].iter().flat_map(|list| found[list].as_array().expect("it is a list"))
        {
            let function =
                functions.entry(site["function"].as_str().expect("it has one").into()).or_default();
            function.is_inlined |= site["inlined"] == true;
            match site["reason"].as_str() {
                Some(reason) => drop(function.reasons.insert(reason.into())),
                None => {
                    function.hits +=
                        site["address"].as_str().and_then(hex).and_then(|at| counts.get(&at)).unwrap_or(&0)
                }
            }
        }
    }
    // Inlining renames the closures inside a function, so those have no counterpart.
    functions.retain(|name, function| {
        function.calls = calls.get(name).copied().unwrap_or(0);
        calls.contains_key(name) && function.calls + function.hits > 0
    });
    for (name, function) in &functions {
        assert!(function.hits <= function.calls, "{name} has false hits: {function:?}");
        let is_said = function.reasons.contains("vanished-calls");
        assert!(function.hits == function.calls || is_said, "{name} silently misses calls: {function:?}");
    }
    functions
}

/// A folder with `source` built as `app`, and without inlining as `whole`.
fn built(go: Go, source: impl AsRef<OsStr>) -> Scratch {
    let scratch = Scratch::new();
    go.build(&scratch, &source, "amd64", &[], "app");
    go.build(&scratch, &source, "amd64", &["-gcflags=all=-l"], "whole");
    scratch
}

fn hidden_calls(go: Go) {
    let scratch = built(go, repository("fixtures/counted/inlined.go"));
    scratch.shell("strip -o thin app");
    for app in ["app", "thin"] {
        let functions = checked_functions(&scratch, app, "", &["main.*", "sort.IntSlice.*"]);
        let counts = |name: &str| (functions[name].hits, functions[name].calls);
        assert_eq!(["main.last", "main.descend"].map(counts), [(20, 20); 2], "{app}");
        assert_eq!(counts("main.note"), (20, 40), "{app}");
        assert_eq!(counts("main.triple").1, 5);
        assert_eq!(functions["main.triple"].reasons.contains("speculated"), go == Go::Newest, "{app}");
        for name in ["main.grow", "main.scale", "main.isLetter"] {
            assert!(functions[name].reasons.is_empty(), "{app}: {name}: {:?}", functions[name]);
        }
    }
    for glob in ["main.*", "sort.*"] {
        assert_eq!(answer(&scratch, "./whole", glob)["skipped"], Value::Array(Vec::new()), "{glob}");
    }
}

/// `least` is how many of a hundred inlined functions have to be counted exactly.
fn gofmt(go: Go, least: usize) {
    let scratch = built(go, "cmd/gofmt");
    scratch.shell("cp \"$(go env GOROOT)/src/go/printer/nodes.go\" input.go; strip -o thin app");
    for app in ["app", "thin"] {
        let functions = checked_functions(&scratch, app, "input.go", &["go/*", "text/*"]);
        let inlined: Vec<&Function> = functions.values().filter(|function| function.is_inlined).collect();
        let exact = inlined.iter().filter(|function| function.hits == function.calls).count();
        println!(
            "{go:?} {app}: of {} functions, {} are inlined and {exact} of those exact",
            functions.len(),
            inlined.len()
        );
        assert!(inlined.len() >= 80 && (app == "thin" || exact * 100 >= inlined.len() * least));
    }
}

cases! {
    hidden_calls_debian: hidden_calls(Go::Debian);
    hidden_calls_newest: hidden_calls(Go::Newest);
    gofmt_debian: gofmt(Go::Debian, 90);
    gofmt_newest: gofmt(Go::Newest, 82);
}
