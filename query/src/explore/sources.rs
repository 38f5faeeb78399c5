//! Where a target's source files are on this machine.

use std::path::PathBuf;

use crate::Target;
use crate::error::Result;

impl Target<'_> {
    /// The source files whose last component is `name`, as far as they can be found.
    pub fn sources_named(&self, name: &str) -> Result<Vec<PathBuf>> {
        Ok(self.index.files_named(name)?.iter().filter_map(|file| self.source_path(file)).collect())
    }
}
