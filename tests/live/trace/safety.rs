//! Nothing is lost unmentioned, nobody else is disturbed, and nothing is left behind.

use super::{number_after, objects, on_each_kernel, values_named};

#[test]
fn every_lost_event_is_counted() {
    on_each_kernel(|kernel| {
        let lost = number_after(&kernel.step("trace-lost").stderr, "warning: lost ");
        assert_eq!(lost + number_after(&kernel.step("trace-lost-lines").ok(), ""), 20_000);
        // Each stack is a record too, so the kernel's count is more than the events.
        let stderr = kernel.step("trace-lost-stacks").stderr;
        assert!(!stderr.contains("lost ") || stderr.contains(" at most, "), "{stderr}");
    });
}

#[test]
fn returns_that_find_no_slot_are_counted() {
    on_each_kernel(|kernel| {
        let rows = objects(kernel, "trace-missed");
        let of_one_byte =
            rows.iter().find(|row| row["values"]["$retval"] == 1).expect("each reader gets a byte");
        // Other processes, and the reads that look whether the threads sleep, can take or miss slots too.
        let seen = of_one_byte["hits"].as_u64().unwrap() as usize;
        let missed = number_after(&kernel.step("trace-missed").stderr, "the kernel missed ");
        assert!((4000..=4096).contains(&seen) && seen + missed >= 4200, "{seen} and {missed}");
    });
}

#[test]
fn a_string_that_is_longer_than_a_page_is_counted_as_lost() {
    on_each_kernel(|kernel| {
        for step in ["trace-long", "trace-long-if"] {
            let (counts, stderr) = (values_named(kernel, step, "count"), kernel.step(step).stderr);
            assert_eq!((counts, number_after(&stderr, "lost ")), (vec![10.into()], 1), "{step}");
        }
    });
}

#[test]
fn traced_text_has_no_control_codes() {
    on_each_kernel(|kernel| {
        for step in ["trace-control", "trace-control--json", "trace-control--count-by"] {
            let text = kernel.step(step).ok();
            assert!(text.contains("title") && text.contains("[2J"), "{text}");
            assert!(
                text.lines().all(|line| !line.contains(char::is_control)) && !text.contains('\r'),
                "{text:?}"
            );
        }
        let event = objects(kernel, "trace-control--json").pop().unwrap();
        assert_eq!(event["comm"], "a\x1b[2J\n\u{9b}\u{fffd}");
    });
}

#[test]
fn a_killed_trace_is_cleaned_up_by_the_next_and_live_ones_go_on() {
    on_each_kernel(|kernel| {
        let instances =
            ["trace-killed-left", "trace-killed-gone"].map(|step| kernel.step(step).ok().lines().count());
        assert_eq!(instances, [3, 2]);
        assert!(kernel.step("trace-next").stderr.contains("1 trace that had been killed"));
        for (step, name) in [("trace-next", "count"), ("trace-first", "count"), ("trace-second", "size")] {
            assert_eq!(values_named(kernel, step, name), [1, 2], "{step}");
        }
        for step in ["trace-beside-add", "trace-beside-delete"] {
            kernel.step(step).ok();
        }
    });
}

#[test]
fn the_kernel_is_left_as_it_was_however_a_trace_ends() {
    on_each_kernel(|kernel| {
        assert_eq!(kernel.step("trace-closed-pipe").ok().lines().count(), 1);
        kernel.step("trace-wrong-kernel").fails(1, &[&kernel.build_id("vmlinux")]);
        let before = kernel.step("trace-before").ok();
        assert!(before.contains("theirs") && before.contains("neighbour:rare"), "{before}");
        assert_eq!(kernel.step("trace-after").ok(), before);
    });
}
