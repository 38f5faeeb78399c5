//! A checksum in every page, so that a damaged index cannot give a wrong answer.
//!
//! SQLite can reserve bytes at the end of each page, and other clients ignore them. They are filled on
//! a write and checked on a read, so that a query pays only for the pages that it touches. The checksum
//! includes the page's offset, so a good page in the wrong place fails too.

use super::header::PAGE_SIZE;

pub(super) const CHECKSUM_SIZE: usize = 8;

/// SQLite keeps the page at this offset for locks, and neither writes nor reads it.
pub(super) const LOCK_PAGE: u64 = 1 << 30;

pub(super) type Page = [u8; PAGE_SIZE];

/// The content of the page that lies `offset` bytes into the file, and the checksum that must follow it.
pub(super) fn sealed(page: &Page, offset: u64) -> (&[u8], [u8; CHECKSUM_SIZE]) {
    let content = &page[..PAGE_SIZE - CHECKSUM_SIZE];
    (content, (xxhash_rust::xxh3::xxh3_64(content) ^ offset).to_le_bytes())
}

pub(super) fn is_intact(page: &Page, offset: u64) -> bool {
    if offset == LOCK_PAGE { *page == [0; PAGE_SIZE] } else { page.ends_with(&sealed(page, offset).1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offset is that of "The Lock-Byte Page" in SQLite's description of its format.
    #[test]
    fn only_the_page_at_one_gibibyte_may_be_blank() {
        let offsets = [1_073_741_824 - 8192, 1_073_741_824, 1_073_741_824 + 8192];
        assert_eq!(offsets.map(|offset| is_intact(&[0; PAGE_SIZE], offset)), [false, true, false]);
        assert!(!is_intact(&[1; PAGE_SIZE], offsets[1]));
    }
}
