//! The flags, as clap sees them. The doc comments here are the help, the man pages and the completions.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum, ValueHint};
use probedex_query::Options;

use super::action::{DefinitionFormat, RowFormat};
use super::check_flags::{self, CheckFlags};
use super::decode::{self, DecodeFlags};
use super::units;

const EXAMPLES: &str = "\
Examples:
  probedex trace 'path_openat nd->name->name'
  probedex index vmlinux -o vmlinux.db
  probedex probe -k vmlinux.db -D 'vfs_write $params'
  probedex sql vmlinux.db \"select count(*) from inline_instances\"";

const INDEX_EXAMPLES: &str = "\
Examples:
  probedex index vmlinux -o vmlinux.db
  probedex index vmlinux --modules /usr/lib/debug/lib/modules/$(uname -r) -o kernel.db
  probedex index build/app --installed-as /usr/bin/app -o app.db
  probedex index --running -o kernel.db";

const PROBE_EXAMPLES: &str = "\
Examples:
  probedex probe -k vmlinux.db -D 'vfs_write file->f_inode->i_ino count'
  probedex probe -k vmlinux.db -D 'vfs_read%return $retval'
  probedex probe -k vmlinux.db -L vfs_read -s ~/linux
  probedex probe -k vmlinux.db -V vfs_read:12
  probedex probe -k kernel.db -m veth -F 'veth_x*'
  probedex probe -x /usr/bin/app --add 'main argc argv[0]:string'";

const TRACE_EXAMPLES: &str = "\
Examples:
  probedex trace 'path_openat nd->name->name'
  probedex trace 'vfs_read%return $retval' -- cat /etc/hostname
  probedex trace vfs_write --if 'count > 4096' --count-by '$comm' --duration 10s
  probedex trace vfs_read --latency
  probedex trace --path shmem_parse_one --if '$retval < 0' -s ~/linux
  probedex trace -x ./app 'parse:12 $vars' -p 1234";

const FORMATS_EXAMPLES: &str = "\
Examples:
  probedex formats 'probe:*' sched:sched_switch -o formats.bin
  probedex formats --tracefs copy/ 'block:*' -o formats.bin
  probedex formats -k vmlinux.db -D 'vfs_write $params' -o formats.bin";

const SQL_EXAMPLES: &str = "\
Examples:
  probedex sql vmlinux.db \"select name, address_hex from functions where name glob 'vfs_*'\"
  probedex sql vmlinux.db --format json < query.sql";

/// Trace a kernel or a program by the names in its source, and answer perf probe questions in milliseconds
#[derive(Parser)]
#[command(name = "probedex", version, before_help = EXAMPLES, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print nothing on stderr, not even errors
    #[arg(short, long, global = true, conflicts_with = "verbose", display_order = 900)]
    pub quiet: bool,
    /// Say more, such as why each site and value was left out
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 900)]
    pub verbose: u8,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Make an index from the debug information of a vmlinux, a module or a program
    #[command(before_help = INDEX_EXAMPLES)]
    Index(IndexFlags),
    /// Define, add and explore probes, with the flags of perf probe
    #[command(before_help = PROBE_EXAMPLES, arg_required_else_help = true)]
    Probe(Box<ProbeFlags>),
    /// Add probes, print their hits as they happen, and remove them again
    #[command(before_help = TRACE_EXAMPLES, arg_required_else_help = true)]
    Trace(Box<TraceFlags>),
    /// Print a log back with the source line of each frame, and the variables of each register dump
    #[command(before_help = decode::EXAMPLES)]
    Decode(DecodeFlags),
    /// Check that specs, or the attach points of a bpftrace or BCC tool, work on each of several kernels
    #[command(before_help = check_flags::EXAMPLES, arg_required_else_help = true)]
    Check(Box<CheckFlags>),
    /// Pack the formats of chosen events as perf does, for a program that decodes binary trace records
    #[command(before_help = FORMATS_EXAMPLES, arg_required_else_help = true)]
    Formats(Box<FormatsFlags>),
    /// Run a read-only SQL query on an index
    #[command(before_help = SQL_EXAMPLES)]
    Sql(SqlFlags),
    /// Show what an index holds, and verify it
    Info(InfoFlags),
    /// List or clear the indexes that were made on first use
    Cache(CacheFlags),
    /// Print the script that sets up completion in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    Man {
        /// Where to put them
        #[arg(value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
}

#[derive(Args)]
pub struct IndexFlags {
    /// A vmlinux, a module, a program or a library
    #[arg(required_unless_present = "running")]
    pub file: Option<PathBuf>,
    /// Index the running kernel and its loaded modules from their BTF and kallsyms, in place of FILE
    #[arg(long, conflicts_with_all = ["file", "modules", "debug_file", "installed_as"])]
    pub running: bool,
    /// The index to write; only an index or an empty file is ever replaced
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// Also index every module under DIR
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub modules: Option<PathBuf>,
    /// Threads to use [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = threads)]
    pub jobs: Option<NonZeroUsize>,
    /// The separate debug file, in place of a search for it
    #[arg(long, value_name = "PATH")]
    pub debug_file: Option<PathBuf>,
    /// Search for debug files under DIR, in place of /; with --running, read DIR/proc and DIR/sys
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub symfs: Option<PathBuf>,
    /// The path that a program will have where it is traced [default: that of FILE]
    #[arg(long, value_name = "PATH")]
    pub installed_as: Option<PathBuf>,
    /// Fail, and write nothing, if a module cannot be read
    #[arg(long)]
    pub strict: bool,
    /// Print the seconds that each phase took
    #[arg(long)]
    pub timings: bool,
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    text.parse()
        .ok()
        .filter(|&threads: &NonZeroUsize| threads.get() <= 1024)
        .ok_or("expected a number from 1 to 1024".into())
}

// The flags that say what to probe. A doc comment here would replace the subcommand's description.
#[derive(Args)]
#[command(next_help_heading = "Target")]
pub struct TargetFlags {
    /// The kernel: a vmlinux or its index [default: the running kernel's vmlinux, or else its BTF]
    #[arg(short = 'k', long, value_name = "VMLINUX|INDEX")]
    pub vmlinux: Vec<PathBuf>,
    /// A module, by name or as a file, for the specs after it
    #[arg(short, long, value_name = "NAME|PATH")]
    pub module: Vec<PathBuf>,
    /// A program or a library, or its index, for the specs after it
    #[arg(short = 'x', long, value_name = "EXE|INDEX")]
    pub exec: Vec<PathBuf>,
    /// The path that uprobes give the program [default: its own, or the one in its index]
    #[arg(long, value_name = "PATH", requires = "exec")]
    pub installed_as: Option<PathBuf>,
    /// The root of the source tree, if it is not where it was built
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub source: Option<PathBuf>,
    /// Search for a vmlinux and for debug files under DIR, in place of /
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub symfs: Option<PathBuf>,
    /// Take the paths of programs and debug files from the mount namespace of process PID
    #[arg(long, value_name = "PID", conflicts_with = "symfs")]
    pub target_ns: Option<u32>,
}

// The flags that say which sites and fields a spec gives.
#[derive(Args)]
#[command(next_help_heading = "Sites")]
pub struct SiteFlags {
    /// Fail if a spec has more than N sites
    #[arg(long, value_name = "N", default_value_t = Options::default().max_sites, overrides_with = "max_probes")]
    pub max_probes: usize,
    /// Leave out inlined copies
    #[arg(long)]
    pub no_inlines: bool,
    /// Keep only the sites inside a function that matches GLOB
    #[arg(long = "in", value_name = "GLOB")]
    pub inside: Vec<String>,
    /// Keep only the functions that have a parameter of this type, which $it then names
    #[arg(long, value_name = "TYPE")]
    pub with: Option<String>,
    /// Put all sites of a function in one event, and record 0xdeadbeef… for a value that a site lacks
    #[arg(long)]
    pub fill: bool,
    /// Add a field for each read of memory, which shows (fault) if that read failed
    #[arg(long)]
    pub mark_faults: bool,
    /// Fail if any hit or value would be lost
    #[arg(long)]
    pub strict: bool,
    /// Probe entries and returns with fprobes, which Linux 6.5 and later can have
    #[arg(long)]
    pub fprobe: bool,
    /// Use the kernel's return probe for every %return in a program, even where that can kill the program
    #[arg(long)]
    pub uretprobe: bool,
}

#[derive(Args)]
pub struct ProbeFlags {
    /// One spec to add, as with --add: a place, such as FUNC, FUNC%return, FUNC:N or FILE:LINE, and then the values
    /// to record there
    #[arg(value_name = "SPEC")]
    pub words: Vec<String>,

    /// Print the lines that make the kernel create the probes of SPEC, and change nothing
    #[arg(short = 'D', long, value_name = "SPEC", help_heading = "Commands")]
    pub definition: Vec<String>,
    /// Print the definitions of the specs in FILE, one on each line; - is stdin
    #[arg(long, value_name = "FILE", help_heading = "Commands")]
    pub specs: Vec<PathBuf>,
    /// Add the probes of SPEC to the running kernel
    #[arg(short, long, value_name = "SPEC", help_heading = "Commands")]
    pub add: Vec<String>,
    /// Add the probes of the specs in FILE; - is stdin
    #[arg(long, value_name = "FILE", help_heading = "Commands")]
    pub add_specs: Vec<PathBuf>,
    /// Delete the events whose EVENT or GROUP:EVENT matches FILTER
    #[arg(short, long, value_name = "FILTER", help_heading = "Commands")]
    pub del: Vec<String>,
    /// List the events of the running kernel
    #[arg(short, long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "*", help_heading = "Commands")]
    pub list: Vec<String>,
    /// Show the variables that a probe at PLACE can read
    #[arg(short = 'V', long, value_name = "PLACE", help_heading = "Commands")]
    pub vars: Vec<String>,
    /// Show source lines, and number those that take a probe
    #[arg(short = 'L', long, value_name = "RANGE", help_heading = "Commands")]
    pub line: Vec<String>,
    /// List the functions that take a probe [default filter: !_*]
    #[arg(short = 'F', long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "", help_heading = "Commands")]
    pub funcs: Vec<String>,

    #[command(flatten)]
    pub target: TargetFlags,
    #[command(flatten)]
    pub sites: SiteFlags,

    /// With -V, add the statics and globals of the source file
    #[arg(long, requires = "vars", help_heading = "Exploring")]
    pub externs: bool,
    /// With -V, show where in the function each variable lives
    #[arg(long, requires = "vars", help_heading = "Exploring")]
    pub range: bool,
    /// With -V or -F, show only the names that match FILTER
    #[arg(long, value_name = "FILTER", help_heading = "Exploring")]
    pub filter: Vec<String>,
    /// With -F, add the functions that exist only inlined
    #[arg(long, requires = "funcs", conflicts_with = "no_inlines", help_heading = "Exploring")]
    pub inlined: bool,
    /// With -F, list C++ and Rust functions by their symbols
    #[arg(long, alias = "no-demangle-kernel", overrides_with = "demangle", help_heading = "Exploring")]
    pub no_demangle: bool,
    /// With -F, list C++ and Rust functions by their source names, which is the default
    #[arg(long, alias = "demangle-kernel", help_heading = "Exploring")]
    pub demangle: bool,

    /// Take a numbered name for an event whose name is in use
    #[arg(short, long, help_heading = "Running kernel")]
    pub force: bool,
    /// Report what --add or --del would do, and change nothing
    #[arg(short = 'n', long, help_heading = "Running kernel")]
    pub dry_run: bool,
    /// The folder of tracefs [default: where it is mounted]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Running kernel")]
    pub tracefs: Option<PathBuf>,

    /// Print JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// With -D, what to print in place of lines for dynamic_events
    #[arg(
        long,
        value_name = "FORMAT",
        default_value_if("bootconfig", "true", "bootconfig"),
        conflicts_with = "json",
        help_heading = "Output"
    )]
    pub format: Option<DefinitionFormat>,
    /// With --format bpftrace, the statements to run at each site, where each argument is in $NAME [default: print
    /// NAME=VALUE for each]
    #[arg(long, value_name = "TEXT", help_heading = "Output")]
    pub action: Option<String>,
    /// The same as --format bootconfig
    #[arg(long, conflicts_with_all = ["format", "json"], help_heading = "Output")]
    pub bootconfig: bool,
    /// Write the result to FILE, whole or not at all
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct TraceFlags {
    /// A place, such as FUNC, FUNC%return, FUNC:N or FILE:LINE, and then the values to show there, such as p->member,
    /// $params, $vars or $retval; put each spec in quotes
    #[arg(value_name = "SPEC", required_unless_present_any = ["specs", "path"])]
    pub spec: Vec<String>,
    /// Run this command, trace only it and its children, and end with it
    #[arg(last = true, value_name = "COMMAND", value_hint = ValueHint::CommandName)]
    pub command: Vec<OsString>,
    /// Trace the specs in FILE, one on each line; - is stdin
    #[arg(long, value_name = "FILE")]
    pub specs: Vec<PathBuf>,

    /// Trace only these processes, with their threads and new children, and end with them
    #[arg(
        short,
        long,
        value_name = "PID",
        value_delimiter = ',',
        conflicts_with = "command",
        help_heading = "Events"
    )]
    pub pid: Vec<u32>,
    /// Trace only the threads whose name matches GLOB
    #[arg(long, value_name = "GLOB", help_heading = "Events")]
    pub comm: Option<String>,
    /// Stop after this time, such as 5, 200ms or 10m
    #[arg(long, value_name = "TIME", value_parser = units::duration, help_heading = "Events")]
    pub duration: Option<Duration>,
    /// Stop after N events
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), help_heading = "Events")]
    pub max_events: Option<u64>,

    #[command(flatten)]
    pub questions: QuestionFlags,

    /// Print one JSON object on each line
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Write to FILE as the events come
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,

    /// The size of each processor's buffer, such as 16M [default: the kernel's, about 1.4M]
    #[arg(long, value_name = "SIZE", value_parser = units::size, help_heading = "Running kernel")]
    pub buffer_size: Option<u64>,
    /// The folder of tracefs [default: where it is mounted]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Running kernel")]
    pub tracefs: Option<PathBuf>,

    #[command(flatten)]
    pub target: TargetFlags,
    #[command(flatten)]
    pub sites: SiteFlags,
}

// The flags that ask something about every spec of a trace.
#[derive(Args)]
#[command(next_help_heading = "Questions")]
pub struct QuestionFlags {
    /// Keep only the hits for which this C expression is true
    #[arg(long = "if", value_name = "EXPR", allow_hyphen_values = true)]
    pub condition: Option<String>,
    /// Count the hits by these values, or by $comm, $pid, $cpu, $function or $caller
    #[arg(long, value_name = "EXPR,…", allow_hyphen_values = true)]
    pub count_by: Vec<String>,
    /// Draw a histogram of this value
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    pub hist: Option<String>,
    /// Draw a histogram of the time that the calls take
    #[arg(long, conflicts_with = "hist")]
    pub latency: bool,
    /// Show the callers, with their lines and inlined functions
    #[arg(long)]
    pub stack: bool,
    /// For each call of FUNC, show the lines that ran, the variables that changed, and the result
    #[arg(
        long,
        value_name = "FUNC",
        conflicts_with_all = ["spec", "specs", "count_by", "hist", "latency", "stack", "inside", "with"]
    )]
    pub path: Option<String>,
    /// With --path, also show the lines of the callees, down to N levels [default: 0]
    #[arg(long, value_name = "N", requires = "path", conflicts_with_all = ["spec", "specs"], value_parser = clap::value_parser!(u32).range(..=16))]
    pub depth: Option<u32>,
}

#[derive(Args)]
pub struct FormatsFlags {
    /// Read the formats of the events whose EVENT or GROUP:EVENT matches
    #[arg(
        value_name = "FILTER",
        required_unless_present_any = ["definition", "specs"],
        conflicts_with_all = ["definition", "specs", "TargetFlags", "SiteFlags"]
    )]
    pub filters: Vec<String>,
    /// The folder of tracefs, or of a copy [default: where it is mounted]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with_all = ["definition", "specs"])]
    pub tracefs: Option<PathBuf>,
    /// Predict the formats of the events of SPEC
    #[arg(short = 'D', long, value_name = "SPEC")]
    pub definition: Vec<String>,
    /// Predict those of the specs in FILE, one on each line; - is stdin
    #[arg(long, value_name = "FILE")]
    pub specs: Vec<PathBuf>,
    /// Write to FILE, whole or not at all [default: stdout, unless it is a terminal]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub target: TargetFlags,
    #[command(flatten)]
    pub sites: SiteFlags,
}

#[derive(Args)]
pub struct SqlFlags {
    /// The index
    pub index: PathBuf,
    /// The query [default: read from stdin]
    #[arg(allow_hyphen_values = true)]
    pub query: Option<String>,
    /// How to print rows [default: table on a terminal, else csv]
    #[arg(
        long,
        value_name = "FORMAT",
        default_value_if("json", "true", "json"),
        default_value_if("csv", "true", "csv")
    )]
    pub format: Option<RowFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with_all = ["format", "csv"])]
    pub json: bool,
    /// The same as --format csv
    #[arg(long, conflicts_with = "format")]
    pub csv: bool,
}

#[derive(Args)]
pub struct InfoFlags {
    /// The index
    pub index: PathBuf,
    /// Check every page of the file
    #[arg(long)]
    pub verify: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct CacheFlags {
    /// What to do
    #[arg(default_value = "list")]
    pub action: CacheVerb,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CacheVerb {
    /// Show each cached index, with the file that it is of
    List,
    /// Remove them all
    Clear,
}
