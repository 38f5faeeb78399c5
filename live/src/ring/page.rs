//! One page of a ring buffer, as `trace_pipe_raw` gives it. `events/header_page` and `events/header_event`
//! describe the layout, and `include/linux/ring_buffer.h` says what the kinds of entry mean.

/// Flags in the page's `commit` field, above its count of bytes.
const MISSED_EVENTS: u64 = 1 << 31;
const LENGTH_MASK: u64 = (1 << 30) - 1;

/// An entry starts with 32 bits: 5 for its kind, and 27 for the time since the entry before.
const KIND_BITS: u32 = 5;
const DELTA_BITS: u32 = 27;
/// A record whose length is in the next word. The kinds from 1 to 28 are records of that many words.
const LONG_RECORD: u32 = 0;
const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;

/// The sizes that differ from one kernel to another.
#[derive(Clone, Copy, Debug)]
pub struct PageLayout {
    /// The bytes of the kernel's `long`.
    pub word_size: usize,
    pub page_size: usize,
}

/// The records of a page, each with its time.
pub struct Page<'a> {
    /// Whether the kernel overwrote records between the page before and this one.
    pub follows_gap: bool,
    pub time: u64,
    rest: &'a [u8],
}

fn word_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

impl PageLayout {
    /// `None` if `bytes` are too few for the length that they state.
    pub fn parse(self, bytes: &[u8]) -> Option<Page<'_>> {
        let (time, rest) = bytes.split_first_chunk()?;
        let commit = match self.word_size {
            8 => u64::from_ne_bytes(*rest.first_chunk()?),
            _ => word_at(rest, 0)?.into(),
        };
        Some(Page {
            follows_gap: commit & MISSED_EVENTS != 0,
            time: u64::from_ne_bytes(*time),
            rest: rest.get(self.word_size..)?.get(..(commit & LENGTH_MASK) as usize)?,
        })
    }
}

/// The header is a C bitfield, whose first member takes the high bits on a big-endian machine.
fn kind_and_delta(header: u32) -> (u32, u64) {
    if cfg!(target_endian = "big") {
        (header >> DELTA_BITS, (header & ((1 << DELTA_BITS) - 1)).into())
    } else {
        (header & ((1 << KIND_BITS) - 1), (header >> KIND_BITS).into())
    }
}

impl<'a> Iterator for Page<'a> {
    type Item = (u64, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (kind, delta) = kind_and_delta(word_at(self.rest, 0)?);
            let (start, end) = match kind {
                PADDING if delta == 0 => return None,
                // This length counts its own word.
                PADDING | LONG_RECORD => (8, 4 + word_at(self.rest, 4)? as usize),
                TIME_EXTEND | TIME_STAMP => (4, 8),
                words => (4, 4 + 4 * words as usize),
            };
            let body = self.rest.get(start..end)?;
            self.rest = &self.rest[end..];
            let wide = || Some(u64::from(word_at(body, 0)?) << DELTA_BITS | delta);
            self.time = match kind {
                TIME_STAMP => wide()?,
                TIME_EXTEND => self.time.wrapping_add(wide()?),
                _ => self.time.wrapping_add(delta),
            };
            if kind < PADDING {
                return Some((self.time, body));
            }
        }
    }
}

#[cfg(test)]
pub(super) mod handmade {
    use super::*;

    pub const LAYOUT: PageLayout = PageLayout { word_size: 8, page_size: 4096 };

    pub fn entry(kind: u32, delta: u32, words: &[u32]) -> Vec<u8> {
        let header =
            if cfg!(target_endian = "big") { kind << DELTA_BITS | delta } else { delta << KIND_BITS | kind };
        [&[header], words].concat().iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    pub fn page(time: u64, follows_gap: bool, entries: &[Vec<u8>]) -> Vec<u8> {
        let data = entries.concat();
        // The kernel's flag is a negative `int`, so it sets the upper half too.
        let commit = data.len() as u64 | if follows_gap { !0 << 31 } else { 0 };
        let mut bytes = [&time.to_ne_bytes()[..], &commit.to_ne_bytes(), &data].concat();
        bytes.resize(LAYOUT.page_size, 0);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::handmade::{LAYOUT, entry, page};
    use super::*;

    #[test]
    fn each_kind_of_entry_moves_the_time_and_only_records_are_given() {
        let entries = [
            entry(2, 5, &[7, 8]),
            entry(TIME_EXTEND, 1, &[2]),
            entry(LONG_RECORD, 0, &[16, 1, 2, 3]),
            entry(PADDING, 3, &[8, 9]),
            entry(1, 1, &[4]),
            entry(TIME_STAMP, 6, &[8]),
            entry(1, 0, &[5]),
            entry(PADDING, 0, &[]),
            entry(1, 0, &[6]),
        ];
        let bytes = page(100, true, &entries);
        let parsed = LAYOUT.parse(&bytes).unwrap();
        assert!(parsed.follows_gap);
        let found: Vec<_> =
            parsed.map(|(time, body)| (time, word_at(body, 0).unwrap(), body.len())).collect();
        let late = 106 + (2 << 27);
        assert_eq!(found, [(105, 7, 8), (late, 1, 12), (late + 4, 4, 4), (6 + (8 << 27), 5, 4)]);
    }

    #[test]
    fn a_page_that_is_cut_short_or_lies_about_a_length_gives_nothing() {
        let bytes = page(0, false, &[entry(LONG_RECORD, 0, &[400, 1]), entry(LONG_RECORD, 0, &[0])]);
        assert_eq!(LAYOUT.parse(&bytes).unwrap().count(), 0);
        assert!(LAYOUT.parse(&bytes[..20]).is_none());
    }
}
