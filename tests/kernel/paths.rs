//! `probedex trace --path`. The true paths are those that `paths.c` logs of itself, and for the kernel, those
//! that its own branches force.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::corpus::{Kernel, V6_12, on_debian_x86_kernels};
use crate::support::{Run, Scratch, binary, repository};

const SOURCE: &str = include_str!("paths.c");

/// Runs `probedex trace --json` in one guest, once with each of `questions`, and gives the calls that each shows.
fn traces(
    kernel: &Kernel,
    scratch: &Scratch,
    mut files: Vec<PathBuf>,
    questions: &[String],
) -> Vec<Vec<Value>> {
    scratch.shell(&format!("strip -o probedex '{}'", binary().display()));
    files.push(scratch.path("probedex"));
    let mut script = String::from("set -e; export HOME=/tmp; mkdir /mnt\n");
    for question in questions {
        script +=
            &format!("./probedex trace --json -o calls {question} > /dev/null; cat calls; echo; echo end\n");
    }
    let output = Run::of(&mut kernel.guest(&scratch.write("script", script), &files)).ok();
    let calls = |run: &str| {
        let objects = run.lines().filter(|line| line.starts_with('{'));
        objects.map(|line| serde_json::from_str(line).expect(line)).collect()
    };
    let traces: Vec<_> = output.split_terminator("\nend").map(calls).take(questions.len()).collect();
    assert_eq!(traces.len(), questions.len(), "{output}");
    traces
}

fn steps(call: &Value) -> &[Value] {
    call["path"].as_array().expect("a call has a path")
}

on_debian_x86_kernels!(the_condition_that_fails_a_mount_is_named);
fn the_condition_that_fails_a_mount_is_named(kernel: &Kernel) {
    let (scratch, index) = (Scratch::new(), PathBuf::from(kernel.index()));
    let name = index.file_name().expect("it is a file").display().to_string();
    let question = |options| {
        format!(
            "-k {name} --path shmem_parse_one --if '$retval == -22' -- mount -t tmpfs -o {options} none /mnt"
        )
    };
    let traces =
        traces(kernel, &scratch, vec![index], &["mode=700,nr_inodes=12q", "nr_blocks=12q"].map(question));
    let [inodes, blocks] = [&traces[0], &traces[1]].map(|calls| {
        assert!(calls.len() == 1 && calls[0]["complete"] == true && calls[0]["result"] == -22, "{calls:?}");
        let path = steps(&calls[0]);
        assert!(path.iter().all(|step| step["file"] == "mm/shmem.c"), "{path:?}");
        // In each of these kernels, `if (*rest …)` is the line after the call that parses the number and sets `rest`.
        let parsed = path.iter().position(|step| step["values"]["rest"] == "q").expect("the rest is shown");
        let decided = path.iter().rposition(|step| step["branches"] == true).expect("it has conditions");
        let line = |step: usize| path[step]["line"].as_u64().expect("a step has a line");
        assert_eq!((decided, line(decided)), (parsed + 1, line(parsed) + 1), "{path:?}");
        line(decided)
    });
    // The case of `nr_inodes` follows that of `nr_blocks`, which has six lines. Both lead to the same `return`.
    assert_eq!(inodes, blocks + 6);
}

/// Probes that lie close together stay breakpoints, whose records have the flags of an interrupt.
#[test]
fn the_tracer_does_not_see_its_own_writes_through_probes_on_every_line() {
    let question = "-k 6.12-vmlinux.db --no-inlines 'vfs_write:*' --duration 2 --max-events 200".into();
    let events = traces(&V6_12, &Scratch::new(), vec![V6_12.index().into()], &[question]).remove(0);
    assert!(events.iter().all(|event| event["comm"] != "probedex"), "{events:?}");
}

fn text_of(line: usize) -> &'static str {
    SOURCE.lines().nth(line - 1).expect("the line is in the source")
}

/// Those lines of `call` that log themselves.
fn logged_lines(call: &Value) -> Vec<usize> {
    let lines = steps(call).iter().map(|step| step["line"].as_u64().expect("a step has a line") as usize);
    lines.filter(|&line| text_of(line).contains("L, ")).collect()
}

fn conditions(lines: &[usize]) -> Vec<usize> {
    lines.iter().copied().filter(|&line| text_of(line).contains("(L, ")).collect()
}

/// The length of the longest sequence that both have, in order.
fn in_common(a: &[usize], b: &[usize]) -> usize {
    let mut row = vec![0; b.len() + 1];
    for line in a {
        let above = row.clone();
        for (column, other) in b.iter().enumerate() {
            row[column + 1] =
                if line == other { above[column] + 1 } else { row[column].max(above[column + 1]) };
        }
    }
    row[b.len()]
}

on_debian_x86_kernels!(paths_agree_with_a_program_that_logs_its_own);
fn paths_agree_with_a_program_that_logs_its_own(kernel: &Kernel) {
    let (scratch, source) = (Scratch::new(), repository("tests/kernel/paths.c"));
    let mut builds = Vec::new();
    for compiler in ["gcc", "clang-19"] {
        for flags in ["-O0 -DLOG", "-O2 -DLOG", "-O2"] {
            let name = format!("{compiler}{}", flags.replace(' ', ""));
            scratch.shell(&format!("{compiler} {flags} -g -pthread '{}' -o {name}", source.display()));
            builds.push(name);
        }
    }
    let numbers =
        |line: &str| line.split(' ').map(|number| number.parse().expect(line)).collect::<Vec<usize>>();
    let log = scratch.shell(&format!("./{}", builds[0]));
    let truth: HashMap<usize, Vec<usize>> =
        log.lines().map(numbers).map(|call| (call[0], call[1..].into())).collect();
    let true_path =
        |call: &Value| &truth[&(call["values"]["id"].as_u64().expect("the id is shown") as usize)];

    let question =
        |build: &str, flags: &str| format!("-x {build} --path 'job_*' --depth 1 {flags} -- ./{build}");
    let mut questions: Vec<String> = builds.iter().map(|build| question(build, "--buffer-size 8M")).collect();
    questions.push(question(&builds[1], "--if 'id % 100 == 7'"));
    questions.push(question(&builds[0], "--buffer-size 8K"));
    let traces =
        traces(kernel, &scratch, builds.iter().map(|build| scratch.path(build)).collect(), &questions);

    for (build, calls) in builds.iter().zip(&traces) {
        assert_eq!(calls.len(), truth.len(), "{build}");
        let (mut agreed, mut all) = (0, 0);
        for call in calls {
            let (shown, ran) = (logged_lines(call), true_path(call));
            let context = format!("{build} shows {shown:?} for {ran:?} in {call}");
            assert!(call["complete"] == true && shown.iter().all(|line| ran.contains(line)), "{context}");
            if build.ends_with("LOG") {
                assert_eq!(conditions(&shown), conditions(ran), "{context}");
            } else if call["result"] == -22 {
                // Without the log many lines leave no code, but each way to this failure keeps its branch.
                assert_eq!(conditions(&shown).last(), conditions(ran).last(), "{context}");
            }
            (agreed, all) = (agreed + in_common(&shown, ran), all + shown.len().max(ran.len()));
        }
        println!("{build}: {agreed} of {all} lines agree");
        assert!(!build.ends_with("LOG") || agreed * 100 >= all * 99, "{build}: {agreed} of {all}");
    }

    let [.., chosen, overflowed] = &traces[..] else { unreachable!("there are more questions than builds") };
    assert_eq!(chosen.len(), truth.keys().filter(|&id| id % 100 == 7).count());
    assert!(chosen.iter().all(|call| call["values"]["id"].as_u64().is_some_and(|id| id % 100 == 7)));
    // Whatever a small buffer loses, each path is the true one or its start.
    for call in overflowed.iter().filter(|call| !call["values"]["id"].is_null()) {
        let (shown, ran) = (logged_lines(call), true_path(call));
        assert!(ran.starts_with(&shown) && (call["complete"] == false || shown == *ran), "{ran:?} {call}");
    }
}
