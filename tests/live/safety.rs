//! What is refused, with what advice, and that it leaves the kernel as it was.

use crate::guest::{KERNELS, Kernel};
use crate::support::Run;

/// The session runs these steps between the two listings that this compares.
#[track_caller]
fn refused(kernel: &Kernel, step: &str, code: i32, words: &[&str]) {
    kernel.step(step).fails(code, words);
    assert_eq!(kernel.step("after-refusals").ok(), kernel.step("added").ok());
}

#[test]
fn an_index_of_another_build_is_refused_with_both_build_ids() {
    for kernel in &*KERNELS {
        let of_both = |name| [kernel.build_id(name), kernel.other().build_id(name)];
        for (step, [one, other]) in [
            ("wrong-kernel", of_both("vmlinux")),
            ("wrong-kernel-list", of_both("vmlinux")),
            ("wrong-module", of_both("dummy.ko")),
            ("wrong-program", [kernel.build_id("traced"), kernel.build_id("traced-other")]),
        ] {
            refused(kernel, step, 1, &["another build", &one, &other]);
        }
    }
}

#[test]
fn a_build_that_cannot_be_checked_is_refused() {
    for kernel in &*KERNELS {
        kernel.step("module-unloaded").fails(1, &["not loaded", "modprobe dummy"]);
        refused(kernel, "no-build-id", 1, &["--build-id"]);
        refused(kernel, "debug-file", 1, &["segments lie elsewhere"]);
    }
}

#[test]
fn a_name_in_use_needs_force() {
    for kernel in &*KERNELS {
        refused(kernel, "add-again", 1, &["event \"vfs_write\" already exists", "-f"]);
        refused(kernel, "add-theirs", 1, &["event \"theirs\" already exists"]);
    }
}

#[test]
fn a_batch_whose_last_line_fails_leaves_nothing_and_gives_the_kernels_reason() {
    for kernel in &*KERNELS {
        let words = ["p:sched/sched_switch dummy:", "already used by another event", "nothing was added"];
        refused(kernel, "last-line-fails", 1, &words);
    }
}

#[test]
fn an_add_whose_result_cannot_be_written_is_taken_back() {
    for kernel in &*KERNELS {
        refused(kernel, "output-fails", 1, &["cannot write /missing/out.json", "nothing was added"]);
    }
}

#[test]
fn an_interrupted_add_is_taken_back_and_dies_of_the_signal() {
    for kernel in &*KERNELS {
        for (signal, number) in [("HUP", 1), ("INT", 2), ("TERM", 15)] {
            refused(
                kernel,
                &format!("interrupt-{signal}"),
                128 + number,
                &["interrupted; nothing was added"],
            );
        }
    }
}

#[test]
fn each_obstacle_gets_its_advice() {
    for kernel in &*KERNELS {
        refused(
            kernel,
            "busy",
            1,
            &["is busy", "echo 0 > /sys/kernel/tracing/events/probe/vfs_write/enable"],
        );
        kernel.step("unprivileged").fails(1, &["run as root"]);
        kernel.step("lockdown").fails(1, &["lockdown=confidentiality"]);
        kernel.step("unmounted").fails(1, &["mount -t tracefs"]);
    }
}

/// What a step did on each kernel. Unlike the others, 5.10 drops all but one of a busy event's probes when
/// it is asked to remove the event.
fn busy_step(name: &str) -> [Run; 4] {
    KERNELS.each_ref().map(|kernel| kernel.step(name))
}

#[track_caller]
fn check_busy_output(step: &str, expected: &str) {
    assert_eq!(busy_step(step).map(|run| run.ok()), [expected; 4], "{step}");
}

#[test]
fn a_busy_event_keeps_all_its_probes_and_the_advice_frees_it() {
    for (case, words) in [
        ("in-instance", ["it is enabled", "their own"]),
        ("with-triggers", ["it has a trigger, and it is enabled", "!stacktrace"]),
        ("named-by-trigger", ["another event's trigger", "sched_kthread_stop"]),
    ] {
        busy_step(case).into_iter().for_each(|run| run.fails(1, &words));
        check_busy_output(&format!("{case}-probes"), "3\n");
        check_busy_output(&format!("{case}-advice"), "");
        check_busy_output(&format!("{case}-freed"), "");
    }
    for kernel in KERNELS.iter().filter(|kernel| kernel.has_histograms()) {
        kernel.step("with-triggers").fails(1, &["!hist:keys=n"]);
    }
}

#[test]
fn an_event_that_perf_has_open_keeps_all_its_probes() {
    for (case, probes) in [("perf-several", "3\n"), ("perf-program", "2\n")] {
        busy_step(case).into_iter().for_each(|run| run.fails(1, &["is busy: perf or a BPF program"]));
        check_busy_output(&format!("{case}-probes"), probes);
    }
    check_busy_output("perf-elsewhere", "");
    check_busy_output("perf-gone", "");
}

/// This needs a real root and a real user, which only the guest is sure to have.
#[test]
fn root_leaves_a_users_files_and_cache_theirs() {
    for kernel in &*KERNELS {
        kernel.step("root-index").ok();
        kernel.step("root-query").ok();
        assert_eq!(kernel.step("root-modes").ok(), "600\n600\n");
        // The home, two outputs, two folders of the cache, an index and the list of its inputs.
        assert_eq!(kernel.step("root-owners").ok(), "65534:65533\n".repeat(7));
        kernel.step("not-writable").fails(1, &["cannot write /tmp/home/roots.txt", "Permission denied"]);
        assert!(kernel.step("user-clears").stderr.starts_with("removed 1 file"));
    }
}
