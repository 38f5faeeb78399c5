//! Text that comes from a file or from stdin: specs and SQL.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::output::overwrite;

const MAX_BYTES: u64 = 64 << 20;

/// The name to show for `path`, where `-` is stdin, and its text.
pub fn read(path: &Path) -> Result<(String, String)> {
    let is_stdin = path == Path::new("-");
    if is_stdin {
        overwrite::check_stdin()?
    } else {
        overwrite::check_input(path)?
    }
    let mut bytes = Vec::new();
    let mut drain = |source: &mut dyn Read| source.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    let (name, result) = if is_stdin {
        ("stdin".into(), drain(&mut std::io::stdin()))
    } else {
        (path.display().to_string(), std::fs::File::open(path).and_then(|mut file| drain(&mut file)))
    };
    result.with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        bail!("{name} is past the limit of {} MiB for specs or SQL", MAX_BYTES >> 20);
    }
    // A byte-order mark overrides UTF-8 here, so the UTF-16 files that Windows tools write are read too.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        bail!("{name} is not text in UTF-8, or in UTF-16 with a byte-order mark");
    }
    Ok((name, text.into_owned()))
}
