//! `probedex cache`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use probedex_indexer::Leftover;
use serde_json::json;

use crate::cache::{self, StoredFile};
use crate::output;
use crate::output::terminal::{self, counted, printable};

fn folder() -> Result<PathBuf> {
    cache::folder().context("there is no cache, since neither XDG_CACHE_HOME nor HOME is set")
}

pub fn clear() -> Result<()> {
    let folder = folder()?;
    let (files, leftovers) = (StoredFile::all_in(&folder), Leftover::all_in(&folder).collect::<Vec<_>>());
    let bytes: u64 = files.iter().map(|file| file.bytes).chain(leftovers.iter().map(Leftover::bytes)).sum();
    let failed = |path: &Path| format!("cannot remove {}", path.display());
    for file in &files {
        file.remove().with_context(|| failed(&file.path))?;
    }
    for leftover in &leftovers {
        leftover.remove().with_context(|| failed(leftover.path()))?;
    }
    let removed = counted(files.len() + leftovers.len(), "file");
    terminal::say(format_args!("removed {removed}, {}", HumanBytes(bytes)));
    Ok(())
}

pub fn list(as_json: bool) -> Result<()> {
    let folder = folder()?;
    let (files, limit) = (StoredFile::all_in(&folder), cache::size_limit());
    // A leftover holds a lock. They are not kept, or an indexing could wait while a pager shows this list.
    let left_over: u64 = Leftover::all_in(&folder).map(|leftover| leftover.bytes()).sum();
    let total = left_over + files.iter().map(|file| file.bytes).sum::<u64>();
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let input = |file: &StoredFile| cache::binary_of(file).as_deref().map(text);
    output::deliver(None, |out| {
        if as_json {
            let describe = |file: &StoredFile| json!({ "path": text(&file.path), "bytes": file.bytes, "input": input(file) });
            let files: Vec<_> = files.iter().map(describe).collect();
            return output::json(
                out,
                &json!({ "folder": text(&folder), "bytes": total, "leftover_bytes": left_over, "limit": limit, "files": files }),
            );
        }
        let mut row = |bytes, what: String| {
            writeln!(out, "{:>11}  {}", HumanBytes(bytes).to_string(), printable(&what))
        };
        for file in &files {
            row(file.bytes, input(file).unwrap_or_else(|| text(&file.path)))?;
        }
        if left_over > 0 {
            row(left_over, "left by killed runs, until the next indexing or `probedex cache clear`".into())?;
        }
        Ok(row(total, format!("in {}, of at most {}", folder.display(), HumanBytes(limit)))?)
    })
}
