//! `probedex index`.

use std::fs::File;
use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::HumanBytes;
use probedex_indexer::Summary;
use probedex_live::running;

use crate::args::action::Index;
use crate::indexing::{self, Input};
use crate::output::descriptor;
use crate::output::terminal::{self, counted};

pub fn run(action: &Index) -> Result<()> {
    match &action.file {
        Some(file) => index(Input::File(file), action),
        None => {
            let root = action.options.symfs.as_deref().unwrap_or(Path::new("/"));
            index(Input::Running(&running::kernel_in(root)), action)
        }
    }
}

fn index(input: Input<'_>, action: &Index) -> Result<()> {
    let (start, output) = (Instant::now(), action.output.display());
    let open_file = descriptor::open(&action.output).with_context(|| format!("cannot write {output}"))?;
    let summary = match open_file {
        Some(sink) => index_into(sink, input, action)?,
        None => indexing::index(input, &action.output, &action.options, &|_| {})?,
    };
    let total = start.elapsed();
    match input {
        Input::File(file) if !summary.has_dwarf && summary.functions > 0 => terminal::warn(format_args!(
            "{} has no DWARF, so its index has the functions and lines of Go's own table, and no variables",
            file.display()
        )),
        Input::File(file) if !summary.has_dwarf => terminal::warn(format_args!(
            "{} has no DWARF, so its index gives entry and return probes only; build it with -g, or install its debug package",
            file.display()
        )),
        Input::Running(_) if !summary.has_btf => {
            terminal::warn("the running kernel has no BTF, so its index gives entry and return probes only");
        }
        _ => {}
    }
    let modules = if summary.modules > 0 { counted(summary.modules, "module") + ", " } else { String::new() };
    terminal::say(format_args!(
        "{output}: {modules}{}, {}, {}, {}; {} in {:.2} s",
        counted(summary.functions, "function"),
        counted(summary.inline_instances, "inline instance"),
        counted(summary.types, "type"),
        counted(summary.symbols, "symbol"),
        HumanBytes(summary.bytes),
        total.as_secs_f64()
    ));
    if action.show_timings {
        show_timings(action, summary, total);
    }
    Ok(())
}

/// Indexes into `sink`, a file that the caller has opened. SQLite needs a file of its own to write, so the
/// index is made elsewhere and copied.
fn index_into(mut sink: File, input: Input<'_>, action: &Index) -> Result<Summary> {
    let output = action.output.display();
    if sink.is_terminal() || sink.metadata()?.len() > 0 {
        bail!("cannot write {output}: an index can only go to a pipe or an empty file; name another output");
    }
    let scratch = indexing::scratch_folder()?;
    let path = scratch.path().join("index.db");
    let summary = indexing::index(input, &path, &action.options, &|_| {})?;
    std::io::copy(&mut File::open(path)?, &mut sink).with_context(|| format!("cannot write {output}"))?;
    Ok(summary)
}

fn show_timings(action: &Index, summary: Summary, total: Duration) {
    let show = |name: &str, time: Duration| terminal::say(format_args!("{name} {:.3}", time.as_secs_f64()));
    for (name, time) in summary.phases {
        show(name, time);
    }
    // On several threads, parallel work overlaps and the difference means nothing.
    if action.options.threads.is_some_and(|threads| threads.get() == 1) {
        show("serial", total.saturating_sub(summary.parallel_time));
    }
    show("total", total);
}
