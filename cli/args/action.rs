//! What a command line asks for, once it has been checked and parsed.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap_complete::Shell;
use probedex_query::{Filter, FunctionListing, LineRange, Options, Script, Spec, VariableListing};

use crate::errors::UserText;

/// The one thing that a run does.
pub enum Action {
    Index(Index),
    /// `probe -D`
    Define(Define),
    /// `probe --add`
    Add(Add),
    /// `probe --del`
    Delete(Delete),
    /// `probe --list`
    List(List),
    /// `probe -V`
    Variables(Variables),
    /// `probe -L`
    Lines(Lines),
    /// `probe -F`
    Functions(Functions),
    Trace(Box<Trace>),
    /// `formats FILTER`
    ReadFormats(ReadFormats),
    /// `formats -D`
    PredictFormats(PredictFormats),
    Decode(Decode),
    Check(Check),
    Sql(Sql),
    Info(Info),
    ListCache {
        json: bool,
    },
    ClearCache,
    Completions(Shell),
    ManPages {
        folder: PathBuf,
    },
}

/// What a question is about, as the command line names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetArg {
    Kernel,
    /// `-m`, with a module's name or the path of its file.
    Module(PathBuf),
    /// `-x`, with the path of a program, a library or an index of one.
    Program(PathBuf),
}

/// A spec, with the text that it came from and the target that it is for.
pub struct SpecArg {
    pub text: UserText,
    pub spec: Spec,
    pub target: TargetArg,
}

/// The same for a range of lines.
pub struct RangeArg {
    pub text: UserText,
    pub range: LineRange,
    pub target: TargetArg,
}

/// How to find the files behind any [`TargetArg`].
#[derive(Default)]
pub struct InputOptions {
    /// `None` is the running kernel.
    pub kernel: Option<PathBuf>,
    /// The path that uprobes give the program.
    pub installed_as: Option<PathBuf>,
    pub source_tree: Option<PathBuf>,
    pub root: Root,
}

/// The folder that stands for `/` in the search for files.
#[derive(Default)]
pub enum Root {
    #[default]
    Host,
    /// `--symfs`: a copy of the files of a machine, which may be another one.
    Symfs(PathBuf),
    /// `--target-ns`: the root of another process, as `/proc/PID/root`.
    Namespace(PathBuf),
}

impl Root {
    /// `None` for this machine's own `/`.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Host => None,
            Self::Symfs(folder) | Self::Namespace(folder) => Some(folder),
        }
    }
}

/// Where the result of `probedex probe` goes, and in which form.
pub struct Destination {
    /// `None` is stdout.
    pub file: Option<PathBuf>,
    pub json: bool,
}

/// Specs to turn into definitions.
pub struct Probes {
    pub specs: Vec<SpecArg>,
    pub inputs: InputOptions,
    pub options: Options,
    /// Whether to fail if anything is left out.
    pub strict: bool,
}

pub struct Index {
    /// `None` is the running kernel.
    pub file: Option<PathBuf>,
    pub output: PathBuf,
    pub options: probedex_indexer::Options,
    pub show_timings: bool,
}

pub struct Define {
    pub probes: Probes,
    /// `None` gives lines for `dynamic_events`.
    pub format: Option<DefinitionFormat>,
    /// What each clause of a bpftrace program does. `None` prints the values.
    pub action: Option<String>,
    pub destination: Destination,
}

pub struct Add {
    pub probes: Probes,
    /// Whether an event whose name is in use gets a numbered one.
    pub renumber: bool,
    pub dry_run: bool,
    /// `None`, here and in the other actions, is wherever tracefs is mounted.
    pub tracefs: Option<PathBuf>,
    pub destination: Destination,
}

pub struct Trace {
    pub probes: Probes,
    /// One for each spec.
    pub roles: Vec<probedex_trace::Roles>,
    /// With `--path`, the question about the one spec.
    pub path: Option<probedex_query::PathQuestion>,
    /// `None` prints each event.
    pub summing: Option<Summing>,
    pub settings: probedex_trace::Settings,
    pub max_events: Option<u64>,
    pub tracefs: Option<PathBuf>,
    pub destination: Destination,
}

/// How to sum up the events of a trace.
pub struct Summing {
    pub table: probedex_trace::Table,
    /// Each of the table's keys as it was typed.
    pub key_texts: Vec<String>,
}

pub struct Delete {
    pub filter: Filter,
    /// The filters as they were typed, for messages.
    pub filter_texts: Vec<String>,
    pub dry_run: bool,
    pub tracefs: Option<PathBuf>,
    pub destination: Destination,
}

pub struct List {
    pub filter: Filter,
    /// The modules and programs whose indexes can say where a probe is.
    pub targets: Vec<TargetArg>,
    pub inputs: InputOptions,
    pub tracefs: Option<PathBuf>,
    pub destination: Destination,
}

pub struct Variables {
    pub places: Vec<SpecArg>,
    pub listing: VariableListing,
    pub show_ranges: bool,
    pub inputs: InputOptions,
    pub options: Options,
    pub destination: Destination,
}

pub struct Lines {
    pub ranges: Vec<RangeArg>,
    pub inputs: InputOptions,
    pub options: Options,
    pub destination: Destination,
}

pub struct Functions {
    /// One for each target.
    pub listings: Vec<(TargetArg, FunctionListing)>,
    pub inputs: InputOptions,
    pub destination: Destination,
}

pub struct ReadFormats {
    /// They are parsed once tracefs has been read, so that a missing tracefs is the first thing reported.
    pub filters: Vec<UserText>,
    pub tracefs: Option<PathBuf>,
    pub output: Option<PathBuf>,
}

pub struct PredictFormats {
    pub probes: Probes,
    pub output: Option<PathBuf>,
}

pub struct Decode {
    /// `None` is stdin.
    pub log: Option<PathBuf>,
    /// The modules and programs that were named.
    pub targets: Vec<TargetArg>,
    pub inputs: InputOptions,
    pub destination: Destination,
}

pub struct Check {
    pub specs: Vec<(UserText, Spec)>,
    pub scripts: Vec<NamedScript>,
    /// Indexes or binaries. With none, it is the running kernel.
    pub indexes: Vec<PathBuf>,
    pub module: Option<String>,
    /// None, one for all the indexes, or one for each.
    pub source_trees: Vec<PathBuf>,
    pub options: Options,
    /// Whether to fail on a change too.
    pub strict: bool,
    pub destination: Destination,
}

/// A bpftrace or BCC source, with the name of its file.
pub struct NamedScript {
    pub name: String,
    pub script: Script,
}

pub struct Sql {
    pub index: PathBuf,
    /// `None` means that it is on stdin.
    pub query: Option<String>,
    /// `None` leaves it to whether stdout is a terminal.
    pub format: Option<RowFormat>,
}

pub struct Info {
    pub index: PathBuf,
    pub verify: bool,
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DefinitionFormat {
    /// The format file that the kernel will give each event
    Tracefs,
    /// The kprobe_event= parameter for the kernel's command line
    Cmdline,
    /// Keys for the kernel's boot configuration
    Bootconfig,
    /// A bpftrace program
    Bpftrace,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RowFormat {
    Table,
    Csv,
    Json,
}
