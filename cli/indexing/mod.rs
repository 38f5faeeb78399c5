//! Running the indexer with a progress bar and warnings, for `probedex index` and for the cache.

mod truncation;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use probedex_indexer::{Observer, Options, Summary, Temporary};

use crate::debuginfod;
use crate::output::terminal;
use crate::system::signals;

/// Receives what the indexer reports as it works.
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
        if let Ok(mut unreadable) = self.unreadable.lock() {
            unreadable.push(format!("{}: {reason}", path.display()));
        }
    }

    fn fetch_debuginfo(&self, build_id: &str) -> Option<PathBuf> {
        self.bar.suspend(|| debuginfod::fetch(build_id))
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
    for module in unreadable {
        terminal::warn(format_args!("a module is left out, and marked so in the index: {module}"));
    }
    Ok(summary)
}

/// A private folder under `$TMPDIR`, for an index that is not kept.
pub fn scratch_folder() -> Result<Temporary> {
    signals::clean_up_on_stop();
    let parent = std::env::temp_dir();
    Temporary::folder(&parent).with_context(|| format!("cannot make a folder in {}", parent.display()))
}
