//! Searching the bans of a stretch by address. A large function has thousands, and is asked about as often.

use probedex_schema::{Address, AddressRange, Ban};

#[derive(Default)]
pub(crate) struct SortedBans(Vec<Sorted>);

struct Sorted {
    ban: Ban,
    /// Its place in the stretch's list. Where bans overlap, the earlier gives the reason.
    rank: usize,
    /// The highest end among this ban and those that start before it.
    reach: Address,
}

impl SortedBans {
    pub(crate) fn of(bans: impl Iterator<Item = Ban>) -> Self {
        let mut list: Vec<_> =
            bans.zip(0..).map(|(ban, rank)| Sorted { ban, rank, reach: ban.range.end }).collect();
        list.sort_by_key(|sorted| sorted.ban.range.start);
        for next in 1..list.len() {
            list[next].reach = list[next].reach.max(list[next - 1].reach);
        }
        Self(list)
    }

    /// The bans that overlap `range`, in no order.
    pub(crate) fn overlapping(&self, range: AddressRange) -> impl Iterator<Item = Ban> {
        self.around(range).map(|sorted| sorted.ban)
    }

    /// The ban that gives the reason at `address`.
    pub(crate) fn at(&self, address: Address) -> Option<Ban> {
        self.around(AddressRange::sized(address, 1)).min_by_key(|sorted| sorted.rank).map(|sorted| sorted.ban)
    }

    fn around(&self, range: AddressRange) -> impl Iterator<Item = &Sorted> {
        let starting_before = &self.0[..self.0.partition_point(|sorted| sorted.ban.range.start < range.end)];
        let near = starting_before.iter().rev().take_while(move |sorted| range.start < sorted.reach);
        near.filter(move |sorted| range.start < sorted.ban.range.end)
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::Refusal;

    use super::*;

    #[test]
    fn the_first_ban_in_the_list_that_holds_an_address_is_found() {
        let spans = [(20, 5), (0, 22), (30, 0), (8, 2), (24, 4), (20, 5), (40, 1)];
        let ban =
            |((start, size), &refusal)| Ban { range: AddressRange::sized(Address(start), size), refusal };
        let bans: Vec<Ban> = spans.into_iter().zip(Refusal::ALL).map(ban).collect();
        let sorted = SortedBans::of(bans.iter().copied());
        for address in (0..45).map(Address) {
            assert_eq!(sorted.at(address), bans.iter().copied().find(|ban| ban.range.contains(address)));
        }
        assert_eq!(sorted.overlapping(AddressRange::sized(Address(27), 13)).count(), 2);
    }
}
