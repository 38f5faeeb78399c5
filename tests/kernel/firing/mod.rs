//! Probes on every form of instruction fire, and change nothing that the kernel or the program does.

mod forms;
mod kernels;
mod plan;
mod programs;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::corpus::Kernel;
use crate::support::{Run, Scratch, repository};

fn fixture(name: &str) -> PathBuf {
    repository("fixtures/firing").join(name)
}

/// Builds `source` for a guest of `kernel`, and returns the program's path.
fn build(kernel: &Kernel, scratch: &Scratch, source: &Path) -> PathBuf {
    let compiler = if kernel.is_arm64() { "aarch64-linux-gnu-gcc" } else { "gcc" };
    let program = scratch.path(&source.file_stem().expect("a source has a name").to_string_lossy());
    let flags = ["-g", "-O1", "-Wall", "-Werror", "-static", "-o"];
    Run::of(scratch.command(compiler).args(flags).arg(&program).arg(source)).ok();
    program
}

/// The parts of a guest's output, each of which starts with a line `== NAME`.
fn parts(output: &str) -> HashMap<&str, &str> {
    output.split("== ").filter_map(|part| part.split_once('\n')).collect()
}
