//! `probedex trace`. `steps.sh` runs it on the jobs of `workload.c`, whose source gives the expected values.

mod questions;
mod safety;
mod stacks;
mod subjects;
mod values;

use serde_json::Value;

use crate::guest::{KERNELS, Kernel};

/// Runs `check` on every kernel.
fn on_each_kernel(check: impl Fn(&Kernel)) {
    for kernel in &*KERNELS {
        println!("on {}", kernel.version);
        check(kernel);
    }
}

/// The objects that a step has printed, one on each line. It has to have succeeded.
#[track_caller]
fn objects(kernel: &Kernel, step: &str) -> Vec<Value> {
    kernel.step(step).ok().lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// The value `name` of each of a step's objects.
#[track_caller]
fn values_named(kernel: &Kernel, step: &str, name: &str) -> Vec<Value> {
    objects(kernel, step).iter().map(|event| event["values"][name].clone()).collect()
}

/// Each line of a step's text without its time and its PID, and with single spaces.
#[track_caller]
fn event_lines(kernel: &Kernel, step: &str) -> Vec<String> {
    let shorten = |line: &str| {
        let mut words: Vec<&str> = line.split_whitespace().collect();
        assert!(words.remove(2).parse::<u32>().is_ok() && words.remove(0).parse::<f64>().is_ok(), "{line}");
        words.join(" ")
    };
    kernel.step(step).ok().lines().map(shorten).collect()
}

/// The number of the line of `workload.c` that has `comment`.
fn line_with(comment: &str) -> usize {
    include_str!("workload.c").lines().position(|line| line.contains(comment)).expect("the comment is there")
        + 1
}

/// The number that comes after `words` in a message.
#[track_caller]
fn number_after(message: &str, words: &str) -> usize {
    let rest = message.split_once(words).unwrap_or_else(|| panic!("no {words:?} in: {message}")).1;
    rest.split_whitespace().next().and_then(|number| number.parse().ok()).expect(message)
}
