//! Keeping `-o` from destroying an input of the same run.
//!
//! The output is announced before any work starts, and each input is compared with it as it is opened.
//! Files are compared by device and inode, so neither another spelling nor a link hides one.

use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use probedex_query::{Site, Spec, Target, frames_of, sources_named};

/// An output that exists already, and so has something to lose.
struct Output {
    path: PathBuf,
    metadata: Metadata,
}

static OUTPUT: OnceLock<Output> = OnceLock::new();

/// Says which file is the output. Until then, every check passes.
pub fn announce(output: Option<&Path>) {
    if let Some(path) = output.filter(|&path| path != Path::new("-"))
        && let Ok(metadata) = path.metadata()
        && metadata.is_file()
    {
        OUTPUT.get_or_init(|| Output { path: path.into(), metadata });
    }
}

impl Output {
    fn expect_other_than(&self, input: std::io::Result<Metadata>, what: &str) -> Result<()> {
        let identity = |file: &Metadata| (file.dev(), file.ino());
        if input.is_ok_and(|input| identity(&input) == identity(&self.metadata)) {
            bail!("cannot write {}: it is {what}, so it stays; name another output", self.path.display());
        }
        Ok(())
    }
}

/// Fails if the file at `path` is the output.
pub fn check_input(path: &Path) -> Result<()> {
    let Some(output) = OUTPUT.get() else { return Ok(()) };
    output.expect_other_than(path.metadata(), &format!("the input {}", path.display()))
}

/// Fails if stdin was redirected from the output.
pub fn check_stdin() -> Result<()> {
    let Some(output) = OUTPUT.get() else { return Ok(()) };
    let stdin = std::io::stdin().as_fd().try_clone_to_owned().map(File::from);
    output.expect_other_than(stdin.and_then(|file| file.metadata()), "the input on stdin")
}

/// Fails if the output is a source file of `target`, whether or not this run reads that file. Only the
/// files with the output's name are compared, since a kernel has thousands.
pub fn check_sources(target: &Target<'_>) -> Result<()> {
    match OUTPUT.get().and_then(|output| output.path.canonicalize().ok()) {
        Some(path) => check_sources_named_like(target, &path),
        None => Ok(()),
    }
}

/// Fails if the output is, under any name, a file in which `spec` looked for a pattern and found `sites`.
pub fn check_searched_sources<'s>(
    target: &Target<'_>,
    spec: &Spec,
    sites: impl Iterator<Item = &'s Site>,
) -> Result<()> {
    if OUTPUT.get().is_none() || !spec.place_text().contains(';') {
        return Ok(());
    }
    for site in sites {
        if let Some(file) = frames_of(target, site)?.first().and_then(|frame| frame.file.as_ref()) {
            check_sources_named_like(target, Path::new(file))?;
        }
    }
    Ok(())
}

fn check_sources_named_like(target: &Target<'_>, path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    sources_named(target, &name)?.iter().try_for_each(|source| check_input(source))
}
