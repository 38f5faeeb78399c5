//! The copies of a function in one body, and which of them a statement can belong to.

use std::sync::Arc;

use probedex_schema::{Address, AddressRange, Instance, Point};
use smallvec::SmallVec;

/// How far after its entry an inlined copy can have a statement that lies in none of its ranges.
const SCATTER: u64 = 4096;

/// Addresses at which one copy may hold a statement. Both ends count.
struct Span {
    first: Address,
    last: Address,
    /// The highest `last` of this span and of those that start before it.
    last_so_far: Address,
    copy: usize,
}

/// A body can have thousands of copies of one function, so they are searched by address.
pub(super) struct Copies {
    pub(super) list: Vec<Arc<Instance>>,
    /// In the order of their starts.
    spans: Vec<Span>,
}

impl Copies {
    pub(super) fn new(list: Vec<Arc<Instance>>) -> Self {
        let mut spans = Vec::new();
        for (copy, instance) in list.iter().enumerate() {
            let (entry, span) =
                (instance.address, |first, last| Span { first, last, last_so_far: last, copy });
            spans.push(span(entry, entry));
            spans.extend(instance.ranges().map(|range| {
                span(if is_near(entry, range) { range.start.min(entry) } else { range.start }, range.end)
            }));
        }
        spans.sort_by_key(|span| span.first);
        for next in 1..spans.len() {
            spans[next].last_so_far = spans[next].last.max(spans[next - 1].last_so_far);
        }
        Self { list, spans }
    }

    /// The copies that a statement at `point` can belong to, in the order of the list.
    pub(super) fn holding(&self, point: Point) -> impl Iterator<Item = (Hold, &Arc<Instance>)> {
        let begun = &self.spans[..self.spans.partition_point(|span| span.first <= point.address)];
        let near = begun.iter().rev().take_while(|span| span.last_so_far >= point.address);
        let mut copies: SmallVec<[usize; 4]> =
            near.filter(|span| span.last >= point.address).map(|span| span.copy).collect();
        copies.sort_unstable();
        copies.dedup();
        copies.into_iter().filter_map(move |copy| Some((hold_on(&self.list[copy], point)?, &self.list[copy])))
    }
}

/// Whether `range` ends soon after `entry`.
fn is_near(entry: Address, range: AddressRange) -> bool {
    entry < range.end && range.end.0 - entry.0 < SCATTER
}

/// How firmly a statement belongs to a copy of its function, weakest first. One that left no instruction
/// has the address of the next, which can belong to the caller.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hold {
    BetweenRanges,
    AtEndOfRange,
    InRange,
    AtEntry,
}

fn hold_on(instance: &Instance, point: Point) -> Option<Hold> {
    let (address, entry) = (point.address, instance.entry());
    if address == entry.address {
        return (entry <= point).then_some(Hold::AtEntry);
    }
    let hold = |range: AddressRange| {
        if range.contains(address) {
            Some(Hold::InRange)
        } else if range.end == address {
            Some(Hold::AtEndOfRange)
        } else {
            let is_between = entry.address < address && address < range.end && is_near(entry.address, range);
            is_between.then_some(Hold::BetweenRanges)
        }
    };
    instance.ranges().filter_map(hold).max()
}
