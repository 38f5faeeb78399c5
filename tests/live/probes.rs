//! Adding, tracing, listing and deleting.

use serde_json::json;

use crate::guest::{KERNELS, records};
use crate::support::Run;

/// The report of a step that has to succeed with nothing on stdout.
#[track_caller]
fn report(step: Run) -> String {
    let stderr = step.stderr.clone();
    assert_eq!(step.ok(), "");
    stderr
}

fn added(lines: &[&str], last: &str, trace: &str) -> String {
    let (plural, lines) = (if lines.len() > 1 { "s" } else { "" }, lines.join("\n  "));
    format!(
        "Added new event{plural}:\n  {lines}\n\nYou can now use it in all perf tools, such as:\n\n\tperf record -e {last} -aR sleep 1\n\n\
         Or see its hits in one command, which needs no --add:\n\n\tprobedex trace -k kernel.db {trace}\n\n"
    )
}

#[test]
fn every_kind_of_probe_records_the_true_values_once() {
    for kernel in &*KERNELS {
        let trace = kernel.step("trace").ok();
        for (task, event, fields) in [
            ("traced", "vfs_write", "count=0x7 text=\"a greeting\""),
            ("traced", "__do_sys_umask", "mask=83"),
            ("traced", "vfs_write__return", "arg1=7"),
            ("sh", "dummy_change_carrier", "name=\"dummy0\" new_carrier=0x0 numdummies=2"),
            ("traced", "greet", "round=7 name_string=\"a greeting\""),
            ("traced", "greet__return", "arg1=7"),
        ] {
            assert_eq!(records(&trace, task, event), [fields], "{event} on {} in\n{trace}", kernel.version);
        }
    }
}

#[test]
fn an_add_reports_in_the_shape_of_perf() {
    for kernel in &*KERNELS {
        let function = "probe:vfs_write      (on vfs_write with count text=buf:ustring)";
        assert_eq!(
            report(kernel.step("add-function")),
            added(&[function], "probe:vfs_write", "'vfs_write count text=buf:ustring'")
        );
        assert!(report(kernel.step("add-return")).contains("(on vfs_write%return with $retval)\n"));
        assert!(
            report(kernel.step("add-module")).contains("(on dummy_change_carrier in dummy with dev->name")
        );
        let program = [
            "probe_traced:greet   (on greet in /in/traced with round name:string)",
            "probe_traced:greet__return (on greet%return in /in/traced with $retval)",
        ];
        assert_eq!(
            report(kernel.step("add-program")),
            added(&program, "probe_traced:greet__return", "-x traced.db 'greet%return $retval'")
        );
        assert_eq!(report(kernel.step("quiet-add")), "");
    }
}

#[test]
fn a_dry_run_reports_and_changes_nothing() {
    for kernel in &*KERNELS {
        let line = "probe:vfs_write      (on vfs_write with count)";
        assert_eq!(report(kernel.step("dry-add")), added(&[line], "probe:vfs_write", "'vfs_write count'"));
        assert_eq!(kernel.step("after-dry-add").ok(), kernel.step("before").ok());
        let removed = "Removed event: probe:vfs_write\nRemoved event: probe:vfs_write__return\n";
        assert_eq!(report(kernel.step("dry-delete")), removed);
        assert_eq!(kernel.step("after-refusals").ok(), kernel.step("added").ok());
    }
}

#[test]
fn a_list_maps_places_back_to_the_source() {
    for kernel in &*KERNELS {
        let list = kernel.step("list").ok();
        let mut lines: Vec<&str> = list.lines().collect();
        // The inline has a copy for each ABI.
        lines.dedup();
        let (in_kernel, in_program) = lines.split_at(lines.len() - 2);
        let expected = [
            "  other:theirs         (on do_sys_openat2@fs/open.c)",
            "  probe:__do_sys_umask (on __do_sys_umask@kernel/sys.c with mask)",
            "  probe:dummy_change_carrier (on dummy_change_carrier@drivers/net/dummy.c in dummy with name new_carrier numdummies)",
            "  probe:vfs_write      (on vfs_write@fs/read_write.c with count text)",
            "  probe:vfs_write__return (on vfs_write%return@fs/read_write.c with arg1)",
        ];
        assert_eq!(in_kernel, expected, "{}", kernel.version);
        assert!(in_program[0].starts_with("  probe_traced:greet   (on greet@"), "{list}");
        assert!(
            in_program[0].ends_with("tests/live/traced.c in /in/traced with round name_string)"),
            "{list}"
        );
        assert!(in_program[1].contains("(on greet%return@"), "{list}");
    }
}

#[test]
fn a_list_needs_no_index() {
    for kernel in &*KERNELS {
        let list = kernel.step("list-bare").ok();
        for part in [
            "(on vfs_write with count text)",
            "(on vfs_write%return with arg1)",
            "(on __x64_sys_umask",
            "(on dummy_change_carrier in dummy with ",
            "  probe_traced:greet   (on 0x",
        ] {
            assert!(list.contains(part), "{part} in\n{list}");
        }
    }
}

#[test]
fn each_command_speaks_json() {
    for kernel in &*KERNELS {
        let list = kernel.step("list-json").json();
        let probes = list["probes"].as_array().expect("a list");
        assert!(probes.iter().all(|probe| probe["group"] != "other"));
        let greet = probes.iter().find(|probe| probe["event"] == "greet").expect("it is listed");
        let line =
            include_str!("traced.c").lines().position(|line| line.contains("long greet(")).map(|at| at + 1);
        let found = ["kind", "path", "function", "line", "arguments"].map(|key| &greet[key]);
        assert_eq!(json!(found), json!(["uprobe", "/in/traced", "greet", line, ["round", "name_string"]]));

        assert_eq!(kernel.step("force").json()["probes"][0]["sites"][0]["event"], "vfs_write_1");
        let removed = json!([{"group": "probe", "event": "vfs_write_1"}, {"group": "probe_anonymous", "event": "main"}]);
        assert_eq!(kernel.step("delete-json").json()["removed"], removed);
    }
}

#[test]
fn a_delete_leaves_the_events_of_others() {
    for kernel in &*KERNELS {
        let names = "probe:vfs_write probe:__do_sys_umask probe:vfs_write__return probe:dummy_change_carrier \
                     probe_traced:greet probe_traced:greet__return";
        let removed: String = names.split(' ').map(|name| format!("Removed event: {name}\n")).collect();
        assert_eq!(report(kernel.step("delete")), removed);
        let before = kernel.step("before").ok();
        assert!(before.contains("other/theirs"), "{before}");
        assert_eq!(before.contains("their_synthetic"), kernel.has_histograms(), "{before}");
        assert_eq!(kernel.step("after-delete").ok(), before);
        kernel.step("delete-nothing").fails(1, &["no event matches nothing*"]);
    }
}

#[test]
fn the_older_files_serve_where_dynamic_events_is_absent() {
    for kernel in &*KERNELS {
        report(kernel.step("older-add"));
        let list = kernel.step("older-list").ok();
        let names: Vec<_> = list.lines().filter_map(|line| line.split_whitespace().next()).collect();
        assert_eq!(names, ["other:theirs", "probe:vfs_read", "probe_traced:main"]);
        report(kernel.step("older-delete"));
        assert_eq!(kernel.step("after-older").ok(), kernel.step("before").ok());
    }
}

#[test]
fn fprobes_work_on_a_kernel_that_has_them() {
    for kernel in &*KERNELS {
        if !kernel.is_recent() {
            kernel.step("fprobe-add").fails(1, &["no fprobe events"]);
            continue;
        }
        let trace = kernel.step("fprobe-trace").ok();
        assert_eq!(records(&trace, "traced", "in"), ["count=0x7"], "{trace}");
        assert_eq!(records(&trace, "traced", "out__return"), ["arg1=7"], "{trace}");
        assert!(kernel.step("fprobe-list").ok().contains("(on vfs_write%return@fs/read_write.c with arg1)"));
        assert_eq!(
            report(kernel.step("fprobe-delete")),
            "Removed event: f:in\nRemoved event: f:out__return\n"
        );
    }
}
