//! The probes that a file of `fixtures/traced` asks for, and the hits that it says they get.
//!
//! `//> [OPTION…] SPEC` asks for a probe. Each `//= FIELDS` after it is one hit, in order, as the
//! kernel's trace prints it. `NAME=*` is a field that holds garbage.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::corpus::{Kernel, NO_LIMIT};
use crate::support::{Run, Scratch, repository};

struct Check {
    title: String,
    /// `None` takes one hit or none, with any fields.
    hits: Option<Vec<String>>,
}

/// Probes that are traced together in one guest.
pub struct Session<'a> {
    pub scratch: &'a Scratch,
    checks: Vec<Check>,
    definitions: String,
    faults: String,
}

pub fn fixture(name: &str) -> PathBuf {
    repository("fixtures/traced").join(name)
}

impl<'a> Session<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self { scratch, checks: Vec::new(), definitions: String::new(), faults: String::new() }
    }

    /// Adds the probes that the fixture `name` asks for. `target` is the options that name the index.
    pub fn add_fixture(&mut self, name: &str, target: &[&str]) {
        let source = std::fs::read_to_string(fixture(name)).expect(name);
        for block in source.split("\n//> ").skip(1) {
            let mut lines = block.lines();
            let request = lines.next().expect("a spec follows");
            let hits = lines.map_while(|line| line.strip_prefix("//=")).map(|hit| hit.trim().into());
            self.add(target, request, Some(hits.collect()));
        }
    }

    pub fn add(&mut self, target: &[&str], request: &str, hits: Option<Vec<String>>) {
        let (options, spec): (Vec<&str>, Vec<&str>) =
            request.split(' ').partition(|word| word.starts_with("--"));
        let title = format!("{} {request}", target.last().expect("a target is named"));
        let spec = format!("traced:check{}={}", self.checks.len(), spec.join(" "));
        let run = self.scratch.probedex(&[&["probe", NO_LIMIT], target, &options, &["-D", &spec]].concat());
        if run.code == Some(0) {
            self.definitions += &run.stdout;
            self.checks.push(Check { title, hits });
        } else {
            self.faults += &format!("{title}\n{}", run.stderr);
        }
    }

    /// Runs `setup`, sets the probes, and runs `work`. Returns how many hits the processes whose
    /// names start with `process` had, after checking them.
    pub fn run(
        mut self,
        kernel: &Kernel,
        files: &[PathBuf],
        setup: &str,
        work: &str,
        process: &str,
    ) -> usize {
        let script = format!(
            "set -e
             {setup}
             tracing=/sys/kernel/tracing
             while read -r line; do echo \"$line\" >> $tracing/dynamic_events || echo \"refused: $line\"; done < definitions
             echo 16384 > $tracing/buffer_size_kb
             echo 1 > $tracing/events/traced/enable
             {work}
             echo 0 > $tracing/tracing_on
             grep '^ *{process}' $tracing/trace"
        );
        let files = [files, &[self.scratch.write("definitions", &self.definitions)]].concat();
        let mut guest = kernel.guest(&self.scratch.write("script", script), &files);
        let trace = Run::of(guest.env("VM_APPEND", "cpufreq.off=1")).ok();
        assert!(!trace.contains("refused: "), "{trace}");
        let mut hits = HashMap::<usize, Vec<String>>::new();
        for (number, fields) in trace.lines().filter_map(parse_hit) {
            hits.entry(number).or_default().push(fields.into());
        }
        for (number, check) in self.checks.iter().enumerate() {
            let found = hits.get(&number).cloned().unwrap_or_default();
            if check.hits.as_ref().map_or(found.len() > 1, |expected| !are_hits(expected, &found)) {
                self.faults +=
                    &format!("{}\n  expected {:?}\n  recorded {found:?}\n", check.title, check.hits);
            }
        }
        assert!(self.faults.is_empty(), "{}", self.faults);
        println!("{} probes recorded the true values", self.checks.len());
        hits.values().map(Vec::len).sum()
    }
}

fn are_hits(expected: &[String], found: &[String]) -> bool {
    let is_field = |expected: &&str, found: &&str| {
        expected == found
            || expected.strip_suffix("=*").is_some_and(|name| found.split('=').next() == Some(name))
    };
    let is_hit = |(expected, found): (&String, &String)| {
        let [expected, found] = [expected, found].map(|hit| hit.split(' ').collect::<Vec<_>>());
        expected.len() == found.len() && expected.iter().zip(&found).all(|(one, other)| is_field(one, other))
    };
    expected.len() == found.len() && expected.iter().zip(found).all(is_hit)
}

/// The number and the fields of `…: checkNUMBER[_SUFFIX]: (PLACE) FIELDS`.
fn parse_hit(line: &str) -> Option<(usize, &str)> {
    let (event, rest) = line.split_once(": check")?.1.split_once(": (")?;
    Some((event.split('_').next()?.parse().ok()?, rest.split_once(')')?.1.trim()))
}
