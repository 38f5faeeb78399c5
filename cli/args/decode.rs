//! `probedex decode`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};

use super::action::{Action, Decode, Destination, InputOptions, Root, TargetArg};

pub const EXAMPLES: &str = "\
Examples:
  dmesg | probedex decode
  probedex decode -k kernel.db oops.txt
  probedex decode -k vmlinux -m build/driver.ko --json oops.txt
  echo 0x401136 | probedex decode -x ./app";

#[derive(Args)]
pub struct DecodeFlags {
    /// The log [default: stdin]
    pub file: Option<PathBuf>,
    /// The kernel: a vmlinux or its index [default: the running kernel's vmlinux, or else its BTF]
    #[arg(short = 'k', long, value_name = "VMLINUX|INDEX", overrides_with = "vmlinux")]
    vmlinux: Option<PathBuf>,
    /// A module that the log may have frames in, by name or as a file
    #[arg(short, long, value_name = "NAME|PATH")]
    module: Vec<PathBuf>,
    /// A program or a library that the log may have frames in, or its index
    #[arg(short = 'x', long, value_name = "EXE|INDEX")]
    exec: Vec<PathBuf>,
    /// Search for a vmlinux, modules and debug files under DIR, in place of /
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    symfs: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write the result to FILE, whole or not at all
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

pub fn action(flags: DecodeFlags) -> Action {
    let modules = flags.module.into_iter().map(TargetArg::Module);
    let root = flags.symfs.map_or(Root::Host, Root::Symfs);
    Action::Decode(Decode {
        log: flags.file.filter(|path| path != Path::new("-")),
        targets: modules.chain(flags.exec.into_iter().map(TargetArg::Program)).collect(),
        inputs: InputOptions { kernel: flags.vmlinux, root, ..InputOptions::default() },
        destination: Destination { file: flags.output, json: flags.json },
    })
}
