//! The flags of `probedex check`, as clap sees them.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use probedex_query::Options;

pub const EXAMPLES: &str = "\
Examples:
  probedex check 'vfs_write file->f_inode->i_ino' 'tcp_drop skb' old.db new.db
  probedex check --strict --specs probes.txt released.db kernel.db
  probedex check --script /usr/sbin/biosnoop.bt kernel.db";

#[derive(Args)]
pub struct CheckFlags {
    /// The specs, each in quotes if it has spaces, and then the indexes or binaries, the oldest first
    /// [default: the running kernel]
    #[arg(value_name = "SPEC|INDEX", value_hint = ValueHint::AnyPath)]
    pub words: Vec<PathBuf>,
    /// Check the specs in FILE, one on each line; - is stdin
    #[arg(long, value_name = "FILE")]
    pub specs: Vec<PathBuf>,
    /// Check the kprobe, kretprobe and fentry attach points of a bpftrace or BCC source; - is stdin
    #[arg(long, value_name = "FILE")]
    pub script: Vec<PathBuf>,
    /// Also fail on a change from the first index where it works, and on calls that a script misses
    #[arg(long)]
    pub strict: bool,

    /// The module that the specs are about [default: wherever each function is]
    #[arg(short, long, value_name = "NAME", help_heading = "Specs")]
    pub module: Option<String>,
    /// The root of the source tree, for patterns: one for all the indexes, or one for each
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Specs")]
    pub source: Vec<PathBuf>,
    /// A spec fails if it has more than N sites
    #[arg(long, value_name = "N", default_value_t = Options::default().max_sites, overrides_with = "max_probes", help_heading = "Specs")]
    pub max_probes: usize,
    /// Leave out inlined copies
    #[arg(long, help_heading = "Specs")]
    pub no_inlines: bool,
    /// Keep only the sites inside a function that matches GLOB
    #[arg(long = "in", value_name = "GLOB", help_heading = "Specs")]
    pub inside: Vec<String>,
    /// Keep only the functions that have a parameter of this type, which $it then names
    #[arg(long, value_name = "TYPE", help_heading = "Specs")]
    pub with: Option<String>,

    /// Print JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Write the result to FILE, whole or not at all
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,
}
