//! Text that comes from a file or from stdin: specs and SQL.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::overwrite;

/// The most bytes that are read.
const SIZE: u64 = 64 << 20;

/// The name to show for `path`, where `-` is stdin, and its text.
pub fn read(path: &Path) -> Result<(String, String)> {
    let is_stdin = path == Path::new("-");
    if is_stdin {
        overwrite::check_stdin()?
    } else {
        overwrite::check_input(path)?
    }
    let mut bytes = Vec::new();
    let mut drain = |source: &mut dyn Read| source.take(SIZE + 1).read_to_end(&mut bytes);
    let (name, result) = if is_stdin {
        ("stdin".into(), drain(&mut std::io::stdin()))
    } else {
        (path.display().to_string(), std::fs::File::open(path).and_then(|mut file| drain(&mut file)))
    };
    result.with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > SIZE {
        bail!("{name} is past the limit of {} MiB for specs or SQL", SIZE >> 20);
    }
    // This follows a byte-order mark, which Windows puts at the start of UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        bail!("{name} is not text in UTF-8, or in UTF-16 with a byte-order mark");
    }
    Ok((name, text.into_owned()))
}
