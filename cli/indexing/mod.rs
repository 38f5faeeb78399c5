//! Running the indexer with a progress bar and warnings, for `probedex index` and for the cache.

mod truncation;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use probedex_indexer::{Observer, Options, RunningKernel, Summary, Temporary};
use probedex_live::{Tracefs, running};

use crate::debuginfod;
use crate::output::terminal;
use crate::system::signals;

/// What to index.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// A vmlinux, a module or a program.
    File(&'a Path),
    Running(&'a RunningKernel),
}

/// Receives what the indexer reports as it works.
struct Watcher<'a> {
    bar: ProgressBar,
    on_input: &'a (dyn Fn(&Path) + Sync),
    warnings: Mutex<Vec<String>>,
}

impl Watcher<'_> {
    fn warn_later(&self, warning: String) {
        if let Ok(mut warnings) = self.warnings.lock() {
            warnings.push(warning);
        }
    }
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
        self.warn_later(format!(
            "a module is left out, and marked so in the index: {}: {reason}",
            path.display()
        ));
    }

    fn unreadable_btf(&self, path: &Path, reason: &str) {
        self.warn_later(format!("a module is indexed from its symbols alone: {}: {reason}", path.display()));
    }

    fn no_blacklist(&self, path: &Path) {
        self.warn_later(format!(
            "cannot read {}, so the kernel may refuse a few probes; run `mount -t debugfs debugfs /sys/kernel/debug`",
            path.display()
        ));
    }

    fn fetch_debuginfo(&self, build_id: &str) -> Option<PathBuf> {
        self.bar.suspend(|| debuginfod::fetch(build_id))
    }
}

/// Indexes `input`, and tells `on_input` of each file that the index depends on.
pub fn index(
    input: Input<'_>,
    output: &Path,
    options: &Options,
    on_input: &(dyn Fn(&Path) + Sync),
) -> Result<Summary> {
    signals::clean_up_on_stop();
    let bar = if terminal::is_quiet() { ProgressBar::hidden() } else { ProgressBar::no_length() };
    let bar = bar.with_style(ProgressStyle::with_template("indexing {msg} {wide_bar} {percent:>3}%")?);
    let name = match input {
        Input::File(path) => {
            terminal::printable(&path.file_name().unwrap_or_default().to_string_lossy()).into_owned()
        }
        Input::Running(_) => "the running kernel".into(),
    };
    let watcher = Watcher {
        bar: bar.with_message(name).with_finish(ProgressFinish::AndClear),
        on_input,
        warnings: Mutex::default(),
    };
    let summary = match input {
        Input::File(path) => probedex_indexer::index(path, output, options, &watcher)?,
        Input::Running(kernel) => index_running(kernel, output, options, &watcher)?,
    };
    watcher.bar.finish_and_clear();
    let mut warnings = watcher.warnings.into_inner().unwrap_or_default();
    warnings.sort_unstable();
    warnings.into_iter().for_each(terminal::warn);
    Ok(summary)
}

fn index_running(
    kernel: &RunningKernel,
    output: &Path,
    options: &Options,
    watcher: &Watcher<'_>,
) -> Result<Summary> {
    let is_this_machine = kernel.root == Path::new("/");
    let tracefs =
        if is_this_machine { Tracefs::find()?.path("") } else { kernel.root.join("sys/kernel/tracing") };
    let summary = probedex_indexer::index_running(kernel, &tracefs, output, options, watcher)?;
    let still_loaded = running::kernel_in(&kernel.root).modules;
    if let Some(gone) = kernel.modules.iter().find(|module| still_loaded.binary_search(module).is_err()) {
        bail!("the module {} was unloaded while the kernel was being indexed; run this again", gone.name);
    }
    Ok(summary)
}

/// A private folder under `$TMPDIR`, for an index that is not kept.
pub fn scratch_folder() -> Result<Temporary> {
    signals::clean_up_on_stop();
    let parent = std::env::temp_dir();
    Temporary::folder(&parent).with_context(|| format!("cannot make a folder in {}", parent.display()))
}
