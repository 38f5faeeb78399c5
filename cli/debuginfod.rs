//! Fetching debug files from the servers in `DEBUGINFOD_URLS`, and from no others.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::{cache, terminal};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(90);
const BODY_TIMEOUT: Duration = Duration::from_secs(1800);
const SIZE_LIMIT: u64 = 16 << 30;

pub fn servers() -> Vec<String> {
    let urls = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
    urls.split_whitespace()
        .filter(|url| url.contains("://"))
        .map(|url| url.trim_end_matches('/').into())
        .collect()
}

/// The debug file of `build_id`, from the cache or a server. The indexer checks that it matches.
pub fn fetch(build_id: &str) -> Option<PathBuf> {
    let servers = Some(servers()).filter(|servers| !servers.is_empty())?;
    let Some(folder) = cache::writable_folder() else {
        terminal::warn("debuginfod is not asked, since the cache cannot be written");
        return None;
    };
    let path = folder.join(format!("{build_id}.debug"));
    let attempt = |server: &String| match download(
        &format!("{server}/buildid/{build_id}/debuginfo"),
        &path,
        build_id,
    ) {
        Ok(()) => true,
        Err(error) => {
            if !matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(404))) {
                terminal::warn(format_args!("debuginfod at {server}: {error:#}"));
            }
            false
        }
    };
    (path.is_file() || servers.iter().any(attempt)).then_some(path)
}

fn download(url: &str, path: &Path, build_id: &str) -> Result<()> {
    let config = ureq::Agent::config_builder()
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_recv_response(Some(ANSWER_TIMEOUT))
        .timeout_recv_body(Some(BODY_TIMEOUT));
    let body = config.build().new_agent().get(url).call()?.into_body();
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    std::io::copy(&mut body.into_with_config().limit(SIZE_LIMIT).reader(), &mut file)?;
    let found = probedex_indexer::build_id(file.path()).ok().flatten();
    anyhow::ensure!(
        found.as_deref() == Some(build_id),
        "it sent a file that is not the one with build ID {build_id}"
    );
    Ok(file.persist(path).map(drop)?)
}
