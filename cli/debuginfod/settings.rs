//! The environment variables that say which servers to ask, and how.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use ureq::http::{HeaderName, HeaderValue};

use crate::output::terminal;

const DEFAULT_TIMEOUT_SECONDS: i64 = 90;
const DEFAULT_RETRIES: i64 = 2;

/// Whether a server's files need an IMA signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Policy {
    Ignore,
    Enforcing,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Server {
    /// With a scheme, and without a last `/`.
    pub url: String,
    pub policy: Policy,
}

impl fmt::Display for Server {
    /// Leaves out a user name and password, since warnings end up in logs.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, rest) = self.url.split_once("://").unwrap_or_default();
        let authority = rest.split('/').next().unwrap_or_default();
        write!(out, "{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
    }
}

pub fn servers() -> Vec<Server> {
    parse_servers(&std::env::var_os("DEBUGINFOD_URLS").unwrap_or_default().to_string_lossy())
}

/// A tag such as `ima:enforcing` holds for the servers that follow it.
fn parse_servers(list: &str) -> Vec<Server> {
    let (mut servers, mut policy) = (Vec::<Server>::new(), Policy::Ignore);
    for word in list.split_whitespace() {
        if let Some(tag) = word.strip_prefix("ima:") {
            // A misspelt tag must not turn the check off.
            policy = if tag == "ignore" { Policy::Ignore } else { Policy::Enforcing };
            continue;
        }
        let (scheme, rest) = word.split_once("://").unwrap_or(("http", word));
        let url = format!("{}://{}", scheme.to_ascii_lowercase(), rest.trim_end_matches('/'));
        if !servers.iter().any(|server| server.url == url) {
            servers.push(Server { url, policy });
        }
    }
    servers
}

/// The bounds on one download. `None` is no bound.
pub struct Limits {
    /// How long a server may take to send each 100 KiB.
    pub timeout: Option<Duration>,
    pub max_time: Option<Duration>,
    pub max_size: Option<u64>,
    /// How many more times to ask a server after a transient failure.
    pub retries: u64,
}

impl Limits {
    pub fn from_environment() -> Result<Self> {
        // The clock cannot hold the very largest numbers, and this is over a century.
        let duration = |seconds: u64| Duration::from_secs(seconds.min(u32::MAX.into()));
        Ok(Self {
            timeout: positive("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS)?.map(duration),
            max_time: positive("DEBUGINFOD_MAXTIME", 0)?.map(duration),
            max_size: positive("DEBUGINFOD_MAXSIZE", 0)?,
            retries: positive("DEBUGINFOD_RETRY_LIMIT", DEFAULT_RETRIES)?.unwrap_or(0),
        })
    }
}

/// The number in the variable `name`, or `default` if it is unset or empty. Zero or less gives `None`.
fn positive(name: &str, default: i64) -> Result<Option<u64>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let number = match value.to_string_lossy().trim() {
        "" => default,
        text => {
            text.parse().ok().with_context(|| format!("{name} is {text}, which is not a whole number"))?
        }
    };
    Ok(u64::try_from(number).ok().filter(|&number| number > 0))
}

/// The headers in the file that `DEBUGINFOD_HEADERS_FILE` names, one to a line.
pub fn extra_headers() -> Result<Vec<(HeaderName, HeaderValue)>> {
    let Some(path) = std::env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|path| !path.is_empty()) else {
        return Ok(Vec::new());
    };
    let file = format!("{} (DEBUGINFOD_HEADERS_FILE)", path.display());
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {file}"))?;
    let parse = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
    };
    let mut headers = Vec::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        match parse(line) {
            Some(header) => headers.push(header),
            // The line itself may hold a secret.
            None => {
                terminal::warn(format_args!("line {number} of {file} is not `NAME: VALUE`, and is skipped"))
            }
        }
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::Policy::{Enforcing, Ignore};
    use super::*;

    #[test]
    fn a_tag_holds_until_the_next_and_a_bare_host_is_http() {
        let list =
            " https://a/ ima:enforcing HTTPS://b/x  c:8002/\tima:ignore file:///d/ https://b/x ima:enforce e";
        let servers = parse_servers(list);
        let found: Vec<_> = servers.iter().map(|server| (server.url.as_str(), server.policy)).collect();
        let expected = [
            ("https://a", Ignore),
            ("https://b/x", Enforcing),
            ("http://c:8002", Enforcing),
            ("file:///d", Ignore),
            ("http://e", Enforcing),
        ];
        assert_eq!(found, expected);
        assert_eq!(parse_servers("ima:enforcing ima:ignore"), []);
    }

    #[test]
    fn a_password_is_not_shown() {
        assert_eq!(parse_servers("https://me:secret@host/a@b")[0].to_string(), "https://host/a@b");
    }
}
