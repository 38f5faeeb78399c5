//! Fetching debug files from the servers in `DEBUGINFOD_URLS`, and from no others.
//!
//! It follows debuginfod-client-config(7), so that what is set up for gdb works here too.

mod download;
mod settings;
mod shared_cache;
mod signature;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use self::download::Client;
pub use self::settings::servers;
use self::settings::{Policy, Server};
use self::shared_cache::Entry;
use crate::output::terminal;

/// The debug file of `build_id`, from the cache or a server.
pub fn fetch(build_id: &str) -> Option<PathBuf> {
    let servers = servers();
    if servers.is_empty() {
        return None;
    }
    fetch_from(&servers, build_id).unwrap_or_else(|error| {
        terminal::warn(format_args!("debuginfod is not asked: {error:#}"));
        None
    })
}

fn fetch_from(servers: &[Server], build_id: &str) -> Result<Option<PathBuf>> {
    let entry = Entry::of(build_id)?;
    // The cache does not say where a file came from, so it is held to the most lenient server's policy.
    let is_lenient = servers.iter().any(|server| server.policy == Policy::Ignore);
    let policy = if is_lenient { Policy::Ignore } else { Policy::Enforcing };
    if check(&entry.path(), build_id, policy, entry.signature().as_deref()).is_ok() {
        return Ok(Some(entry.path()));
    }
    let client = Client::from_environment()?;
    for server in servers {
        let file = entry.start_download()?;
        let attempt = || -> Result<bool> {
            let Some(found) = client.download(server, build_id, file.handle())? else { return Ok(false) };
            check(file.path(), build_id, server.policy, found.signature.as_deref())?;
            entry.keep(&file, found.signature.as_deref()).map(|()| true)
        };
        match attempt() {
            Ok(true) => return Ok(Some(entry.path())),
            Ok(false) => {}
            Err(error) => terminal::warn(format_args!("debuginfod at {server}: {error:#}")),
        }
    }
    Ok(None)
}

fn check(path: &Path, build_id: &str, policy: Policy, signature: Option<&str>) -> Result<()> {
    // This comes first, so that nothing parses a file that is not trusted.
    if policy == Policy::Enforcing {
        signature::verify(path, signature)?;
    }
    let found = probedex_indexer::build_id(path).ok().flatten();
    ensure!(
        found.as_deref() == Some(build_id),
        "it sent a file that is not the one with build ID {build_id}"
    );
    Ok(())
}
