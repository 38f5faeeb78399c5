//! A long list of names, one on each line or as JSON.

use std::io::{self, Write};

use crate::output::json_into;
use crate::output::terminal::printable_with;

/// Looking for control characters is much faster in a batch of this many bytes than in each name.
const BATCH_SIZE: usize = 8 << 10;

/// Collects names, with their control characters escaped.
pub struct NameLines {
    finished: Vec<String>,
    /// Each name here ends in a NUL. A name can hold a line end, which has to be escaped, but never a NUL.
    batch: String,
}

impl NameLines {
    pub fn new() -> Self {
        Self { finished: Vec::new(), batch: String::with_capacity(BATCH_SIZE) }
    }

    pub fn push(&mut self, name: &str) {
        if self.batch.len() + name.len() >= BATCH_SIZE {
            self.finish_batch();
        }
        self.batch.push_str(name);
        self.batch.push('\0');
    }

    fn finish_batch(&mut self) {
        self.finished.push(printable_with(&self.batch, ['\0']).replace('\0', "\n"));
        self.batch.clear();
    }

    pub fn write(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.finish_batch();
        self.finished.iter().try_for_each(|lines| out.write_all(lines.as_bytes()))
    }
}

/// Collects names as `{"functions": […]}`.
pub struct JsonNames(anyhow::Result<Vec<u8>>);

impl JsonNames {
    pub fn new() -> Self {
        Self(Ok(Vec::new()))
    }

    pub fn push(&mut self, name: &str) {
        let Ok(text) = &mut self.0 else { return };
        if !text.is_empty() {
            text.push(b',');
        }
        if let Err(error) = json_into(text, &name) {
            self.0 = Err(error);
        }
    }

    pub fn write(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let parts: [&[u8]; 3] = [b"{\"functions\":[", &self.0?, b"]}\n"];
        Ok(parts.into_iter().try_for_each(|part| out.write_all(part))?)
    }
}
