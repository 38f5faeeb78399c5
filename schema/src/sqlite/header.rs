//! The first bytes of an index, which say what it is before SQLite opens it.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{Error, FORMAT_VERSION, Result};

/// SQLite's `application_id` of an index: `PDEX`.
pub(crate) const APPLICATION_ID: u32 = u32::from_be_bytes(*b"PDEX");
pub(crate) const PAGE_SIZE: usize = 8192;
/// The page cache that the header suggests to clients. A scan through a view thrashes SQLite's own 2 MB.
pub(crate) const READER_CACHE_PAGES: usize = 4096;
const HEADER_SIZE: u64 = 100;

/// Offsets from "The Database Header" in SQLite's description of its format.
mod offset {
    pub(super) const PAGE_SIZE: usize = 16;
    pub(super) const READ_VERSION: usize = 19;
    pub(super) const CHANGE_COUNTER: usize = 24;
    pub(super) const PAGE_COUNT: usize = 28;
    pub(super) const SCHEMA_COOKIE: usize = 40;
    pub(super) const USER_VERSION: usize = 60;
    pub(super) const APPLICATION_ID: usize = 68;
}

/// The 100 bytes that begin every SQLite file.
pub(crate) struct Header {
    bytes: Vec<u8>,
    file_size: u64,
}

impl Header {
    fn read(path: &Path) -> std::io::Result<Self> {
        let metadata = std::fs::metadata(path)?;
        let mut bytes = Vec::with_capacity(HEADER_SIZE as usize);
        // Opening a FIFO would block.
        if metadata.is_file() {
            std::fs::File::open(path)?.take(HEADER_SIZE).read_to_end(&mut bytes)?;
        }
        Ok(Self { bytes, file_size: metadata.len() })
    }

    /// Refuses what cannot be a whole index of a version that this release reads.
    pub(crate) fn checked(path: &Path) -> Result<Self> {
        let header = Self::read(path).map_err(|cause| Error::Io { path: path.into(), cause })?;
        let (path, size) = (path.to_owned(), header.file_size);
        if !starts_sqlite(&header.bytes) {
            return Err(Error::NotAnIndex { path });
        } else if size < HEADER_SIZE {
            return Err(Error::CutShort { path, size, expected: PAGE_SIZE as u64 });
        }
        let expected = u64::from(header.field(offset::PAGE_COUNT)) * header.page_size();
        match header.format_version() {
            Some(version) if version > FORMAT_VERSION => Err(Error::Newer { path, version }),
            Some(0) => Err(Error::Damaged { path, detail: "its header is wrong".into() }),
            Some(_) if size < expected => Err(Error::CutShort { path, size, expected }),
            _ => Ok(header),
        }
    }

    fn field(&self, offset: usize) -> u32 {
        word(&self.bytes, offset).unwrap_or(0)
    }

    fn page_size(&self) -> u64 {
        match self.field(offset::PAGE_SIZE) >> 16 {
            1 => 65536,
            size => size.into(),
        }
    }

    /// `None` if the header is not an index's. It can still be one: `.dump` copies no header.
    pub(crate) fn format_version(&self) -> Option<u32> {
        starts_index(&self.bytes).then(|| self.field(offset::USER_VERSION))
    }

    /// Whether the counters are those that our writer leaves: one transaction, which created `objects`
    /// tables, indexes and views, and then the planner's statistics. A write by any other client changes
    /// them, and so does a copy by `.backup`.
    pub(crate) fn is_as_written(&self, objects: usize) -> bool {
        self.field(offset::CHANGE_COUNTER) == 1 && self.field(offset::SCHEMA_COOKIE) as usize == objects + 1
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
    starts_sqlite(start) && word(start, offset::APPLICATION_ID) == Some(APPLICATION_ID)
}

/// Whether a database that begins with `start` is in WAL mode.
pub(super) fn uses_log(start: &[u8]) -> bool {
    start.get(offset::READ_VERSION) == Some(&2)
}

/// Where SQLite keeps the write-ahead log of the database at `path`.
pub(super) fn log_path(path: &Path) -> PathBuf {
    let mut name = path.canonicalize().unwrap_or_else(|_| path.into()).into_os_string();
    name.push("-wal");
    name.into()
}

/// Whether the file at `path` says that it is an index, of any version and in any state.
pub fn is_index(path: &Path) -> bool {
    Header::read(path).is_ok_and(|header| starts_index(&header.bytes))
}

/// Whether the file at `path` starts like any SQLite file, and so is not a binary.
pub fn is_sqlite(path: &Path) -> bool {
    Header::read(path).is_ok_and(|header| starts_sqlite(&header.bytes))
}
