//! `probedex index`, and the progress and the warnings of any indexing.

mod truncation;

use std::fs::File;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use probedex_indexer::{Observer, Options, Summary, Temporary};

use crate::args::IndexArgs;
use crate::terminal::{self, counted};
use crate::{descriptor, signals};

struct Watcher<'a> {
    bar: ProgressBar,
    on_input: &'a (dyn Fn(&Path) + Sync),
    unreadable: Mutex<Vec<String>>,
}

impl Observer for Watcher<'_> {
    fn progress(&self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
    }

    fn consulting(&self, path: &Path) {
        truncation::watch(path);
        (self.on_input)(path);
    }

    fn unreadable_module(&self, path: &Path, reason: &str) {
        self.unreadable
            .lock()
            .into_iter()
            .for_each(|mut list| list.push(format!("{}: {reason}", path.display())));
    }

    fn fetch_debuginfo(&self, build_id: &str) -> Option<PathBuf> {
        self.bar.suspend(|| crate::debuginfod::fetch(build_id))
    }
}

/// Indexes `input`, and tells `on_input` of each file that the index depends on.
pub fn index(
    input: &Path,
    output: &Path,
    options: &Options,
    on_input: &(dyn Fn(&Path) + Sync),
) -> Result<Summary> {
    signals::clean_up_on_stop();
    let bar = if terminal::is_quiet() { ProgressBar::hidden() } else { ProgressBar::no_length() };
    let bar = bar.with_style(ProgressStyle::with_template("indexing {msg} {wide_bar} {percent:>3}%")?);
    let name = terminal::printable(&input.file_name().unwrap_or_default().to_string_lossy()).into_owned();
    let watcher = Watcher {
        bar: bar.with_message(name).with_finish(ProgressFinish::AndClear),
        on_input,
        unreadable: Mutex::default(),
    };
    let summary = probedex_indexer::index(input, output, options, &watcher)?;
    watcher.bar.finish_and_clear();
    let mut unreadable = watcher.unreadable.into_inner().unwrap_or_default();
    unreadable.sort_unstable();
    unreadable.into_iter().for_each(|module| {
        terminal::warn(format_args!("a module is left out, and marked so in the index: {module}"))
    });
    Ok(summary)
}

/// A private folder under `$TMPDIR`, for an index that is not kept.
pub fn scratch_folder() -> Result<Temporary> {
    signals::clean_up_on_stop();
    let parent = std::env::temp_dir();
    Temporary::folder(&parent).with_context(|| format!("cannot make a folder in {}", parent.display()))
}

/// Indexes into `sink`, a file that the caller has opened. SQLite needs a file of its own to write, so the
/// index is made elsewhere and copied.
fn index_into(mut sink: File, args: &IndexArgs, options: &Options) -> Result<Summary> {
    let output = args.output.display();
    if sink.is_terminal() || sink.metadata()?.len() > 0 {
        bail!("cannot write {output}: an index can only go to a pipe or an empty file; name another output");
    }
    let scratch = scratch_folder()?;
    let path = scratch.path().join("index.db");
    let summary = index(&args.file, &path, options, &|_| {})?;
    std::io::copy(&mut File::open(path)?, &mut sink).with_context(|| format!("cannot write {output}"))?;
    Ok(summary)
}

pub fn run(args: &IndexArgs) -> Result<()> {
    let mut options = Options::default();
    (options.modules, options.debug_file, options.symfs) =
        (args.modules.clone(), args.debug_file.clone(), args.symfs.clone());
    (options.installed_as, options.threads, options.require_all_modules) =
        (args.installed_as.clone(), args.jobs, args.strict);
    let start = Instant::now();
    let open_file =
        descriptor::open(&args.output).with_context(|| format!("cannot write {}", args.output.display()))?;
    let summary = match open_file {
        Some(sink) => index_into(sink, args, &options)?,
        None => index(&args.file, &args.output, &options, &|_| {})?,
    };
    let total = start.elapsed();
    if !summary.has_dwarf {
        let file = args.file.display();
        terminal::warn(format_args!(
            "{file} has no DWARF, so its index gives entry and return probes only; build it with -g, or install its debug package"
        ));
    }
    let modules =
        Some(summary.modules).filter(|&modules| modules > 0).map(|modules| counted(modules, "module") + ", ");
    terminal::say(format_args!(
        "{}: {}{}, {}, {}, {}; {} in {:.2} s",
        args.output.display(),
        modules.unwrap_or_default(),
        counted(summary.functions, "function"),
        counted(summary.inline_instances, "inline instance"),
        counted(summary.types, "type"),
        counted(summary.symbols, "symbol"),
        HumanBytes(summary.bytes),
        total.as_secs_f64()
    ));
    if args.timings {
        // On several threads, parallel work overlaps and the difference means nothing.
        let serial = args
            .jobs
            .filter(|jobs| jobs.get() == 1)
            .map(|_| ("serial", total.saturating_sub(summary.parallel_time)));
        let show =
            |(name, time): (&str, Duration)| terminal::say(format_args!("{name} {:.3}", time.as_secs_f64()));
        summary.phases.into_iter().chain(serial).chain([("total", total)]).for_each(show);
    }
    Ok(())
}
