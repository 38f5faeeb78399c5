//! The first bytes of an index, which say what it is before SQLite opens it.

use std::io::Read;
use std::path::Path;

use crate::{Error, Result};

/// The version of the stored layout, kept in SQLite's `user_version`.
pub const FORMAT_VERSION: u32 = 2;
/// SQLite's `application_id` of an index: `PDEX`.
pub(crate) const APPLICATION_ID: u32 = u32::from_be_bytes(*b"PDEX");
pub(crate) const PAGE_SIZE: usize = 8192;

/// The 100 bytes that begin every SQLite file.
struct Header {
    bytes: Vec<u8>,
    file_size: u64,
}

impl Header {
    fn read(path: &Path) -> std::io::Result<Self> {
        let metadata = std::fs::metadata(path)?;
        let mut bytes = Vec::with_capacity(100);
        // Opening a FIFO would block.
        if metadata.is_file() {
            std::fs::File::open(path)?.take(100).read_to_end(&mut bytes)?;
        }
        Ok(Self { bytes, file_size: metadata.len() })
    }
}

fn word(start: &[u8], offset: usize) -> Option<u32> {
    start.get(offset..)?.first_chunk().copied().map(u32::from_be_bytes)
}

fn starts_sqlite(start: &[u8]) -> bool {
    start.starts_with(b"SQLite format 3\0")
}

/// Whether a file that begins with `start` says that it is an index.
pub fn starts_index(start: &[u8]) -> bool {
    starts_sqlite(start) && word(start, 68) == Some(APPLICATION_ID)
}

/// Whether the file at `path` says that it is an index, of any version and in any state.
pub fn is_index(path: &Path) -> bool {
    Header::read(path).is_ok_and(|header| starts_index(&header.bytes))
}

/// Whether the file at `path` starts like any SQLite file, and so is not a binary.
pub fn is_sqlite(path: &Path) -> bool {
    Header::read(path).is_ok_and(|header| starts_sqlite(&header.bytes))
}

/// Refuses what is not a whole index of a version that this release reads, and returns the version.
pub(crate) fn check(path: &Path) -> Result<u32> {
    let header = Header::read(path).map_err(|cause| Error::Io { path: path.into(), cause })?;
    let path = path.to_owned();
    if starts_sqlite(&header.bytes) && header.file_size < 100 {
        return Err(Error::CutShort { path, size: header.file_size, expected: PAGE_SIZE as u64 });
    } else if !starts_index(&header.bytes) {
        return Err(Error::NotAnIndex { path });
    }
    let field = |offset| word(&header.bytes, offset).unwrap_or(0);
    let (version, page_size) = (field(60), field(16) >> 16);
    let expected = u64::from(field(28)) * PAGE_SIZE as u64;
    if version > FORMAT_VERSION {
        Err(Error::Newer { path, version })
    } else if version == 0 || page_size as usize != PAGE_SIZE {
        Err(Error::Damaged { path, detail: "its header is wrong".into() })
    } else if header.file_size < expected {
        Err(Error::CutShort { path, size: header.file_size, expected })
    } else {
        Ok(version)
    }
}
