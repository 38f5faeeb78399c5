//! Merging the buffers of all processors in time order, in bounded memory.
//!
//! The buffers are read in rounds. A record that one round finds can be newer than one that is about to
//! appear on a processor which the round has already passed. So a record is given out only when a round that
//! started a little after it was seen has emptied every buffer, or has read past its time in the others.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::page::PageLayout;

/// How long the kernel is given between taking a record's time and finishing the record.
pub const SETTLING_TIME: Duration = Duration::from_millis(10);

/// The bytes that wait here for their turn, for all processors together, and the bounds for each one.
const QUEUED_BYTES: usize = 64 << 20;
const QUEUED_BYTES_EACH: (usize, usize) = (256 << 10, 4 << 20);

/// What comes next in the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// One hit of an event.
    Record(Record<'a>),
    /// The buffer of one processor overflowed, so records are missing from here on.
    Gap {
        /// The time at which they resume.
        until: u64,
    },
}

/// A record as the kernel wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Nanoseconds of `CLOCK_MONOTONIC`.
    pub time: u64,
    /// The processor.
    pub cpu: u32,
    /// Its fields, at the offsets that its event's format gives.
    pub bytes: &'a [u8],
}

enum Content {
    Bytes(Range<usize>),
    Gap { until: u64 },
}

/// What has been read from one processor's buffer, and is not given out yet.
struct Queue<R> {
    cpu: u32,
    source: R,
    entries: VecDeque<(u64, Content)>,
    bytes: Vec<u8>,
    /// How many bytes have been dropped from the front of `bytes`. The ranges of `entries` count them.
    dropped: usize,
    /// How many more have been given out.
    used: usize,
    newest: u64,
}

impl<R: Read> Queue<R> {
    /// Reads pages up to `limit` bytes, and returns whether that emptied the kernel's buffer.
    fn fill(&mut self, layout: PageLayout, page: &mut [u8], limit: usize) -> io::Result<bool> {
        self.bytes.drain(..self.used);
        self.dropped = self.dropped.wrapping_add(std::mem::take(&mut self.used));
        for _ in 0..limit.saturating_sub(self.bytes.len()).div_ceil(layout.page_size) {
            let length = match self.source.read(page) {
                Ok(0) => return Ok(true),
                Ok(length) => length,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                // A processor that has never been online has no buffer.
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::AGAIN | Errno::NODEV)) => {
                    return Ok(true);
                }
                Err(error) => return Err(error),
            };
            let records = layout.parse(&page[..length]).ok_or(ErrorKind::InvalidData)?;
            if records.follows_gap {
                self.entries.push_back((self.newest, Content::Gap { until: records.time }));
            }
            for (time, record) in records {
                let start = self.dropped.wrapping_add(self.bytes.len());
                self.bytes.extend_from_slice(record);
                self.entries.push_back((time, Content::Bytes(start..start.wrapping_add(record.len()))));
                self.newest = self.newest.max(time);
            }
        }
        Ok(false)
    }
}

pub struct Merger<R> {
    layout: PageLayout,
    page: Vec<u8>,
    queues: Vec<Queue<R>>,
    /// The time of each queue's first entry, with the queue's position.
    heads: BinaryHeap<Reverse<(u64, usize)>>,
    /// When each recent round ended, and the newest time that had been seen by then.
    rounds: VecDeque<(Instant, u64)>,
    /// Every record up to this time is in a buffer or a queue.
    settled: u64,
    /// Every record up to this time is in a queue.
    horizon: u64,
    is_behind: bool,
}

impl<R: Read> Merger<R> {
    pub fn new(layout: PageLayout, sources: Vec<(u32, R)>) -> Self {
        let queue = |(cpu, source)| {
            let (entries, bytes) = Default::default();
            Queue { cpu, source, entries, bytes, dropped: 0, used: 0, newest: 0 }
        };
        Self {
            layout,
            page: vec![0; layout.page_size],
            queues: sources.into_iter().map(queue).collect(),
            heads: BinaryHeap::new(),
            rounds: VecDeque::new(),
            settled: 0,
            horizon: 0,
            is_behind: false,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = (u32, &R)> {
        self.queues.iter().map(|queue| (queue.cpu, &queue.source))
    }

    /// Reads one round. `is_writing` is false once the kernel adds no more records.
    pub fn fill(&mut self, is_writing: bool, now: impl Fn() -> Instant) -> io::Result<()> {
        let start = now();
        while let Some(&(_, newest)) = self.rounds.front().filter(|(end, _)| *end + SETTLING_TIME <= start) {
            self.settled = newest;
            self.rounds.pop_front();
        }
        let limit = (QUEUED_BYTES / self.queues.len().max(1)).clamp(QUEUED_BYTES_EACH.0, QUEUED_BYTES_EACH.1);
        self.horizon = if is_writing { self.settled } else { u64::MAX };
        self.is_behind = false;
        self.heads.clear();
        for (position, queue) in self.queues.iter_mut().enumerate() {
            if !queue.fill(self.layout, &mut self.page, limit)? {
                self.horizon = self.horizon.min(queue.newest);
                self.is_behind = true;
            }
            if let Some(&(time, _)) = queue.entries.front() {
                self.heads.push(Reverse((time, position)));
            }
        }
        self.rounds.push_back((now(), self.queues.iter().map(|queue| queue.newest).max().unwrap_or(0)));
        Ok(())
    }

    /// The oldest item, unless an older one could still come.
    pub fn next_item(&mut self) -> Option<Item<'_>> {
        let mut head = self.heads.peek_mut().filter(|head| head.0.0 <= self.horizon)?;
        let queue = &mut self.queues[head.0.1];
        let (time, content) = queue.entries.pop_front()?;
        match queue.entries.front() {
            Some(&(next, _)) => head.0.0 = next,
            None => drop(PeekMut::pop(head)),
        }
        Some(match content {
            Content::Gap { until } => Item::Gap { until },
            Content::Bytes(range) => {
                queue.used = range.end.wrapping_sub(queue.dropped);
                let bytes = &queue.bytes[range.start.wrapping_sub(queue.dropped)..queue.used];
                Item::Record(Record { time, cpu: queue.cpu, bytes })
            }
        })
    }

    /// Whether the last round left records in the kernel.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Whether every record that has been read has been given out.
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ring::page::handmade::{LAYOUT, entry, page};

    /// Gives one page for each read. `None` is a moment at which the buffer is empty.
    struct Buffer(VecDeque<Option<Vec<u8>>>);

    impl Read for Buffer {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            self.0.pop_front().flatten().ok_or(Errno::AGAIN)?.as_slice().read(into)
        }
    }

    fn at(time: u32) -> Option<Vec<u8>> {
        Some(page(time.into(), false, &[entry(1, 0, &[time])]))
    }

    fn merger(buffers: Vec<Vec<Option<Vec<u8>>>>) -> Merger<Buffer> {
        Merger::new(LAYOUT, (0..).zip(buffers.into_iter().map(|pages| Buffer(pages.into()))).collect())
    }

    /// The times of the records that are ready. A gap is the negative of its end.
    fn ready(merger: &mut Merger<Buffer>) -> Vec<i64> {
        let next = || {
            Some(match merger.next_item()? {
                Item::Gap { until } => -(until as i64),
                Item::Record(record) => {
                    assert_eq!(record.bytes, (record.time as u32).to_ne_bytes());
                    record.time as i64
                }
            })
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn a_record_waits_for_an_older_one_that_a_later_round_finds() {
        let mut merger = merger(vec![vec![at(1), None, at(2), None, at(5)], vec![at(3), None, at(4)]]);
        let start = Instant::now();
        let rounds = [(0, true), (1, true), (1, true), (1, false)].map(|(steps, is_writing)| {
            merger.fill(is_writing, || start + SETTLING_TIME * steps).unwrap();
            ready(&mut merger)
        });
        assert_eq!(rounds, [vec![], vec![1, 2, 3], vec![], vec![4, 5]]);
        assert!(merger.is_empty());
    }

    #[test]
    fn a_gap_comes_before_all_that_happened_during_it() {
        let resumed = Some(page(9, true, &[entry(1, 0, &[9])]));
        let mut merger = merger(vec![vec![at(1), resumed], vec![at(5)]]);
        merger.fill(false, Instant::now).unwrap();
        assert_eq!(ready(&mut merger), [1, -9, 5, 9]);
    }

    #[test]
    fn a_buffer_that_a_round_cannot_empty_holds_back_the_others() {
        let mut merger = merger(vec![(1..=3000).map(at).collect(), vec![at(3001)]]);
        let (mut times, mut rounds) = (Vec::new(), 0);
        while rounds == 0 || merger.is_behind() {
            merger.fill(false, Instant::now).unwrap();
            times.extend(ready(&mut merger));
            rounds += 1;
        }
        assert_eq!((times, rounds), ((1..=3001).collect(), 3));
    }
}
