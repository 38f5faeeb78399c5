//! From `--tracefs` to an open tracefs.

use std::path::Path;

use anyhow::Result;
use probedex_live::Tracefs;

use crate::output::overwrite;

/// The tracefs in `folder`, or else the running kernel's. Its files count as inputs, which `-o` must not replace.
pub fn open_tracefs(folder: Option<&Path>) -> Result<Tracefs> {
    let tracefs = folder.map_or_else(Tracefs::find, Tracefs::open)?;
    Ok(tracefs.with_read_check(|path| overwrite::check_input(path).map_err(Into::into)))
}
