//! Where a program's file keeps its code, without indexing it.

use std::path::Path;

use probedex_schema::Segment;

use crate::Error;
use crate::input::elf::Elf;

/// The loaded segments of the ELF file at `path`, as an index of it would record them.
pub fn segments(path: &Path) -> Result<Vec<Segment>, Error> {
    Elf::open(path)?.segments()
}
