//! `probedex decode` on real kernels: against llvm-symbolizer, and on the logs of real crashes.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::corpus::{Kernel, NEWEST, column, on_debian_x86_kernels};
use crate::sample::{is_full_sweep, seed};
use crate::support::{Run, Scratch, binary, repository};

const CASES: [&str; 3] = ["warning", "in_kernel", "in_module"];

on_debian_x86_kernels!(return_addresses_give_the_stacks_that_llvm_does, arm64 ARM64);
fn return_addresses_give_the_stacks_that_llvm_does(kernel: &Kernel) {
    let (scratch, count) = (Scratch::new(), if is_full_sweep() { 10_000 } else { 300 });
    let mut check = scratch.command("python3");
    check.arg(repository("tests/tools/check_stacks.py")).arg(binary());
    let totals = Run::of(check.args([kernel.index(), &kernel.file(""), &count.to_string(), &seed()])).json();
    assert_eq!((&totals["vmlinux"], &totals["wrong"]), (&json!(count), &json!(0)));
    assert!(totals["modules"].as_u64() > Some(count / 5), "{totals}");
    assert!(!std::ptr::eq(kernel, &NEWEST) || totals["rust"].as_u64() > Some(0), "{totals}");
}

/// What a guest printed, as `fixtures/oops/provoke.sh` made it crash.
struct Crashes<'k> {
    kernel: &'k Kernel,
    scratch: Scratch,
    output: String,
}

/// Builds a module of `crash.c` for each of `cases`, with more of the compiler's `options`.
pub fn crashing_modules(kernel: &Kernel, scratch: &Scratch, cases: &[&str], options: &str) -> Vec<PathBuf> {
    let index = kernel.open();
    let number = |query: &str| column::<i64>(&index, query)[0];
    let offset =
        |name| number(&format!("select offset from members where parent = 'module' and name = '{name}'"));
    let size = number("select max(size) from types where name = 'module'");
    let layout =
        format!("-DNAME_OFFSET={} -DINIT_OFFSET={} -DMODULE_SIZE={size}", offset("name"), offset("init"));
    let compiler =
        if kernel.is_arm64() { "aarch64-linux-gnu-gcc" } else { "gcc -mcmodel=kernel -mno-red-zone" };
    let flags =
        "-c -g -O2 -fno-pic -fno-stack-protector -fno-asynchronous-unwind-tables -fno-omit-frame-pointer";
    let source = repository("fixtures/oops/crash.c").display().to_string();
    let build = |case: &&str| {
        scratch
            .shell(&format!("{compiler} {flags} {layout} {options} -DCASE={case} '{source}' -o {case}.ko"));
        scratch.path(&format!("{case}.ko"))
    };
    cases.iter().map(build).collect()
}

impl<'k> Crashes<'k> {
    fn provoke(kernel: &'k Kernel) -> Self {
        let scratch = Scratch::new();
        let modules = crashing_modules(kernel, &scratch, &CASES, "");
        let output = Run::of(&mut kernel.guest(&repository("fixtures/oops/provoke.sh"), &modules)).ok();
        Self { kernel, scratch, output }
    }

    fn log(&self, name: &str) -> &str {
        let rest = self.output.split_once(&format!("=== {name}\n")).expect("the guest got there").1;
        rest.split("=== ").next().unwrap()
    }

    /// The log is of this very kernel, so every frame has to be decoded. Only one with a `?` can be data, or the
    /// address of one of several namesakes.
    fn decode_text(&self, log: &str) -> Value {
        self.scratch.write("log", log);
        let modules = ["-m", "./warning.ko", "-m", "./in_kernel.ko", "-m", "./in_module.ko"];
        let run = self
            .scratch
            .probedex(&[&["decode", "--json", "-k", self.kernel.index(), "log"], &modules[..]].concat());
        let decoded = run.json();
        for frame in decoded["frames"].as_array().unwrap() {
            let is_stale = frame["reliable"] == false
                && matches!(frame["reason"].as_str(), Some("no-symbol" | "not-code" | "ambiguous"));
            assert!(frame["reason"].is_null() || is_stale, "{frame} in\n{log}");
        }
        decoded
    }

    fn decode(&self, name: &str) -> Value {
        self.decode_text(self.log(name))
    }
}

/// The line of `crash.c` that ends in the comment `mark`.
fn line_marked(mark: &str) -> usize {
    let source = std::fs::read_to_string(repository("fixtures/oops/crash.c")).unwrap();
    1 + source.lines().position(|line| line.ends_with(&format!("// {mark}"))).expect("the mark is there")
}

/// The functions and lines of the first frame whose text starts with `start`.
fn stack_of(decoded: &Value, start: &str) -> Value {
    let mut frames = decoded["frames"].as_array().unwrap().iter();
    let frame = frames.find(|frame| frame["text"].as_str().unwrap().starts_with(start));
    let stack =
        frame.unwrap_or_else(|| panic!("no frame is in {start}: {decoded}"))["stack"].as_array().unwrap();
    stack.iter().map(|entry| json!([entry["function"], entry["line"]])).collect()
}

pub fn value_of<'v>(dump: &'v Value, name: &str) -> &'v Value {
    let variable = dump["variables"].as_array().unwrap().iter().find(|variable| variable["name"] == name);
    &variable.unwrap_or_else(|| panic!("{name} is not in {dump}"))["value"]
}

on_debian_x86_kernels!(real_crashes_decode_to_their_line_variable_and_member, arm64 ARM64);
fn real_crashes_decode_to_their_line_variable_and_member(kernel: &Kernel) {
    let crashes = Crashes::provoke(kernel);

    // The title of a WARN gives its line, which the compiler put into the kernel's table of traps.
    let (log, warning) = (crashes.log("warning"), crashes.decode("warning"));
    let line: u32 = log.split_once("fs/inode.c:").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert_eq!(stack_of(&warning, "drop_nlink+"), json!([["drop_nlink", line]]));
    assert_eq!(stack_of(&warning, "warning+"), json!([["warning", line_marked("warns")]]));
    assert_eq!(warning["register_dumps"][0]["accesses"], json!([]));
    assert!(value_of(&warning["register_dumps"][0], "inode").as_str().unwrap().starts_with("0xffff"));

    let oops = crashes.decode("in_kernel");
    assert_eq!(stack_of(&oops, "in_kernel+"), json!([["in_kernel", line_marked("calls the kernel")]]));
    let [dump] = &oops["register_dumps"].as_array().unwrap()[..] else { panic!("{oops}") };
    assert_eq!(value_of(dump, "inode"), "0x0");
    let members = ["inode->i_nlink", "inode->__i_nlink"];
    let access =
        json!({ "function": "clear_nlink", "variable": "inode", "members": members, "certain": true });
    assert_eq!(dump["accesses"], json!([access]));

    let oops = crashes.decode("in_module");
    let stack = json!([["upper_limit", line_marked("faults")], ["read_dial", line_marked("inlines")]]);
    assert_eq!(stack_of(&oops, "read_dial+"), stack);
    assert_eq!(stack_of(&oops, "in_module+"), json!([["in_module", line_marked("calls the module")]]));
    let dump = &oops["register_dumps"][0];
    let values = ["dial", "decoy", "lamp", "armed", "steps"].map(|name| value_of(dump, name));
    assert_eq!(json!(values), json!(["0x0", "0x0", "LAMP_BLINKING", true, -7]));
    let members: Vec<_> =
        dump["accesses"].as_array().unwrap().iter().map(|access| &access["members"]).collect();
    assert_eq!(json!(members), json!([["gauge->limits.high"], ["dial->limits.high"]]));

    assert!(crashes.decode("proc").to_string().contains("kernel/time/hrtimer.c"));
    assert!(crashes.decode("ftrace").to_string().contains("fs/exec.c"));
    a_moved_address_decodes_with_its_offset(&crashes);
}

fn a_moved_address_decodes_with_its_offset(crashes: &Crashes<'_>) {
    let address_in = |symbols: &str, name: &str| {
        let line =
            symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).expect("the symbol is listed");
        u64::from_str_radix(&line[..16], 16).unwrap()
    };
    let linked = Run::of(Command::new("nm").args(["-g", &crashes.kernel.file("vmlinux")])).ok();
    let running = crashes.log("addresses");
    let offset = address_in(running, "_stext") - address_in(&linked, "_stext");
    let log = format!("{:#x}\nKernel Offset: {offset:#x} from 0\n", address_in(running, "drop_nlink"));
    assert_eq!(stack_of(&crashes.decode_text(&log), "0x")[0][0], "drop_nlink");
}
