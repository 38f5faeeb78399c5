//! `--stack`.

use serde_json::{Value, json};

use super::{line_with, objects, on_each_kernel};

fn functions(event: &Value) -> Vec<&str> {
    event["stack"].as_array().unwrap().iter().map(|frame| frame["function"].as_str().unwrap_or("?")).collect()
}

#[test]
fn a_kernel_stack_has_lines_and_inlined_frames_also_at_a_return() {
    on_each_kernel(|kernel| {
        let [entry, at_return] =
            ["trace-stack", "trace-stack-return"].map(|step| objects(kernel, step).remove(0));
        let names = functions(&entry);
        assert_eq!(names[..2], ["vfs_write", "ksys_write"]);
        assert!(names.contains(&"do_syscall_64") && !names.contains(&"?"), "{names:?}");
        let frames = entry["stack"].as_array().unwrap();
        assert!(
            frames[1]["file"].as_str().unwrap().ends_with("fs/read_write.c") && frames[1]["line"].is_u64()
        );
        // Linux 5.10 has no inlined function on this path.
        assert!(kernel.version == "5.10" || frames.iter().any(|frame| frame["inlined"] == true), "{entry}");
        assert_eq!(at_return["stack"], entry["stack"]);
    });
}

#[test]
fn a_module_has_its_callers_in_the_kernel_and_its_function_pointers_named() {
    on_each_kernel(|kernel| {
        let event = objects(kernel, "trace-module").remove(0);
        assert_eq!(event["values"]["ndo_start_xmit"], "dummy_xmit");
        assert_eq!(event["stack"][0]["module"], "dummy");
        let frames = event["stack"].as_array().unwrap();
        let caller =
            frames.iter().find(|frame| frame["function"] == "carrier_store").expect("sysfs calls it");
        assert!(caller["file"].as_str().unwrap().ends_with("net-sysfs.c") && caller["line"].is_u64());
    });
}

#[test]
fn a_program_is_unwound_by_its_frame_pointers_and_no_further() {
    on_each_kernel(|kernel| {
        let event = objects(kernel, "trace-stack-program").remove(0);
        assert_eq!(functions(&event)[..6], ["report", "inlined_step", "middle", "outer", "nested", "main"]);
        for (depth, callee) in (1..).zip(["report", "inlined_step", "middle"]) {
            let frame = &event["stack"][depth];
            let expected = json!([line_with(&format!("call of {callee}")), callee == "report"]);
            assert_eq!(json!([frame["line"], frame["inlined"]]), expected);
        }

        let text = kernel.step("trace-stack-frameless").ok();
        let starts: Vec<_> = text.lines().skip(1).filter_map(|line| line.split_whitespace().next()).collect();
        assert_eq!(starts, ["report", "inlined_step", "middle", "(no"]);
        assert!(text.contains("-fno-omit-frame-pointer"), "{text}");
    });
}
