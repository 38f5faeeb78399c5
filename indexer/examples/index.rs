//! Indexes a kernel or a program.
//!
//!     cargo run -p probedex-indexer --example index -- fixtures/vmlinux vmlinux.db

use std::path::{Path, PathBuf};

use probedex_indexer::{Observer, Options};

/// Prints the files that the index depends on, as a build system would want them.
struct Dependencies;

impl Observer for Dependencies {
    fn consulting(&self, path: &Path) {
        println!("depends on {}", path.display());
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [input, output] = &paths[..] else { return Err("usage: index ELF-FILE INDEX".into()) };
    let summary = probedex_indexer::index(input, output, &Options::default(), &Dependencies)?;
    println!("{} functions and {} inlined copies", summary.functions, summary.inline_instances);
    Ok(())
}
