//! Reading a log in parts of whole lines, from a file or from a pipe that may never end.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::output::overwrite;

/// The most that is held at once. Many frames are decoded much faster together than a few at a time.
const LARGEST_PART: usize = 8 << 20;
const READ_SIZE: usize = 64 << 10;
/// How long a line from a pipe waits for others. A panic's last line, with KASLR's offset, helps to decode its first.
const PATIENCE: Duration = Duration::from_millis(200);

pub struct LogFile {
    name: String,
    file: File,
    buffer: Vec<u8>,
    /// The bytes at the start of the buffer that have been handed out.
    given: usize,
    has_ended: bool,
}

impl LogFile {
    /// `None` is stdin.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (name, file) = match path {
            Some(path) => {
                overwrite::check_input(path)?;
                (path.display().to_string(), File::open(path))
            }
            None => {
                overwrite::check_stdin()?;
                ("stdin".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
            }
        };
        let file = file.map_err(|cause| anyhow!("cannot read {name}: {cause}"))?;
        Ok(Self { name, file, buffer: Vec::new(), given: 0, has_ended: false })
    }

    /// The next lines, and whether they are the last. A line that is longer than a part comes in pieces.
    pub fn next_part(&mut self) -> Result<Option<(&[u8], bool)>> {
        if self.has_ended {
            return Ok(None);
        }
        self.buffer.drain(..self.given);
        // An `io::Error` would be reported as a failure of the output.
        self.fill().map_err(|cause| anyhow!("cannot read {}: {cause}", self.name))?;
        let last_newline = self.buffer.iter().rposition(|&byte| byte == b'\n').filter(|_| !self.has_ended);
        self.given = last_newline.map_or(self.buffer.len(), |newline| newline + 1);
        Ok(Some((&self.buffer[..self.given], self.has_ended)))
    }

    fn fill(&mut self) -> io::Result<()> {
        let (mut chunk, mut first_line_at) = (vec![0; READ_SIZE], None::<Instant>);
        while self.buffer.len() < LARGEST_PART {
            if let Some(since) = first_line_at
                && !self.has_more_within(PATIENCE.saturating_sub(since.elapsed()))?
            {
                break;
            }
            match self.file.read(&mut chunk) {
                Ok(0) => {
                    self.has_ended = true;
                    break;
                }
                Ok(count) => {
                    self.buffer.extend_from_slice(&chunk[..count]);
                    if first_line_at.is_none() && chunk[..count].contains(&b'\n') {
                        first_line_at = Some(Instant::now());
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn has_more_within(&self, wait: Duration) -> io::Result<bool> {
        let wait = Timespec::try_from(wait).unwrap_or_default();
        let ready =
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&wait)));
        Ok(ready? > 0)
    }
}
