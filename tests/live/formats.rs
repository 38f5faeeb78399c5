//! Predicted `format` files, and the tracing data that holds some.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::guest::{KERNELS, Kernel};
use crate::support::Run;

const SEED: u64 = 0x5eed;
const KPROBES: usize = 200;
const FPROBES: usize = 20;

const TYPES: &str = "u8 u16 u32 u64 s8 s16 s32 s64 x8 x16 x32 x64 b3@2/8 b9@1/16 b5@20/32 b40@3/64 \
                     string ustring u8[3] s16[2] x32[64] u64[1] s64[2] x64[4] b2@1/8[2] string[2] ustring[3]";
const KERNEL_TYPES: &str = "symbol symbol[2]";
const RECENT_TYPES: &str = "char char[4] %pd %pD";
/// The kernel names and types these itself.
const BARE_FETCHES: &str = "$comm $stack1 \\5 $arg1 $arg1:u16";

fn typed_arguments(types: &str) -> Vec<String> {
    types.split_whitespace().map(|name| format!("+8($stack):{name}")).collect()
}

/// The output of `-D` with `flags` for a seeded sample of events. The types take turns, so that all occur.
pub fn sample(kernel: &Kernel, flags: &[&str]) -> String {
    let listing = kernel.offline("probe", &["-F", "tcp_* | vfs_* | ext4_* | sock_*"]).ok();
    let mut functions: Vec<&str> = listing.lines().collect();
    functions.sort_by_key(|name| xxh3_64_with_seed(name.as_bytes(), SEED));
    let recent = if kernel.is_recent() { RECENT_TYPES } else { "" };
    let symstr = if kernel.version == "5.10" { "" } else { "symstr" };
    let types = typed_arguments(&[TYPES, KERNEL_TYPES, symstr, recent].join(" "));
    let mut turns = types.iter().map(String::as_str).cycle();
    let mut specs = functions.iter().enumerate().map(|(number, function)| {
        let start = if number % 4 == 3 { "%return" } else { " $params" };
        let arguments: Vec<&str> = turns.by_ref().take(number % 5).collect();
        format!("sample:e{number}={function}{start} {}", arguments.join(" "))
    });
    let define = |specs: Vec<String>, own_flags: &[&str]| {
        let specs = specs.iter().flat_map(|spec| ["-D", spec]);
        let flags = ["--no-inlines"].iter().chain(own_flags).chain(flags).copied();
        kernel.offline("probe", &flags.chain(specs).collect::<Vec<_>>()).ok()
    };
    let bare = BARE_FETCHES
        .split(' ')
        .enumerate()
        .map(|(number, fetch)| format!("sample:bare{number}=vfs_read {fetch}"));
    // Some functions exist only as inlined copies or clones, so a few more make up for them.
    let mut text = define(specs.by_ref().take(KPROBES + 20).chain(bare).collect(), &[]);
    if kernel.is_recent() {
        text += &define(specs.take(FPROBES).collect(), &["--fprobe"]);
    }
    let in_program = format!("sample:user=greet $params {}", typed_arguments(TYPES).join(" "));
    text + &define(vec![in_program, "sample:user=greet%return $retval".into()], &["-x", "traced.db"])
}

/// Format files by event name, without their IDs.
fn by_name(text: &str) -> BTreeMap<String, String> {
    let (mut files, mut name) = (BTreeMap::<String, String>::new(), "");
    for line in text.split_inclusive('\n').filter(|line| !line.starts_with("ID: ")) {
        name = line.strip_prefix("name: ").map_or(name, str::trim_end);
        files.entry(name.into()).or_default().push_str(line);
    }
    files
}

/// What trace-cmd finds in tracing data: the format files of each system. It also has to parse them all.
fn read_back(kernel: &Kernel, name: &str) -> BTreeMap<String, BTreeMap<String, String>> {
    // Its own files go on with a count of CPUs, their records, and an empty tag.
    let mut bytes = std::fs::read(kernel.path(name)).expect("it was written");
    bytes.extend([&[0; 4][..], b"flyrecord\0", &[0; 10]].concat());
    let file = format!("{name}.dat");
    kernel.write(&file, bytes);
    let show = |flags: [&str; 2]| Run::of(kernel.command("trace-cmd").args(flags).args(["-i", &file])).ok();
    show(["report", "--check-events"]);
    let own = show(["dump", "--ftrace-events"]);
    let (_heading, own) = own.split_once('\n').expect("a line counts the tracer's own events");
    let parts = format!("system: ftrace\n{own}{}", show(["report", "--events"]));
    let system = |part: &str| {
        let (system, files) = part.split_once('\n').expect("a line names the system");
        let files = files.replace("\n\nname: ", "\nname: ");
        Some((system.into(), by_name(&format!("{}\n", files.trim())))).filter(|_| !files.trim().is_empty())
    };
    parts.split("system: ").skip(1).filter_map(system).collect()
}

/// Decodes the blob that a step printed into the file `name`.
fn fetch(kernel: &Kernel, step: &str, name: &str) -> Vec<u8> {
    kernel.write(&format!("{name}.txt"), kernel.step(step).ok());
    Run::of(kernel.command("sh").args(["-c", &format!("base64 -d {name}.txt > {name}")])).ok();
    std::fs::read(kernel.path(name)).expect("it was written")
}

#[test]
fn predicted_formats_equal_the_kernels() {
    for kernel in &*KERNELS {
        kernel.step("sample-add").ok();
        let actual = by_name(&kernel.step("sample-formats").ok());
        let predicted = by_name(&sample(kernel, &["--format", "tracefs"]));
        assert!(actual.len() >= KPROBES && actual.keys().eq(predicted.keys()), "{:?}", actual.keys());
        for (name, text) in &actual {
            assert_eq!(&predicted[name], text, "on {}", kernel.version);
        }
    }
}

#[test]
fn an_outside_reader_finds_exactly_the_selected_events() {
    for kernel in &*KERNELS {
        kernel.step("save").ok();
        fetch(kernel, "saved", "live.bin");
        let mut files = by_name(&(kernel.step("sample-formats").ok() + &kernel.step("static-formats").ok()));
        let mut take =
            |names: Vec<String>| names.iter().filter_map(|name| files.remove_entry(name)).collect();
        let expected = BTreeMap::<String, BTreeMap<_, _>>::from([
            ("ftrace".into(), take(vec!["print".into()])),
            // The names of the return probes among them go on.
            (
                "sample".into(),
                take((10..20).filter(|number| number % 4 != 3).map(|number| format!("e{number}")).collect()),
            ),
            ("sched".into(), take(vec!["sched_switch".into()])),
        ]);
        assert_eq!(read_back(kernel, "live.bin"), expected);
        kernel.step("save-nothing").fails(1, &["matches no_such_event"]);
    }
}

#[test]
fn a_copy_of_tracefs_gives_the_same_bytes() {
    for kernel in &*KERNELS {
        kernel.step("save-copy").ok();
        assert_eq!(kernel.step("saved-copy").ok(), kernel.step("saved").ok());
    }
}

#[test]
fn predicted_tracing_data_has_the_kernels_headers_and_the_events_of_the_specs() {
    for kernel in &*KERNELS {
        let specs = ["-D", "a:one=vfs_write $params", "-D", "b:two=vfs_read%return $retval"];
        kernel.offline("formats", &[&specs[..], &["-o", "predicted.bin"]].concat()).ok();
        let files = by_name(&kernel.offline("probe", &[&specs[..], &["--format", "tracefs"]].concat()).ok());
        let systems =
            ["a", "b"].into_iter().map(String::from).zip(files.into_iter().map(|file| [file].into()));
        assert_eq!(read_back(kernel, "predicted.bin"), systems.collect());

        let (live, last) = (fetch(kernel, "saved", "headers.bin"), b"data max type_len");
        let end = live.windows(last.len()).position(|bytes| bytes == last).expect("it has header_event");
        let predicted = std::fs::read(kernel.path("predicted.bin")).expect("it was written");
        assert_eq!(predicted[..end].escape_ascii().to_string(), live[..end].escape_ascii().to_string());
    }
}
