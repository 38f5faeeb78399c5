//! `FUNC:*` fires once for each execution of each line, and `$it` is the parameter of the type that was asked for.

use std::collections::BTreeMap;

use crate::corpus::{Kernel, NO_LIMIT, on_debian_x86_kernels};
use crate::support::{Run, Scratch};

/// Each comment says how often its line runs.
const PROGRAM: &str = "\
__attribute__((noipa)) int note(int n) { return n; }
__attribute__((noipa)) int steps(int rounds)
{
    int total = note(0);            // 1
    for (int i = 0; i < rounds; i++) {
        total += note(i);           // 10
        if (note(i) % 3 == 0)       // 10
            total += note(100);     // 4
        if (note(i) > 50)           // 10
            total -= note(200);     // 0
    }
    return note(total) + 1;         // 1
}
int main(void) { return steps(10) != 446; }
";

/// Writes 4321 bytes three times to a file whose inode number it prints, and runs the programs.
const SESSION: &str = "
touch /tmp/file && stat -c %i /tmp/file
cd /sys/kernel/tracing
cat /in/definitions >> dynamic_events && echo 1 > options/event-fork && echo $$ > set_event_pid || exit
for group in kernel with O0 O2; do echo 1 > events/$group/enable || exit; done
dd if=/dev/zero of=/tmp/file bs=4321 count=3 status=none && /in/O0 && /in/O2 || exit
echo 0 > tracing_on
grep -v '^#' trace
";

on_debian_x86_kernels!(ranges_and_typed_parameters_record_the_truth);
fn ranges_and_typed_parameters_record_the_truth(kernel: &Kernel) {
    let scratch = Scratch::new();
    scratch.write("steps.c", PROGRAM);
    let lines = kernel.probe(&["-D", "kernel:write=vfs_write:* count:u"]).ok();
    let files = ["vfs_write", "rw_verify_area", "security_file_permission"];
    let mut definitions = lines.clone();
    for (number, function) in files.iter().enumerate() {
        let spec = format!("with:file{number}={function} inode=$it->f_inode->i_ino:u");
        definitions += &kernel.probe(&[NO_LIMIT, "--with", "struct file *", "-D", &spec]).ok();
    }
    for level in ["O0", "O2"] {
        scratch.shell(&format!("gcc -g -{level} -static steps.c -o {level}"));
        let (path, spec) = (format!("--installed-as=/in/{level}"), format!("{level}:{level}=steps:*"));
        definitions += &scratch.probedex(&["probe", "-x", level, &path, "-D", &spec]).ok();
    }
    let inputs = [scratch.write("definitions", &definitions), scratch.path("O0"), scratch.path("O2")];
    let trace = Run::of(&mut kernel.guest(&scratch.write("script", SESSION), &inputs)).ok();
    let (inode, trace) = trace.split_once('\n').expect("the inode number comes first");

    let mut hits = BTreeMap::<&str, Vec<&str>>::new();
    for hit in trace
        .lines()
        .filter(|hit| ["dd-", "O0-", "O2-"].iter().any(|task| hit.trim_start().starts_with(task)))
    {
        let mut parts = hit.splitn(3, ": ").skip(1);
        let (event, fields) = parts.next().zip(parts.next()).expect("an event and its fields");
        hits.entry(event).or_default().push(fields.split_once(") ").map_or("", |(_, values)| values));
    }
    // `vfs_write` has no loop, and takes the same path each time.
    let written: Vec<_> = hits.iter().filter(|(event, _)| event.starts_with("write")).collect();
    assert!(written.len() >= 6 && written.len() < lines.lines().count(), "{written:?}");
    for (event, values) in written {
        assert!(values == &["count_u=4321"; 3] || values == &[""; 3], "{event}: {values:?}");
    }
    for (number, function) in files.iter().enumerate() {
        let values = hits
            .iter()
            .filter(|(event, _)| event.starts_with(&format!("file{number}")))
            .flat_map(|(_, values)| values);
        assert_eq!(
            values.filter(|value| **value == format!("inode={inode}")).count(),
            3,
            "{function}: {hits:?}"
        );
    }
    for (number, text) in PROGRAM.lines().skip(1).enumerate() {
        let Some((_, count)) = text.split_once("// ") else { continue };
        for event in ["O0", "O2"].map(|level| format!("{level}_L{number}")) {
            assert!(definitions.contains(&format!("/{event} ")), "{event} has no probe");
            assert_eq!(hits.get(event.as_str()).map_or(0, Vec::len).to_string(), count, "{event}");
        }
    }
}
