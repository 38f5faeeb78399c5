//! Where results go: stdout, a file that is already open, or a file that appears whole.

pub mod descriptor;
mod json;
pub mod overwrite;
pub mod terminal;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Result, bail};
use probedex_indexer::Replacement;

pub use self::json::{Text, json, json_array, json_array_in_line, json_into, json_part};
use crate::system::signals;

/// When an ordinary file gets its new contents.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    WhenComplete,
    AsWritten,
}

/// Runs `write` on the file at `path`, or on stdout. The file appears whole or not at all.
pub fn deliver(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    deliver_with(path, Timing::WhenComplete, write)
}

/// The same for a result that never ends, or that a reader wants to follow. The file is emptied at once.
pub fn stream(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    deliver_with(path, Timing::AsWritten, write)
}

fn deliver_with(
    path: Option<&Path>,
    timing: Timing,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let through = |sink: &mut dyn Write| {
        let mut buffered = BufWriter::with_capacity(64 << 10, sink);
        write(&mut buffered)?;
        Ok(buffered.flush()?)
    };
    let Some(path) = path.filter(|&path| path != Path::new("-")) else {
        return naming_output(through(&mut io::stdout().lock()), "to stdout");
    };
    if is_binary_or_index(path) {
        bail!(
            "cannot write {}: it is a binary or an index, so it stays; name another output",
            path.display()
        );
    }
    let write_file = || {
        if let Some(mut open_file) = descriptor::open(path)? {
            through(&mut open_file)
        } else if path.metadata().is_ok_and(|found| !found.is_file()) {
            // A pipe or a device cannot be replaced.
            through(&mut File::options().append(true).open(path)?)
        } else if timing == Timing::AsWritten {
            through(&mut File::create(path)?)
        } else {
            signals::clean_up_on_stop();
            let replacement = Replacement::create(path)?;
            through(&mut replacement.file())?;
            Ok(replacement.publish().map(drop)?)
        }
    };
    naming_output(write_file(), path.display())
}

/// Names the output in an I/O error. Other errors arose in making the result, as in reading a log or an index.
fn naming_output(result: Result<()>, output: impl Display) -> Result<()> {
    result.map_err(|error| {
        if error.is::<io::Error>() { error.context(format!("cannot write {output}")) } else { error }
    })
}

fn is_binary_or_index(path: &Path) -> bool {
    let mut start = [0; 4];
    // Reading a pipe, or a file of the kernel's that has no size, could wait or use up its data.
    path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (&start == b"\x7fELF" || probedex_schema::is_index(path))
}
