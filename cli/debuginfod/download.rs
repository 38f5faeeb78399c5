//! Getting one file from one server, within the user's limits.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ureq::Agent;
use ureq::http::{HeaderName, HeaderValue};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::settings::{self, Limits, Server};
use super::signature;

/// A server has to send this much within each `DEBUGINFOD_TIMEOUT`.
const LEAST_PROGRESS: u64 = 100 << 10;
/// A server's answer when the file is over the size that the request allows.
const TOO_LARGE: u16 = 406;
const NOT_FOUND: u16 = 404;

pub struct Client {
    agent: Agent,
    limits: Limits,
    headers: Vec<(HeaderName, HeaderValue)>,
}

/// What came with a file.
pub struct Found {
    pub signature: Option<String>,
}

/// The host's certificate authorities, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name. A bare
/// system, which the static binary is made for, has none and gets Mozilla's.
fn trusted_roots() -> RootCerts {
    let found = rustls_native_certs::load_native_certs().certs;
    let is_chosen = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
    if found.is_empty() && !is_chosen {
        RootCerts::WebPki
    } else {
        found.iter().map(|root| Certificate::from_der(root).to_owned()).into()
    }
}

impl Client {
    pub fn from_environment() -> Result<Self> {
        let limits = Limits::from_environment()?;
        let config = Agent::config_builder()
            .user_agent(concat!("probedex/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(trusted_roots()).build())
            .timeout_global(limits.max_time)
            .timeout_resolve(limits.timeout)
            .timeout_connect(limits.timeout)
            .timeout_recv_response(limits.timeout)
            .timeout_per_read(limits.timeout);
        Ok(Self { agent: config.build().new_agent(), limits, headers: settings::extra_headers()? })
    }

    /// Fills `file` with the debug file of `build_id`. `None` means that the server lacks it.
    pub fn download(&self, server: &Server, build_id: &str, mut file: &File) -> Result<Option<Found>> {
        let url = format!("{}/buildid/{build_id}/debuginfo", server.url);
        if let Some(path) = url.strip_prefix("file://") {
            return self.copy_local(path, file);
        }
        let mut retries = self.limits.retries;
        loop {
            match self.request(&url, file) {
                Err(error) if retries > 0 && is_transient(&error) => retries -= 1,
                result => return result.map_err(|error| self.explain(error)),
            }
            file.set_len(0).and_then(|()| file.rewind())?;
        }
    }

    /// `path` is what follows `file://`.
    fn copy_local(&self, path: &str, file: &File) -> Result<Option<Found>> {
        let path: Vec<u8> =
            percent_encoding::percent_decode_str(path.strip_prefix("localhost").unwrap_or(path)).collect();
        let path = Path::new(OsStr::from_bytes(&path));
        ensure!(path.is_absolute(), "a folder is named as file:///PATH, with three slashes");
        if !path.is_file() {
            return Ok(None);
        }
        self.copy(File::open(path).with_context(|| format!("cannot read {}", path.display()))?, file)?;
        Ok(Some(Found { signature: None }))
    }

    fn request(&self, url: &str, file: &File) -> Result<Option<Found>> {
        let mut request = self.agent.get(url);
        if let Some(size) = self.limits.max_size {
            request = request.header("X-DEBUGINFOD-MAXSIZE", size);
        }
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = match request.call() {
            Err(ureq::Error::StatusCode(NOT_FOUND)) => return Ok(None),
            Err(ureq::Error::StatusCode(TOO_LARGE)) if self.limits.max_size.is_some() => {
                bail!(self.too_large())
            }
            result => result?,
        };
        self.check_size(response.body().content_length().unwrap_or(0))?;
        let signature = response.headers().get(signature::HEADER).and_then(|value| value.to_str().ok());
        let found = Found { signature: signature.map(Into::into) };
        self.copy(response.into_body().into_reader(), file)?;
        Ok(Some(found))
    }

    /// The size limit applies to the bytes after decompression, whatever length the server announced.
    fn copy(&self, mut source: impl Read, mut file: &File) -> Result<()> {
        let (mut buffer, mut size) = (vec![0; 64 << 10], 0);
        let (mut size_at_progress, mut time_of_progress) = (0, Instant::now());
        loop {
            let count = match source.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result.map_err(ureq::Error::from)?,
            };
            size += count as u64;
            self.check_size(size)?;
            if size - size_at_progress >= LEAST_PROGRESS {
                (size_at_progress, time_of_progress) = (size, Instant::now());
            } else if self.limits.timeout.is_some_and(|timeout| time_of_progress.elapsed() > timeout) {
                bail!(self.too_slow());
            }
            file.write_all(&buffer[..count]).context("cannot write to the debuginfod cache")?;
        }
    }

    fn check_size(&self, size: u64) -> Result<()> {
        if self.limits.max_size.is_some_and(|most| size > most) { Err(self.too_large()) } else { Ok(()) }
    }

    fn too_large(&self) -> anyhow::Error {
        anyhow!("the file is larger than DEBUGINFOD_MAXSIZE, {} bytes", self.limits.max_size.unwrap_or(0))
    }

    fn too_slow(&self) -> anyhow::Error {
        let timeout = self.limits.timeout.unwrap_or_default().as_secs();
        anyhow!("it sent less than 100 KiB within DEBUGINFOD_TIMEOUT, {timeout} s")
    }

    /// Names the variable behind a timeout.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref() {
            Some(ureq::Error::Timeout(ureq::Timeout::Global)) => {
                let most = self.limits.max_time.unwrap_or_default().as_secs();
                anyhow!("the download took longer than DEBUGINFOD_MAXTIME, {most} s")
            }
            Some(ureq::Error::Timeout(_)) => self.too_slow(),
            _ => error,
        }
    }
}

/// A busy server or a broken connection is worth another try. A timeout has taken long enough already.
fn is_transient(error: &anyhow::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    match error.downcast_ref() {
        Some(ureq::Error::StatusCode(status)) => *status >= 500,
        Some(ureq::Error::Io(cause)) => {
            matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
        }
        _ => false,
    }
}
