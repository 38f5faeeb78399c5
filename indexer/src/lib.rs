//! Walks the DWARF of a kernel, its modules or a program once, in parallel, into one SQLite file.
//!
//! ```
//! use probedex_indexer::{Options, index};
//!
//! let folder = tempfile::tempdir()?;
//! let program = std::env::current_exe()?;
//! let summary = index(&program, &folder.path().join("program.db"), &Options::default(), &())?;
//! assert!(summary.functions > 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The same input gives the same bytes, whatever the number of threads. `probedex-query` answers
//! probe questions from the result.

mod code;
mod draft;
mod error;
mod input;
mod languages;
pub mod limits;
mod merge;
mod options;
mod output;
mod read;
mod sorted;
mod sources;
mod timing;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use error::{BtfFault, Error, Fault, Problem};
pub use input::frame_links::{FrameLink, FrameLinks};
pub use input::layout::{code_hash, segments};
pub use input::running::{LoadedModule, RunningKernel};
pub use input::watch::InputWatch;
pub use options::{Observer, Options};
pub use output::file::{Replacement, link_chain};
pub use output::temporary::{Leftover, Temporary};

/// Room for the deepest nesting that [`limits`] allows. Only the pages that are used cost memory.
const STACK_SIZE: usize = 64 << 20;

/// What a run did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Whether the input had DWARF, and not symbols alone.
    pub has_dwarf: bool,
    /// Whether it was a running kernel that had BTF.
    pub has_btf: bool,
    /// Modules, the unreadable ones included.
    pub modules: usize,
    /// Function bodies that DWARF or BTF describes.
    pub functions: u64,
    /// Inlined copies.
    pub inline_instances: u64,
    /// Distinct types.
    pub types: usize,
    /// Symbols.
    pub symbols: usize,
    /// The size of the index.
    pub bytes: u64,
    /// How long each phase took, in order.
    pub phases: Vec<(&'static str, Duration)>,
    /// The time, over all threads, in work that other threads can run beside.
    pub parallel_time: Duration,
}

/// The GNU build ID of the ELF file at `path`, in hex.
pub fn build_id(path: &Path) -> Result<Option<String>, Error> {
    input::elf::Elf::open(path).map(|elf| elf.build_id)
}

/// The file of the module `name` under `folder`. `-` and `_` are alike.
pub fn find_module(folder: &Path, name: &str) -> Option<PathBuf> {
    let name = name.replace('-', "_");
    input::locate::modules_in(folder)
        .ok()?
        .into_iter()
        .find(|path| input::locate::module_name_of_path(path) == name)
}

/// Indexes the ELF file `input` into `output`, which appears whole or not at all. Only an index or
/// an empty file is ever replaced.
///
/// An input that is written to meanwhile fails the run. Inputs are mapped, so one that is cut short can
/// raise SIGBUS instead; a caller that handles the signal can name the file with an [`InputWatch`].
pub fn index(
    input: &Path,
    output: &Path,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Summary, Error> {
    let observer = &input::watch::Watching { observer, watch: InputWatch::default() };
    let read = |on_symbols: read::OnSymbols<'_>| {
        read::read(input, input::locate::Locator { options, observer }, on_symbols)
    };
    // A file that changed beneath the run is the likely cause of whatever went wrong.
    run(input, output, options, &observer.watch, read).or_else(|error| observer.watch.check().and(Err(error)))
}

/// Indexes a running `kernel` and its modules from their BTF and kallsyms, in the same way. `tracefs` is the
/// folder of its tracefs. Of the `options`, only `threads` and `require_all_modules` count.
///
/// The index has the entries of functions, their parameters and the types, but nothing that only DWARF gives.
/// It is the same on every boot of that kernel with those modules.
pub fn index_running(
    kernel: &RunningKernel,
    tracefs: &Path,
    output: &Path,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Summary, Error> {
    let read =
        |on_symbols: read::OnSymbols<'_>| read::running::read(kernel, tracefs, options, observer, on_symbols);
    run(&kernel.kallsyms(), output, options, &InputWatch::default(), read)
}

/// The three phases, of which `read` is the first.
fn run(
    input: &Path,
    output: &Path,
    options: &Options,
    watch: &InputWatch,
    read: impl FnOnce(read::OnSymbols<'_>) -> Result<read::Drafts, Error> + Send,
) -> Result<Summary, Error> {
    let file = output::file::Pending::create(output)?;
    let threads = rayon::ThreadPoolBuilder::new().num_threads(options.threads.map_or(0, NonZeroUsize::get));
    threads.stack_size(STACK_SIZE).build()?.install(|| {
        let mut phases = timing::Phases::start();
        let (mut symbols, mut functions) = (0, 0);
        let (objects, merged) = output::fill(&file, input, |output| {
            let read::Drafts { image, mut objects, pools } = read(&mut |of_objects| {
                symbols = of_objects.iter().map(|own| own.len()).sum();
                output.write_symbols(of_objects)
            })?;
            phases.end("read");
            let (merged, instances) = merge::merge(&mut objects, pools, image.arch);
            phases.end("merge");
            functions = instances.body_count() as u64;
            output.write_merged(&image, &objects, &merged, instances)?;
            Ok((objects, merged))
        })?;
        phases.end("write");
        watch.check()?;
        let bytes = file.publish()?;
        phases.end("sync");

        let summary = Summary {
            has_dwarf: objects[0].record.has_dwarf,
            has_btf: objects[0].record.has_btf == Some(true),
            modules: objects.len() - 1,
            functions,
            inline_instances: merged.functions.iter().map(|function| u64::from(function.inlines)).sum(),
            types: merged.types.list.len(),
            symbols,
            bytes,
            phases: phases.ended,
            parallel_time: timing::parallel_time(),
        };
        // Freeing millions of small things takes a while, and the caller need not wait for it.
        rayon::spawn(move || drop((objects, merged)));
        Ok(summary)
    })
}
