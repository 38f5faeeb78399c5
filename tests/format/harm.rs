//! Format 1 has no record of the instructions on which a probe does harm.

use crate::format_1;
use crate::support::{Scratch, toy_kernel};

/// By objdump, these are the toy kernel's six-byte instructions that are no jumps, as a `cs call` is.
const SIX_BYTES: [&str; 3] = ["vfs_read+18", "vfs_read+37", "__kmalloc+39"];

#[test]
fn format_1_leaves_out_what_could_be_a_six_byte_call() {
    let scratch = Scratch::new();
    for spec in SIX_BYTES.into_iter().chain(["0xffffffff810001d7", "_stext+471"]) {
        scratch
            .probedex(&["probe", "-k", &format_1(), "-D", spec])
            .fails(1, &["old-index", "index the binary"]);
        scratch.probedex(&["probe", "-k", &toy_kernel(), "-D", spec]).ok();
    }
}

#[test]
fn format_1_gives_every_entry() {
    let scratch = Scratch::new();
    let entries = |index: &str| scratch.probedex(&["probe", "-k", index, "--no-inlines", "-D", "*"]).ok();
    let (old, new) = (entries(&format_1()), entries(&toy_kernel()));
    assert_eq!(old.lines().count(), 8);
    assert_eq!(new.lines().find(|line| !old.contains(line)), None);
}
