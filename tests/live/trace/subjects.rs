//! Whose hits are shown, in which order, and when a trace ends.

use super::{objects, on_each_kernel, values_named};

#[test]
fn a_command_or_a_process_is_traced_with_its_children_and_threads_alone() {
    on_each_kernel(|kernel| {
        for step in ["trace-family", "trace-pid", "trace-namespace"] {
            assert_eq!(values_named(kernel, step, "count"), [1, 2, 3], "{step}");
        }
        assert_eq!(values_named(kernel, "trace-comm", "count"), [1, 2]);
    });
}

#[test]
fn a_subject_that_is_missing_or_fails_is_reported() {
    on_each_kernel(|kernel| {
        kernel.step("trace-no-pid").fails(1, &["no process 99999"]);
        kernel.step("trace-no-command").fails(1, &["cannot run ./missing"]);
        kernel.step("trace-failing").fails(0, &["exit status: 1"]);
    });
}

#[test]
fn a_command_ends_with_the_trace() {
    on_each_kernel(|kernel| {
        assert_eq!(kernel.step("trace-duration").ok(), "");
        kernel.step("trace-sleeper").fails(1, &[]);
    });
}

#[test]
fn neither_the_tracer_nor_its_pipe_is_traced() {
    on_each_kernel(|kernel| {
        let events = objects(kernel, "trace-own");
        let count = |name: &str| events.iter().filter(|event| event["comm"] == name).count();
        assert_eq!(["workload", "probedex", "cat"].map(count), [3, 0, 0]);
    });
}

#[test]
fn the_events_of_two_processors_come_in_their_order() {
    on_each_kernel(|kernel| {
        assert_eq!(values_named(kernel, "trace-order", "pos"), (0..200).collect::<Vec<_>>());
        let events = objects(kernel, "trace-order");
        assert!((0..).zip(&events).all(|(number, event)| event["cpu"] == number % 2));
        assert!(events.is_sorted_by_key(|event| event["time"].as_f64()));
    });
}
