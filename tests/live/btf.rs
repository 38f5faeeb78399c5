//! With no index and no DWARF in the guest, the running kernel's BTF and kallsyms answer.

use serde_json::{Value, json};

use crate::guest::KERNELS;
use crate::support::Run;

/// The `values` of each event that a step of `trace --json` printed.
fn values(step: Run) -> Vec<Value> {
    let notices = step.stderr.lines().filter(|line| line.contains("BTF and kallsyms")).count();
    assert_eq!(notices, 1, "{}", step.stderr);
    let event = |line| serde_json::from_str::<Value>(line).expect(line)["values"].take();
    step.ok().lines().map(event).collect()
}

#[test]
fn the_first_command_records_the_true_values() {
    for kernel in &*KERNELS {
        let inode: u64 = kernel.step("btf-inode").ok().trim().parse().unwrap();
        assert_eq!(values(kernel.step("btf-trace")), vec![json!({ "count": 123, "i_ino": inode }); 2]);
        assert_eq!(values(kernel.step("btf-return")), [json!({ "result": 123 })]);
    }
}

#[test]
fn a_module_that_is_loaded_later_is_indexed_too() {
    for kernel in &*KERNELS {
        kernel.step("btf-module-unloaded").fails(1, &["no module called dummy"]);
        if kernel.version == "5.10" {
            kernel.step("btf-module").fails(1, &["no BTF", "-cloud-amd64-dbg"]);
        } else {
            assert_eq!(values(kernel.step("btf-module")), [json!({ "name": "dummy1", "new_carrier": true })]);
        }
        assert_eq!(values(kernel.step("btf-module-raw")), [json!({ "on": 1, "devices": 2 })]);
    }
}

#[test]
fn check_needs_no_cache() {
    for kernel in &*KERNELS {
        let step = kernel.step("btf-uncached");
        assert!(step.stderr.contains("the cache cannot be written"), "{}", step.stderr);
        assert!(step.ok().ends_with("vfs_write count  ok\n"));
    }
}

#[test]
fn what_the_kernel_keeps_back_gets_a_clear_message() {
    for kernel in &*KERNELS {
        kernel.step("btf-hidden").fails(1, &["/proc/kallsyms", "kptr_restrict"]);
        kernel.step("btf-unprivileged").fails(1, &["as root"]);
    }
}
