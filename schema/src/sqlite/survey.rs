//! One pass over all the pages of a file, to find those that still are as probedex wrote them.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3Default;

use super::checksum;
use super::header::{PAGE_SIZE, log_path};

/// A hash of every byte of an index file, and of its write-ahead log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(pub u128);

pub(super) struct Survey {
    /// For each page, whether it passes its checksum and has no newer copy in the write-ahead log.
    intact: Vec<bool>,
    pub(super) fingerprint: Fingerprint,
}

impl Survey {
    /// Reads `file`, which is at `path`.
    pub(super) fn of(file: &File, path: &Path) -> io::Result<Self> {
        let (mut intact, mut hasher) = (Vec::new(), Xxh3Default::new());
        let mut reader = BufReader::with_capacity(256 << 10, file);
        let (mut page, size) = ([0; PAGE_SIZE], file.metadata()?.len());
        for offset in (0..size).step_by(PAGE_SIZE) {
            let length = (size - offset).min(PAGE_SIZE as u64) as usize;
            reader.read_exact(&mut page[..length])?;
            let is_intact = length == PAGE_SIZE && checksum::is_intact(&page, offset);
            // A right checksum stands for its page, which spares hashing that twice.
            hasher.update(&page[if is_intact { PAGE_SIZE - checksum::CHECKSUM_SIZE } else { 0 }..length]);
            intact.push(is_intact);
        }
        // A sealed file has no log. One beside it is left over from the file that it replaced.
        let log_path = log_path(path);
        let has_log = intact.first() == Some(&false) && log_path.exists();
        let log = if has_log { std::fs::read(log_path)? } else { Vec::new() };
        hasher.update(&log);
        for number in logged_pages(&log) {
            if let Some(page) = intact.get_mut((number as usize).wrapping_sub(1)) {
                *page = false;
            }
        }
        Ok(Self { intact, fingerprint: Fingerprint(hasher.digest128()) })
    }

    /// Pages count from 1, as in SQLite.
    pub(super) fn is_intact(&self, page: u32) -> bool {
        self.intact.get((page as usize).wrapping_sub(1)) == Some(&true)
    }

    pub(super) fn first_bad_page(&self) -> Option<usize> {
        self.intact.iter().position(|intact| !intact).map(|position| position + 1)
    }

    /// Whether no checksum is left, as after `VACUUM`. The blank lock page never had one.
    pub(super) fn is_wholly_rewritten(&self) -> bool {
        let lock_page = (checksum::LOCK_PAGE / PAGE_SIZE as u64) as usize;
        self.intact.iter().enumerate().all(|(position, intact)| !intact || position == lock_page)
    }
}

/// The pages that a write-ahead log has copies of, committed or not. See "The Write-Ahead Log" in
/// SQLite's description of its format: each frame is 24 bytes that begin with the number, then the page.
fn logged_pages(log: &[u8]) -> impl Iterator<Item = u32> {
    let frames = log.get(32..).unwrap_or_default().chunks(24 + PAGE_SIZE);
    frames.filter_map(|frame| frame.first_chunk().copied().map(u32::from_be_bytes))
}
