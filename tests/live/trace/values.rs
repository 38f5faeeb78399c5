//! Values as the source means them, faults, and the arguments of a call that has returned.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{event_lines, number_after, objects, on_each_kernel, values_named};

#[test]
fn each_type_is_shown_in_its_own_way() {
    on_each_kernel(|kernel| {
        let expected = json!({
            "state": "BUSY", "urgent": true, "grade": "b", "delta": -3, "load": 2.5, "at": {"x": -1, "y": 2},
            "run": "writes", "name": "first", "address": "10.0.0.1", "next": "0x0", "state_1": null, "sum": 1,
        });
        assert_eq!(objects(kernel, "trace-typed")[0]["values"], expected);
        let whole = &event_lines(kernel, "trace-struct")[0];
        let start =
            "workload inspect job={state=BUSY, urgent=true, grade='b', delta=-3, load=2.5, at={x=-1, y=2}, ";
        assert!(
            whole.starts_with(start) && whole.contains(" run=writes, ") && whole.ends_with(" next=NULL}"),
            "{whole}"
        );
        assert_eq!(
            event_lines(kernel, "trace-errno"),
            ["workload do_sys_openat2__return $retval=-2 (ENOENT)"]
        );
        // A buffer with a length is not a string.
        assert!(values_named(kernel, "trace-buffer", "buf")[0].as_str().unwrap().starts_with("0x"));
    });
}

#[test]
fn a_name_in_bytes_is_a_string_and_a_result_is_called_as_it_was_written() {
    on_each_kernel(|kernel| {
        let values =
            |step| objects(kernel, step).iter().map(|event| event["values"].clone()).collect::<Vec<_>>();
        assert_eq!(values("trace-file-name"), [json!({"name": "null"}), json!({"$retval": 1})]);
        assert_eq!(values("trace-bytes"), [json!({"short_name": "abc", "digest": [97, 0]})]);
    });
}

#[test]
fn a_histogram_of_what_is_no_integer_is_refused() {
    on_each_kernel(|kernel| {
        assert!(kernel.step("trace-hist-float").stderr.contains("--hist takes an integer"))
    });
}

#[test]
fn a_string_can_be_compared() {
    on_each_kernel(|kernel| {
        let mut names = values_named(kernel, "trace-text-if", "name");
        names.dedup();
        assert_eq!(names, ["/proc/version"]);
    });
}

#[test]
fn each_of_hundreds_of_blocked_calls_returns_with_its_own_argument() {
    on_each_kernel(|kernel| {
        let events = objects(kernel, "trace-blocked");
        // Thread N is started Nth, and asks for 1000 + N bytes.
        let pairs: BTreeSet<_> = events
            .iter()
            .map(|event| (event["pid"].as_u64(), event["values"]["count"].as_u64().unwrap()))
            .collect();
        assert_eq!(pairs.iter().map(|pair| pair.1).collect::<Vec<_>>(), (1000..1300).collect::<Vec<_>>());
        assert_eq!(values_named(kernel, "trace-blocked", "result"), [1; 300]);
        assert_eq!(kernel.step("trace-blocked").stderr, "");
    });
}

#[test]
fn recursive_calls_in_a_program_are_kept_apart() {
    on_each_kernel(|kernel| {
        assert_eq!(values_named(kernel, "trace-recursion", "n"), [1, 2, 3, 4, 5]);
        assert_eq!(values_named(kernel, "trace-recursion", "result"), [1, 2, 6, 24, 120]);
    });
}

/// The buffer holds far fewer than the 600 events, so the field of a fault has an earlier event's bytes.
#[test]
fn a_fault_is_never_a_number_even_after_the_buffer_has_wrapped() {
    on_each_kernel(|kernel| {
        let lost = |step: &str| {
            let stderr = kernel.step(step).stderr;
            if stderr.contains("lost ") { number_after(&stderr, "lost ") } else { 0 }
        };
        let events = objects(kernel, "trace-faults");
        assert_eq!(events.len() + lost("trace-faults"), 600);
        assert_eq!(events.last().unwrap()["values"]["pos"], 599);
        // If the kernel's own text shows no trace of a zero byte, a number that starts with one looks like a fault.
        let hides_zero_bytes = kernel.step("zero-byte").ok().contains("zero=(fault) unreachable=(fault)");
        for event in &events {
            let number = event["values"]["pos"].as_u64().unwrap();
            let seems_faulted = number % 3 == 0 || hides_zero_bytes && (1000 + number) % 256 == 0;
            assert_eq!(
                event["values"]["value"],
                if seems_faulted { Value::Null } else { json!(1000 + number) }
            );
        }

        let rows = objects(kernel, "trace-faults-if");
        let remainders: BTreeSet<_> =
            rows.iter().map(|row| row["values"]["*pos % 3"].as_u64().unwrap()).collect();
        assert_eq!(remainders, [1, 2].into());

        let histogram = &objects(kernel, "trace-faults-hist")[0];
        let (hits, stderr) =
            (histogram["hits"].as_u64().unwrap() as usize, kernel.step("trace-faults-hist").stderr);
        assert_eq!(hits + number_after(&stderr, "left out ") + lost("trace-faults-hist"), 600);
        assert!(
            hits <= 400 && histogram["min"].as_u64() > Some(1000) && histogram["max"] == 1599,
            "{histogram}"
        );
    });
}
