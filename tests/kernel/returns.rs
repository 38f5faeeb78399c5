//! A kernel return probe records every return on a busy machine.

use crate::corpus::{Kernel, NO_LIMIT, on_all_kernels, on_debian_x86_kernels};
use crate::support::{Run, Scratch};

const READERS: usize = 400;

on_all_kernels!(hundreds_of_blocked_calls_are_all_seen_to_return);
fn hundreds_of_blocked_calls_are_all_seen_to_return(kernel: &Kernel) {
    let scratch = Scratch::new();
    let source = crate::expectations::fixture("readers.c");
    let compiler = if kernel.is_arm64() { "aarch64-linux-gnu-gcc" } else { "gcc" };
    Run::of(scratch.command(compiler).args(["-O1", "-static", "-o", "readers"]).arg(source)).ok();
    let mut definitions = kernel.probe(&["-D", "busy:kprobe=ksys_read%return got=$retval"]).ok();
    let has_fprobes = kernel.open().image().features.has(probedex_schema::Feature::Fprobes);
    if has_fprobes {
        definitions += &kernel.probe(&["--fprobe", "-D", "busy:fprobe=vfs_read%return got=$retval"]).ok();
    }
    let script = format!(
        "set -e
         tracing=/sys/kernel/tracing
         while read -r line; do echo \"$line\" >> $tracing/dynamic_events; done < definitions
         echo 1 > $tracing/events/busy/enable
         ./readers {READERS}
         echo 0 > $tracing/tracing_on
         # Otherwise grep's own reads would keep the trace growing.
         echo 0 > $tracing/tracing_on
         grep '^ *readers-' $tracing/trace"
    );
    let files = [scratch.write("definitions", definitions), scratch.path("readers")];
    let trace = Run::of(&mut kernel.guest(&scratch.write("script", script), &files)).ok();
    let count = |event| trace.lines().filter(|line| line.contains(event) && line.ends_with(" got=3")).count();
    assert_eq!(count("kprobe__return"), READERS);
    assert_eq!(count("fprobe__return"), if has_fprobes { READERS } else { 0 });
}

on_debian_x86_kernels!(a_function_that_does_not_come_back_takes_no_return_probe, arm64 ARM64);
fn a_function_that_does_not_come_back_takes_no_return_probe(kernel: &Kernel) {
    let powers_down = if kernel.is_arm64() { "psci_system_suspend" } else { "acpi_hw_legacy_sleep" };
    kernel.probe(&["-D", &format!("{powers_down}%return")]).fails(1, &["[no-return-probe]"]);
    kernel.probe(&["-D", "cpu_startup_entry%return"]).fails(1, &["[never-returns]"]);
}

#[test]
fn many_return_probes_share_the_memory_of_a_request() {
    let kernel = &crate::corpus::V6_12;
    let command_of_first = |specs: &[&str]| {
        let lines = kernel.probe(&[&[NO_LIMIT, "-D", "vfs_read%return"], specs].concat()).ok();
        (lines.split(':').next().expect("there is a line").to_owned(), lines.lines().count())
    };
    assert_eq!(command_of_first(&[]).0, "r4096");
    assert!(matches!(command_of_first(&["-D", "tcp_*%return"]), (command, 257..=512) if command == "r1024"));
    assert!(matches!(command_of_first(&["-D", "*%return"]), (command, 4097..) if command == "r"));
}
