//! What the tests run on, and ways to run.

use std::ffi::OsStr;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::{Run, Scratch, binary, repository, toy_kernel};

/// What `vfs_write count` gives on the toy kernel: the third argument is in `rdx`.
pub const VFS_WRITE: &str = "p:probe/vfs_write vfs_write+0 count=%dx:x64\n";

/// A folder with the toy kernel as `vmlinux`, and its index as `k.db`.
pub fn indexed() -> Scratch {
    let scratch = Scratch::new();
    std::fs::copy(toy_kernel(), scratch.path("vmlinux")).unwrap();
    scratch.probedex(&["index", "vmlinux", "-o", "k.db"]).ok();
    scratch
}

/// Compiles the toy kernel's three units.
fn compile(scratch: &Scratch, output: &str, flags: &str) {
    let mut command = scratch.command("cc");
    command.current_dir(repository("fixtures/kernel")).args(["core.c", "fs/file.c", "mm/slab.c"]);
    command.arg(format!("-fdebug-prefix-map={}=.", repository("fixtures/kernel").display()));
    Run::of(
        command.args(["-g", "-nostdlib", "-fno-pic", "-o"]).arg(scratch.path(output)).args(flags.split(' ')),
    )
    .ok();
}

/// The macros drop the jump label, which compiles only with optimisation.
pub fn build_program(scratch: &Scratch, output: &str, flags: &str) {
    compile(scratch, output, &format!("-static -no-pie -e start_kernel -Dasm= -Dgoto(...)= {flags}"));
}

pub fn build_module(scratch: &Scratch, output: &str) {
    let information = scratch.write(
        "modinfo.s",
        ".section .modinfo,\"a\"\n.asciz \"vermagic=6.12.0-toy SMP\"\n\
         .section .note.GNU-stack\n",
    );
    compile(
        scratch,
        output,
        &format!("-r -O2 -mcmodel=kernel -pg -mfentry -mrecord-mcount {}", information.display()),
    );
}

/// `program` under the shell's `ulimit` flags, each with its value.
pub fn capped(scratch: &Scratch, limits: &str, program: impl AsRef<OsStr>) -> Command {
    let script = format!("ulimit -c 0{}; exec \"$@\"", format!(" {limits}").replace(" -", "; ulimit -"));
    let mut command = scratch.command("sh");
    command.args(["-ec", &script, "sh"]).arg(program);
    command
}

/// A shell script, in which `probedex` is the binary under test.
pub fn script(scratch: &Scratch, text: &str) -> Run {
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    Run::of(scratch.command("bash").env("PATH", path).args(["-eo", "pipefail", "-c", text]))
}

pub fn with_stdin(scratch: &Scratch, args: &[&str], input: impl AsRef<[u8]>) -> Run {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(input.as_ref()).unwrap();
    drop(writer);
    Run::of(scratch.probedex_command().args(args).stdin(Stdio::from(reader)))
}

/// The names in a folder, sorted.
pub fn listing(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = scratch.path(folder).read_dir().into_iter().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

pub fn read(scratch: &Scratch, name: &str) -> Vec<u8> {
    std::fs::read(scratch.path(name)).unwrap()
}
