//! Text that comes from a file or from stdin: specs and SQL.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// The most bytes that are read.
const SIZE: u64 = 64 << 20;

/// The name to show for `path`, where `-` is stdin, and its text.
pub fn read(path: &Path) -> Result<(String, String)> {
    let mut bytes = Vec::new();
    let mut drain = |source: &mut dyn Read| source.take(SIZE + 1).read_to_end(&mut bytes);
    let (name, result) = match path == Path::new("-") {
        true => ("stdin".into(), drain(&mut std::io::stdin())),
        false => {
            (path.display().to_string(), std::fs::File::open(path).and_then(|mut file| drain(&mut file)))
        }
    };
    result.with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > SIZE {
        bail!("{name} is past the limit of {} MiB for specs or SQL", SIZE >> 20);
    } else if bytes.contains(&0) {
        bail!("{name} is not UTF-8 text");
    }
    Ok((name, String::from_utf8_lossy(&bytes).into_owned()))
}
