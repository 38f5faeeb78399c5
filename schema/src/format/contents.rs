//! The variable-length parts of an [`Instance`]: its ranges, its blocks and where its variables are.

use smallvec::SmallVec;

use crate::format::packed::{Numbers, Packer, combine};
use crate::{Address, AddressRange, Instance, LocationId, Point, TooWide, UnitId};

/// Where one variable is during a stretch of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocationRange {
    /// The variable's position in its declaration.
    pub variable: u32,
    /// The first point at which the location holds.
    pub start: Point,
    /// The first point at which it no longer does.
    pub end: Point,
    /// The location.
    pub location: LocationId,
}

impl LocationRange {
    /// Whether the location holds at `point`.
    pub fn covers(&self, point: Point) -> bool {
        self.start <= point && point < self.end
    }
}

/// An inner block of a function that declares variables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// Its code.
    pub ranges: SmallVec<[AddressRange; 2]>,
    /// The positions of its variables.
    pub variables: SmallVec<[u32; 4]>,
}

/// The variable-length parts of an [`Instance`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents<'a> {
    /// The unit whose statics and types the instance sees.
    pub unit: UnitId,
    /// Its code.
    pub ranges: &'a [AddressRange],
    /// Where its variables are.
    pub locations: &'a [LocationRange],
    /// The variables that have one stack slot for their whole scope, filled or not.
    pub in_fixed_slots: &'a [u32],
    /// Its blocks, each before the blocks inside it.
    pub blocks: &'a [Block],
}

/// The bytes that end the ranges and the details. The locations come last.
pub(crate) const RANGES_END: u8 = 0xCC;
pub(crate) const DETAILS_END: u8 = 0xDD;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PackedContents {
    /// A [`Shape`].
    pub(crate) shape: u64,
    pub(crate) lists: SmallVec<[u8; 48]>,
}

/// How an instance's lists are packed. `views.sql` reads the same bits.
#[derive(Clone, Copy)]
struct Shape {
    /// The lists count addresses from this far below the entry.
    reach: u64,
    /// The widths of a location's fields.
    length_bits: u32,
    view_bits: u32,
    position_bits: u32,
}

impl Shape {
    fn packed(self) -> Result<u64, TooWide> {
        let number = combine(combine(self.reach, 64, self.length_bits.into())?, 32, self.view_bits.into())?;
        let fits = self.length_bits < 64 && self.view_bits < 32 && self.position_bits < 32;
        if fits { combine(number, 32, self.position_bits.into()) } else { Err(TooWide) }
    }

    fn unpacked(number: u64) -> Self {
        let bits = number as u32;
        Self {
            reach: number >> 16,
            length_bits: bits >> 10 & 63,
            view_bits: bits >> 5 & 31,
            position_bits: bits & 31,
        }
    }
}

fn width(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

/// The bits of `number` above the lowest `bits`, and those.
fn split_bits(number: u64, bits: u32) -> (u64, u64) {
    (number >> bits, number & ((1 << bits) - 1))
}

impl Instance {
    /// Packs `contents`. A location becomes two numbers whose fields are just as wide as this
    /// instance needs: (location, start view, end view, variable) and (start, length).
    pub fn set_contents(&mut self, contents: &Contents<'_>, packer: &mut Packer) -> Result<(), TooWide> {
        let length = |entry: &LocationRange| entry.end.address.0.saturating_sub(entry.start.address.0);
        let mut base = contents.ranges.iter().fold(self.address, |base, range| base.min(range.start));
        let (mut top, mut lengths, mut views, mut positions, mut locations) = (base, 0, 0, 0, 0);
        for entry in contents.locations {
            (base, top) = (base.min(entry.start.address), top.max(entry.start.address));
            (lengths, views) = (lengths | length(entry), views | entry.start.view | entry.end.view);
            (positions, locations) = (positions | entry.variable, locations | entry.location.0);
        }
        let [length_bits, view_bits, position_bits] = [lengths, views.into(), positions.into()].map(width);
        let shape =
            Shape { reach: self.address.0 - base.0, length_bits, view_bits, position_bits }.packed()?;
        let is_too_wide = width(locations.into()) + 2 * view_bits + position_bits > 63
            || width(top.0 - base.0) + length_bits > 63
            || contents.ranges.iter().any(|range| width((range.start.0 - base.0) | range.size()) > 63);
        if is_too_wide {
            return Err(TooWide);
        }

        contents.ranges.iter().for_each(|range| packer.push_pair(range.start.0 - base.0, range.size()));
        packer.end_list(RANGES_END);
        self.pack_details(contents, packer);
        packer.end_list(DETAILS_END);
        for entry in contents.locations {
            let what = u64::from(entry.location.0) << view_bits | u64::from(entry.start.view);
            let what = (what << view_bits | u64::from(entry.end.view)) << position_bits;
            let start = entry.start.address.0 - base.0;
            packer.push_pair(what | u64::from(entry.variable), start << length_bits | length(entry));
        }
        self.contents = PackedContents { shape, lists: SmallVec::from_slice(packer.take()) };
        Ok(())
    }

    fn pack_details(&self, contents: &Contents<'_>, packer: &mut Packer) {
        let push_list = |packer: &mut Packer, list: &[u32]| {
            packer.push(list.len() as u64);
            list.iter().for_each(|&variable| packer.push(variable.into()));
        };
        packer.push(contents.unit.0.into());
        if !contents.in_fixed_slots.is_empty() || !contents.blocks.is_empty() {
            push_list(packer, contents.in_fixed_slots);
        }
        for block in contents.blocks {
            push_list(packer, &block.variables);
            packer.push(block.ranges.len() as u64);
            for range in &block.ranges {
                packer.push_signed(range.start.offset_from(self.address));
                packer.push(range.size());
            }
        }
    }

    fn base(&self) -> Address {
        Address(self.address.0.wrapping_sub(Shape::unpacked(self.contents.shape).reach))
    }

    /// List `number` of the three.
    fn list(&self, number: usize) -> Numbers<'_> {
        let mut lists = self.contents.lists.splitn(3, |&byte| byte >= RANGES_END);
        Numbers::new(lists.nth(number).unwrap_or_default())
    }

    /// The unit whose statics and types it sees.
    pub fn unit(&self) -> UnitId {
        UnitId(self.list(1).next().unwrap_or(0) as u32)
    }

    /// Its code. An inlined copy can have empty ranges, where its statements left no instruction.
    pub fn ranges(&self) -> impl Iterator<Item = AddressRange> {
        let base = self.base();
        self.list(0).pairs().map(move |(start, size)| AddressRange::sized(base.plus(start), size))
    }

    /// Where its variables are.
    pub fn locations(&self) -> impl Iterator<Item = LocationRange> {
        let (base, shape) = (self.base(), Shape::unpacked(self.contents.shape));
        self.list(2).pairs().map(move |(what, extent)| {
            let (what, variable) = split_bits(what, shape.position_bits);
            let (what, end_view) = split_bits(what, shape.view_bits);
            let (location, start_view) = split_bits(what, shape.view_bits);
            let (start, length) = split_bits(extent, shape.length_bits);
            LocationRange {
                variable: variable as u32,
                start: Point { address: base.plus(start), view: start_view as u32 },
                end: Point { address: base.plus(start).plus(length), view: end_view as u32 },
                location: LocationId(location as u32),
            }
        })
    }

    /// The variables that have one stack slot for their whole scope, filled or not.
    pub fn in_fixed_slots(&self) -> impl Iterator<Item = u32> {
        let mut numbers = self.list(1);
        numbers.next();
        let count = numbers.next_count().unwrap_or(0);
        numbers.take(count).map(|variable| variable as u32)
    }

    /// Its blocks, each before the blocks inside it.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        let mut numbers = self.list(1);
        numbers.nth(self.in_fixed_slots().count() + 1);
        std::iter::from_fn(move || {
            let count = numbers.next_count()?;
            let variables = numbers.by_ref().take(count).map(|variable| variable as u32).collect();
            let ranges = (0..numbers.next_count()?)
                .map(|_| {
                    Some(AddressRange::sized(
                        self.address.plus(numbers.next_signed()? as u64),
                        numbers.next()?,
                    ))
                })
                .collect::<Option<_>>()?;
            Some(Block { ranges, variables })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{DeclarationId, InstanceId};

    const ENTRY: Address = Address(0xffff_ffff_8100_0000);

    fn range() -> impl Strategy<Value = AddressRange> {
        (-5000..1i64 << 24, 0..70_000u64)
            .prop_map(|(start, size)| AddressRange::sized(ENTRY.plus(start as u64), size))
    }

    fn location() -> impl Strategy<Value = LocationRange> {
        (range(), 0..3000u32, 0..3000u32, 0..900u32, 0..1u32 << 22).prop_map(
            |(range, from, to, variable, id)| {
                let (start, end) =
                    (Point { address: range.start, view: from }, Point { address: range.end, view: to });
                LocationRange { variable, start, end, location: LocationId(id) }
            },
        )
    }

    fn block() -> impl Strategy<Value = Block> {
        (vec(range(), 0..4), vec(0..900u32, 0..4))
            .prop_map(|(ranges, variables)| Block { ranges: ranges.into(), variables: variables.into() })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn contents_come_back(
            unit: u32,
            ranges in vec(range(), 0..5),
            locations in vec(location(), 0..20),
            in_fixed_slots in vec(0..900u32, 0..3),
            blocks in vec(block(), 0..3),
        ) {
            let contents = Contents {
                unit: UnitId(unit),
                ranges: &ranges,
                locations: &locations,
                in_fixed_slots: &in_fixed_slots,
                blocks: &blocks,
            };
            let mut instance = Instance::new(InstanceId(1), DeclarationId(1), ENTRY);
            instance.set_contents(&contents, &mut Packer::default()).unwrap();
            let unpacked = Contents {
                unit: instance.unit(),
                ranges: &instance.ranges().collect::<Vec<_>>(),
                locations: &instance.locations().collect::<Vec<_>>(),
                in_fixed_slots: &instance.in_fixed_slots().collect::<Vec<_>>(),
                blocks: &instance.blocks().collect::<Vec<_>>(),
            };
            prop_assert_eq!(unpacked, contents);
        }
    }

    #[test]
    fn a_value_too_wide_is_refused_and_never_truncated() {
        let start = Point { address: ENTRY, view: u32::MAX };
        let entry = LocationRange { variable: 0, start, end: start, location: LocationId(7) };
        let contents = Contents { locations: &[entry], ..Contents::default() };
        assert_eq!(
            Instance::new(InstanceId(1), DeclarationId(1), ENTRY)
                .set_contents(&contents, &mut Packer::default()),
            Err(TooWide)
        );
    }
}
