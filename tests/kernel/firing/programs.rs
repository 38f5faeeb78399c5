//! Uprobes on every instruction that takes one, in a program that checks its own results.

use std::collections::BTreeSet;

use super::forms::{disassemble, sizes};
use super::{build, fixture, parts, plan};
use crate::corpus::{Kernel, on_all_kernels};
use crate::support::{Run, Scratch, repository};

/// Every other probe is set in each of two rounds as well, since a probe on the next instruction can hide
/// what the first one does.
const SCRIPT: &str = "set -e
    tracing=/sys/kernel/tracing
    ./feed < definitions
    for events in even odd '*'; do
        for event in $tracing/events/fire/$events/enable; do echo 1 > $event; done
        echo \"== $events\"
        ./forms
        echo 0 > $tracing/events/fire/enable
    done
    echo '== hits'
    cat $tracing/uprobe_profile";

on_all_kernels!(no_probe_harms_the_program);
fn no_probe_harms_the_program(kernel: &Kernel) {
    let scratch = Scratch::new();
    let program = build(kernel, &scratch, &fixture("forms.c")).display().to_string();
    let symbols = sizes(&program);
    let functions: Vec<&str> =
        symbols.keys().map(String::as_str).filter(|name| name.starts_with("form_")).collect();
    let instructions = disassemble(&program, &functions);
    let never_run = ["ud2", "udf"];
    let running = instructions.iter().filter(|instruction| !never_run.contains(&instruction.form.as_str()));
    let specs: Vec<String> = running.map(|instruction| instruction.place()).collect();
    let places: BTreeSet<String> =
        plan::places(&["-x", &program, "--installed-as", "/in/forms"], &specs).into_iter().collect();
    assert!(places.len() * 10 > specs.len() * 7, "{} of {} take a probe", places.len(), specs.len());
    let definitions = places.iter().zip(["even", "odd"].iter().cycle());
    let definitions: String = definitions.map(|(place, event)| format!("p:fire/{event} {place}\n")).collect();

    let files = [
        program.into(),
        scratch.write("definitions", definitions),
        build(kernel, &scratch, &repository("tests/tools/feed.c")),
    ];
    let cpu = if kernel.is_arm64() { "max,pauth-impdef=on" } else { "max" };
    let output = Run::of(kernel.guest(&scratch.write("script", SCRIPT), &files).env("VM_CPU", cpu)).ok();
    let parts = parts(&output);
    for round in ["even", "odd", "*"] {
        let faults: Vec<&str> = parts[round].lines().filter(|line| !line.ends_with(" right")).collect();
        assert_eq!((parts[round].lines().count(), faults), (functions.len(), vec![]), "{round}");
    }
    let hits: Vec<&str> = parts["hits"].lines().filter_map(|line| line.split_whitespace().last()).collect();
    assert_eq!(hits.len(), places.len());
    let miscounted: Vec<_> = places.iter().zip(hits).filter(|&(_, hits)| hits != "2").collect();
    assert_eq!(miscounted, [], "each probe is set in two rounds");
    println!("{} probes on {} instructions fired", places.len(), specs.len());
}
