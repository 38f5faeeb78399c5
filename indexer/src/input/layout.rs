//! Where a program's file keeps its code, and which code that is, without indexing it.

use std::path::Path;

use probedex_schema::Segment;

use super::elf::Elf;
use crate::error::Error;

/// The loaded segments of the ELF file at `path`, as an index of it would record them.
pub fn segments(path: &Path) -> Result<Vec<Segment>, Error> {
    Elf::open(path)?.segments()
}

/// A hash of the code of the ELF file at `path`, as an index records it for a program without a build ID.
pub fn code_hash(path: &Path) -> Result<String, Error> {
    hash_code(&Elf::open(path)?)
}

/// Only the code and its addresses count, so stripping a program changes nothing.
pub(crate) fn hash_code(elf: &Elf) -> Result<String, Error> {
    let mut hash = 0;
    for section in elf.sections.iter().filter(|section| section.executable && section.has_bytes) {
        hash = xxhash_rust::xxh3::xxh3_64_with_seed(&elf.data(section)?, hash ^ section.address);
    }
    Ok(format!("{hash:016x}"))
}
