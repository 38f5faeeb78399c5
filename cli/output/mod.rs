//! Where results go: stdout, a file that is already open, or a file that appears whole.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use probedex_indexer::Replacement;
use serde::Serialize;

use crate::{descriptor, signals};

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

/// JSON needs only the C0 controls escaped, but a terminal acts on DEL and the C1 ones too.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|c| {
            if c.is_control() { write!(out, "\\u{:04x}", c as u32) } else { write!(out, "{c}") }
        })
    }
}

/// Writes `value` as JSON, with no line end.
pub fn json_part(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    let mut text = Vec::with_capacity(1024);
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut text, Inert))?;
    Ok(out.write_all(&text)?)
}

pub fn json(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    json_part(out, value)?;
    Ok(writeln!(out)?)
}

/// Writes a JSON array, one item on each line, without holding all of them.
pub fn json_array<T>(
    out: &mut dyn Write,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut dyn Write, T) -> Result<()>,
) -> Result<()> {
    out.write_all(b"[")?;
    for (position, item) in items.into_iter().enumerate() {
        out.write_all(if position == 0 { b"\n" } else { b",\n" })?;
        write(out, item)?;
    }
    Ok(out.write_all(b"]")?)
}
