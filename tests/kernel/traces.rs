//! Kprobes on known system calls record the true values.

use std::path::PathBuf;

use crate::corpus::{Kernel, on_all_kernels, on_x86_kernels};
use crate::expectations::{Session, fixture};
use crate::support::{Run, Scratch};

pub fn build(kernel: &Kernel, scratch: &Scratch, name: &str) -> PathBuf {
    let compiler = if kernel.is_arm64() { "aarch64-linux-gnu-gcc" } else { "gcc" };
    let source = fixture(&format!("{name}.c"));
    Run::of(scratch.command(compiler).args(["-O1", "-Wall", "-Werror", "-static", "-o", name]).arg(source))
        .ok();
    scratch.path(name)
}

on_all_kernels!(every_kind_of_expression_records_the_true_value);
fn every_kind_of_expression_records_the_true_value(kernel: &Kernel) {
    let scratch = Scratch::new();
    let mut session = Session::new(&scratch);
    session.add_fixture("calls.c", &["-k", kernel.index()]);
    let mut expect =
        |request, hit: &str| session.add(&["-k", kernel.index()], request, Some(vec![hit.into()]));
    // Clang keeps no parameter of this inlined copy.
    if !kernel.is_extra() {
        expect("new_sync_write filp->f_inode->i_size len:u", "i_size=4242 len_u=13");
    }
    if kernel.is_arm64() {
        expect("vfs_write raw=%x2:u32", "raw=13");
    } else {
        expect("vfs_write raw=%dx:u32", "raw=13");
        // A static whose name two other files use too. Reading /proc/cpuinfo gets there.
        expect("--no-inlines cpufreq_quick_get off", "off=1");
    }
    let setup = "hostname known-host; echo 31234 > /proc/sys/kernel/overflowuid; echo 131072 > /proc/sys/fs/pipe-max-size";
    session.run(kernel, &[build(kernel, &scratch, "calls")], setup, "./calls", "calls");
}

/// Functions without loops that `calls.c` runs once.
const RUN_ONCE: [&str; 4] = ["vfs_write", "ksys_pwrite64", "__inet_bind", "create_pipe_files"];

on_all_kernels!(no_line_fires_twice_in_one_execution);
fn no_line_fires_twice_in_one_execution(kernel: &Kernel) {
    let scratch = Scratch::new();
    let mut session = Session::new(&scratch);
    for function in RUN_ONCE {
        let listing = kernel.probe(&["--json", "-L", function]).json();
        // Where the source is at hand, the other lines are listed too.
        let lines = listing["listings"][0]["lines"].as_array().expect("a listing has lines");
        for line in lines.iter().filter(|line| line["probeable"] == true) {
            session.add(&["-k", kernel.index()], &format!("{function}:{}", line["number"]), None);
        }
    }
    let hits = session.run(kernel, &[build(kernel, &scratch, "calls")], "", "./calls", "calls");
    assert!(hits > 50, "only {hits} lines ran");
}

// On arm64, what follows these labels is too close to a lock's atomic instruction to take a probe.
on_x86_kernels!(a_site_on_a_jump_label_fires_once_however_the_branch_is_set);
fn a_site_on_a_jump_label_fires_once_however_the_branch_is_set(kernel: &Kernel) {
    let scratch = Scratch::new();
    let mut session = Session::new(&scratch);
    session.add_fixture("labels.c", &["-k", kernel.index()]);
    let work =
        "./labels; for group in task sched signal; do echo 1 > $tracing/events/$group/enable; done; ./labels";
    session.run(kernel, &[build(kernel, &scratch, "labels")], "", work, "labels");
}
