//! Go programs record their true values, once for each call, and run as they do untraced.

use std::collections::{BTreeSet, HashMap};

use crate::corpus::{ARM64, Kernel, NEWEST, NO_LIMIT, V5_10, V6_1, V6_12};
use crate::expectations::{Session, fixture};
use crate::sample::is_full_sweep;
use crate::support::go::Go;
use crate::support::{Run, Scratch, binary};

fn arch_of(kernel: &Kernel) -> &'static str {
    if kernel.is_arm64() { "arm64" } else { "amd64" }
}

fn record_true_values(kernel: &Kernel) {
    let scratch = Scratch::new();
    let (mut session, mut programs) = (Session::new(&scratch), Vec::new());
    for (go, source) in [(Go::Debian, "values.go"), (Go::Newest, "values.go"), (Go::Newest, "captures.go")] {
        for (build, flags) in [("optimised", &[][..]), ("plain", &["-gcflags=-N -l"])] {
            let name = format!("run-{go:?}-{source}-{build}");
            go.build(&scratch, fixture(source), arch_of(kernel), flags, &name);
            let (file, installed) = (format!("./{name}"), format!("/in/{name}"));
            let target = ["-k", kernel.index(), "-x", &file, "--installed-as", &installed];
            session.add_fixture(source, &target);
            if (source, build) == ("captures.go", "plain") {
                let hits = vec!["first=31 last=34".to_owned(); 2];
                session.add(&target, "main.adder.func1 first=table.cells[0] last=table.cells[3]", Some(hits));
            }
            programs.push(scratch.path(&name));
        }
    }
    session.run(kernel, &programs, "", "for program in run-*; do ./$program; done", "run-");
}

#[test]
fn every_build_records_the_true_values_on_x86() {
    let others: &[&Kernel] = if is_full_sweep() { &[&V5_10, &V6_1, &NEWEST] } else { &[] };
    [&V6_12].iter().chain(others).for_each(|kernel| record_true_values(kernel));
}

#[test]
fn every_build_records_the_true_values_on_arm64() {
    record_true_values(&ARM64);
}

/// The definitions for `spec`, and the functions that have one on a body.
fn probes(scratch: &Scratch, spec: &str) -> (Vec<String>, BTreeSet<String>) {
    let flags = ["probe", NO_LIMIT, "-x", "./server", "--installed-as", "/in/server"];
    let answer = scratch.probedex(&[&flags[..], &["--no-inlines", "--json", "-D", spec]].concat()).json();
    let sites = answer["probes"][0]["sites"].as_array().expect("there are sites").iter();
    let functions =
        sites.map(|site| site["function"].as_str().expect("it is in a function").into()).collect();
    let lines = scratch.probedex(&[&flags[..], &["-D", spec]].concat()).ok();
    (lines.lines().map(Into::into).collect(), functions)
}

fn serve_under_probes(go: Go, kernel: &Kernel) {
    let scratch = Scratch::new();
    go.build(&scratch, fixture("server.go"), arch_of(kernel), &[], "server");
    let symbols = scratch.shell("llvm-nm-19 server | grep -i '^[0-9a-f]* t net/http\\.' | cut -d ' ' -f 3-");
    let (entries, entered) = probes(&scratch, "net/http.* $params");
    let (returns, returning) = probes(&scratch, "net/http.*%return $retval");
    let lacking: Vec<&str> =
        symbols.lines().filter(|&name| !(entered.contains(name) && returning.contains(name))).collect();
    let (all, with_both) = (symbols.lines().count(), symbols.lines().count() - lacking.len());
    println!("{go:?} {}: {with_both} of {all} functions take both probes; not {lacking:?}", arch_of(kernel));
    assert!(all > 900 && with_both * 100 >= all * 98);

    // Each event costs the guest milliseconds, so the probes that have the same fields share one.
    let (mut events, mut definitions) = (HashMap::new(), BTreeSet::new());
    for (kind, lines) in [("entry", entries), ("return", returns)] {
        for line in lines {
            let mut words = line.split(' ').skip(1);
            let place = words.next().expect("a place follows the name");
            let fetches: Vec<&str> =
                words.map(|field| field.split_once('=').expect("it has a name").1).collect();
            let types: Vec<String> =
                fetches.iter().map(|fetch| fetch.rsplit(':').take(1).collect()).collect();
            let next = events.len();
            let number = *events.entry((kind, types)).or_insert(next);
            definitions.insert(format!("p:http/{kind}{number} {place} {}\n", fetches.join(" ")));
        }
    }
    let script = "set -e; tracing=/sys/kernel/tracing
        dd if=definitions bs=64M status=none >> $tracing/dynamic_events
        echo 1 > $tracing/events/http/enable
        ifconfig lo up
        ./server
        for kind in entry return; do grep -cE \" ${kind}[0-9]+ +[1-9]\" $tracing/uprobe_profile; done";
    let files =
        [scratch.path("server"), scratch.write("definitions", definitions.into_iter().collect::<String>())];
    let output = Run::of(&mut kernel.guest(&scratch.write("script", script), &files)).ok();
    let [served, fired @ ..] = &output.lines().collect::<Vec<_>>()[..] else {
        panic!("the guest said nothing")
    };
    assert_eq!(*served, "served 20 of 20", "{output}");
    assert!(
        fired.len() == 2 && fired.iter().all(|count| count.parse().is_ok_and(|count: u32| count > 150)),
        "{output}"
    );
}

#[test]
fn a_server_with_probes_on_all_of_net_http_serves_every_request() {
    serve_under_probes(Go::Debian, &V6_12);
    if is_full_sweep() {
        serve_under_probes(Go::Newest, &V6_12);
        Go::BOTH.into_iter().for_each(|go| serve_under_probes(go, &ARM64));
    }
}

#[test]
fn trace_shows_strings_and_pairs_each_return_with_its_entry_by_goroutine() {
    let scratch = Scratch::new();
    for go in Go::BOTH {
        go.build(&scratch, fixture("goroutines.go"), "amd64", &[], &format!("run-{go:?}"));
    }
    scratch.shell(&format!("strip -o probedex '{}'", binary().display()));
    let files = ["run-Debian", "run-Newest", "probedex"].map(|name| scratch.path(name));
    let script = r#"set -e; export HOME=/tmp
        for program in ./run-*; do
            ./probedex trace --json -o events -x $program 'main.serve%return n path reply err' --if 'n < 20 && reply != "/a"' -- $program
            cat events; echo end
        done"#;
    let output = Run::of(&mut V6_12.guest(&scratch.write("script", script), &files)).ok();
    assert_eq!(output.matches("end\n").count(), 2, "{output}");
    for run in output.split_terminator("end\n") {
        let calls: BTreeSet<String> =
            run.lines().filter(|line| line.starts_with("call ")).map(Into::into).collect();
        let mut traced = BTreeSet::new();
        for line in run.lines().filter(|line| line.starts_with('{')) {
            let event: serde_json::Value = serde_json::from_str(line).expect(line);
            let (values, n) = (&event["values"], event["values"]["n"].as_u64().expect(line) as usize);
            let path = &"/a\0b/0123456789abcdefghijklmnopqrstuvwxyz"[..5 + n];
            assert_eq!(values["path"], path, "{line}");
            assert_eq!(values["reply"], if n % 2 == 0 { &path[1..] } else { "" }, "{line}");
            assert_eq!(values["err"] == "0x0", n % 2 == 0, "{line}");
            assert!(traced.insert(format!("call {} {n}", event["goroutine"])), "{line}");
        }
        assert_eq!((traced.len(), &traced), (20, &calls), "{run}");
    }
}

#[test]
fn trace_shows_the_elements_that_a_slice_has_and_no_others() {
    let cases = [
        (
            "slice=main.stock counts first=counts[0] third=counts[2]",
            ["counts=[7, 8, 9] first=7 third=9", "counts=[7] first=7 third=(absent)"],
        ),
        (
            "nested=main.stock item.ID item.Name item.Tags tag=item.Tags[1]",
            [r#"ID=5 Name="pen" Tags=["new", "blue"] tag="blue""#, r#"ID=6 Name="ink" Tags=[] tag=(absent)"#],
        ),
        (
            "sizes=main.stock big=kind==Big prices=len(prices) orders=len(orders) room=cap(orders)",
            ["big=1 prices=2 orders=0 room=4", "big=0 prices=0 orders=1 room=4"],
        ),
        ("result=main.stock%return $retval n=len(counts)", ["$retval=[8, 9] n=3", "$retval=[] n=1"]),
    ];
    let scratch = Scratch::new();
    for go in Go::BOTH {
        go.build(&scratch, fixture("elements.go"), "amd64", &[], &format!("run-{go:?}"));
    }
    scratch.shell(&format!("strip -o probedex '{}'", binary().display()));
    let files = ["run-Debian", "run-Newest", "probedex"].map(|name| scratch.path(name));
    let specs = cases.map(|(spec, _)| format!("'{spec}'")).join(" ");
    let script = format!(
        "set -e; export HOME=/tmp
         for program in ./run-*; do
             ./probedex trace -o events -x $program {specs} -- $program
             cat events; echo end
         done"
    );
    let output = Run::of(&mut V6_12.guest(&scratch.write("script", script), &files)).ok();
    assert_eq!(output.matches("end\n").count(), 2, "{output}");
    for run in output.split_terminator("end\n") {
        for (spec, expected) in cases {
            let event = format!(" {}", spec.split_once('=').expect("it names its event").0);
            let hits = run.lines().filter_map(|line| Some(line.split_once(&event)?.1.split_once(' ')?.1));
            assert_eq!(Vec::from_iter(hits), expected, "{run}");
        }
    }
}
