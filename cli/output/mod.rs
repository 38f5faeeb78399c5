//! Where results go: stdout, a file that is already open, or a file that appears whole.

pub mod descriptor;
mod json;
pub mod overwrite;
pub mod terminal;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use probedex_indexer::Replacement;

pub use self::json::{json, json_array, json_part};
use crate::system::signals;

/// Runs `write` on the file at `path`, or on stdout.
pub fn deliver(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let through = |sink: &mut dyn Write| {
        let mut buffered = BufWriter::new(sink);
        write(&mut buffered)?;
        Ok(buffered.flush()?)
    };
    let Some(path) = path.filter(|&path| path != Path::new("-")) else {
        return through(&mut io::stdout().lock()).map_err(|error: anyhow::Error| {
            if error.is::<io::Error>() { error.context("cannot write to stdout") } else { error }
        });
    };
    let write_file = || {
        if is_binary_or_index(path) {
            bail!("it is a binary or an index, so it stays; name another output");
        } else if let Some(mut open_file) = descriptor::open(path)? {
            through(&mut open_file)
        } else if path.metadata().is_ok_and(|found| !found.is_file()) {
            // A pipe or a device cannot be replaced.
            through(&mut File::options().append(true).open(path)?)
        } else {
            signals::clean_up_on_stop();
            let replacement = Replacement::create(path)?;
            through(&mut replacement.file())?;
            Ok(replacement.publish().map(drop)?)
        }
    };
    write_file().with_context(|| format!("cannot write {}", path.display()))
}

fn is_binary_or_index(path: &Path) -> bool {
    let mut start = [0; 4];
    // Reading a pipe, or a file of the kernel's that has no size, could wait or use up its data.
    path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (&start == b"\x7fELF" || probedex_schema::is_index(path))
}
