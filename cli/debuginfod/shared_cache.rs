//! The cache of elfutils' client, which gdb, perf and others use too.
//!
//! A file is `BUILD-ID/debuginfo`, and the server's headers are beside it in `hdr-debuginfo`. An empty
//! file is another client's note that no server had it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use probedex_indexer::Temporary;

use super::signature;
use crate::system::{ownership, signals};

const FILE: &str = "debuginfo";
const HEADERS: &str = "hdr-debuginfo";
const DEFAULT_MAX_UNUSED_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
/// The mode that elfutils gives its files. Clients replace a file, and never write to it.
const READ_ONLY: u32 = 0o400;

fn root() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let in_home = |name| variable("HOME").map(|home| home.join(name));
    variable("DEBUGINFOD_CACHE_PATH")
        .or_else(|| in_home(".debuginfod_client_cache").filter(|deprecated| deprecated.exists()))
        .or_else(|| Some(variable("XDG_CACHE_HOME").or_else(|| in_home(".cache"))?.join("debuginfod_client")))
        .and_then(|root| std::path::absolute(root).ok())
}

/// The place of one build's debug file.
pub struct Entry {
    root: PathBuf,
    folder: PathBuf,
}

impl Entry {
    pub fn of(build_id: &str) -> Result<Self> {
        let root = root().context("none of DEBUGINFOD_CACHE_PATH, XDG_CACHE_HOME and HOME is set")?;
        Ok(Self { folder: root.join(build_id), root })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    /// The signature that came with the file.
    pub fn signature(&self) -> Option<String> {
        let headers = fs::read(self.folder.join(HEADERS)).ok()?;
        String::from_utf8_lossy(&headers).lines().find_map(|line| {
            let (name, value) = line.split_once(':')?;
            name.eq_ignore_ascii_case(signature::HEADER).then(|| value.into())
        })
    }

    /// An empty file in the cache, to download into.
    pub fn start_download(&self) -> Result<Temporary> {
        signals::clean_up_on_stop();
        ownership::create_private_folders(&self.root)
            .and_then(|()| Temporary::file(&self.root, READ_ONLY))
            .with_context(|| self.cannot_write())
    }

    /// Makes `file`, which has been checked, the entry's.
    pub fn keep(&self, file: &Temporary, signature: Option<&str>) -> Result<()> {
        remove_unused(&self.root);
        let place = |file: &Temporary, name| {
            file.handle().sync_data()?;
            ownership::inherit(file.path());
            fs::rename(file.path(), self.folder.join(name))
        };
        let keep = || {
            ownership::create_private_folders(&self.folder)?;
            if let Some(signature) = signature {
                let headers = Temporary::file(&self.root, READ_ONLY)?;
                writeln!(headers.handle(), "{}: {signature}", signature::HEADER)?;
                place(&headers, HEADERS)?;
            }
            place(file, FILE)
        };
        keep().with_context(|| self.cannot_write())
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to its cache, {}; set DEBUGINFOD_CACHE_PATH", self.root.display())
    }
}

/// Removes the debug files that nobody has read for as long as the cache's `max_unused_age_s` says.
/// elfutils does so too, but this host may have no other client.
fn remove_unused(root: &Path) {
    let setting = fs::read_to_string(root.join("max_unused_age_s")).unwrap_or_default();
    let max_age = setting.trim().parse().map_or(DEFAULT_MAX_UNUSED_AGE, Duration::from_secs);
    for entry in root.read_dir().into_iter().flatten().flatten() {
        let is_build = entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        let folder = entry.path();
        let last_read = folder.join(FILE).symlink_metadata().and_then(|found| found.accessed());
        if is_build && last_read.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > max_age)) {
            // The folder stays if it holds another client's sources or executable.
            let _ = fs::remove_file(folder.join(FILE));
            let _ = fs::remove_file(folder.join(HEADERS));
            let _ = fs::remove_dir(folder);
        }
    }
}
