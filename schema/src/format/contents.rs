//! The [`Contents`] of an instance, as three packed lists in one blob.
//!
//! ```text
//! ranges     pairs of start and size
//! CC
//! details    the unit, the variables in fixed slots, and the blocks; only Rust reads these
//! DD
//! locations  pairs of (location, start view, end view, variable) and (start, length)
//! ```
//!
//! Starts count from the lowest address that the ranges and locations name. The fields in brackets share one
//! number, from its highest bits down, and each is just as wide as this instance needs.

use smallvec::SmallVec;

use super::SqlPart;
use super::fields::{BitField, split_bits, width};
use super::instance::Instance;
use super::packed::{Numbers, Packed, Packer};
use crate::{Address, AddressRange, Block, Contents, LocationId, LocationRange, Point, TooWide, UnitId};

/// The bytes between the lists. No packed list holds a half-byte this high.
const RANGES_END: u8 = 0xCC;
const DETAILS_END: u8 = 0xDD;

#[derive(Clone, Copy)]
enum List {
    /// The ranges come before it.
    Details = 1,
    Locations,
}

/// The [`Contents`] of an [`Instance`], not yet decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct PackedContents {
    /// A packed [`Shape`].
    pub(super) shape: u64,
    pub(super) lists: SmallVec<[u8; 48]>,
}

/// What is needed to read an instance's lists.
#[derive(Clone, Copy)]
struct Shape {
    /// The lists count addresses from this far below the entry.
    reach: u64,
    /// The widths of a location's fields.
    length_bits: u32,
    view_bits: u32,
    position_bits: u32,
}

const POSITION_BITS: BitField = BitField::lowest(5);
const VIEW_BITS: BitField = POSITION_BITS.then(5);
const LENGTH_BITS: BitField = VIEW_BITS.then(6);
const REACH: BitField = LENGTH_BITS.rest();

impl Shape {
    /// The narrowest shape for `contents`, if every number then fits in SQLite's 63 bits.
    fn fitting(entry: Address, contents: &Contents<'_>) -> Result<Self, TooWide> {
        let mut lowest = contents.ranges.iter().fold(entry, |lowest, range| lowest.min(range.start));
        // The OR of some numbers is as wide as the largest of them.
        let (mut highest, mut lengths, mut views, mut positions, mut locations) = (lowest, 0, 0, 0, 0);
        for range in contents.locations {
            (lowest, highest) = (lowest.min(range.start.address), highest.max(range.start.address));
            (lengths, views) = (lengths | length(range), views | range.start.view | range.end.view);
            (positions, locations) = (positions | range.variable, locations | range.location.0);
        }
        let [length_bits, view_bits, position_bits] = [lengths, views.into(), positions.into()].map(width);
        let is_too_wide = width(locations.into()) + 2 * view_bits + position_bits > 63
            || width(highest.0 - lowest.0) + length_bits > 63
            || contents.ranges.iter().any(|range| width((range.start.0 - lowest.0) | range.size()) > 63);
        if is_too_wide {
            return Err(TooWide);
        }
        Ok(Self { reach: entry.0 - lowest.0, length_bits, view_bits, position_bits })
    }

    fn packed(self) -> Result<u64, TooWide> {
        Ok(REACH.try_put(self.reach)?
            | LENGTH_BITS.try_put(self.length_bits.into())?
            | VIEW_BITS.try_put(self.view_bits.into())?
            | POSITION_BITS.try_put(self.position_bits.into())?)
    }

    fn unpacked(number: u64) -> Self {
        Self {
            reach: REACH.get(number),
            length_bits: LENGTH_BITS.get(number) as u32,
            view_bits: VIEW_BITS.get(number) as u32,
            position_bits: POSITION_BITS.get(number) as u32,
        }
    }

    /// The address that starts count from.
    fn base(self, entry: Address) -> Address {
        Address(entry.0.wrapping_sub(self.reach))
    }

    #[inline]
    fn pack_location(self, range: &LocationRange, base: Address) -> (u64, u64) {
        let what = u64::from(range.location.0) << self.view_bits | u64::from(range.start.view);
        let what = what << self.view_bits | u64::from(range.end.view);
        let what = what << self.position_bits | u64::from(range.variable);
        (what, (range.start.address.0 - base.0) << self.length_bits | length(range))
    }

    #[inline]
    fn unpack_location(self, (what, extent): (u64, u64), base: Address) -> LocationRange {
        let (what, variable) = split_bits(what, self.position_bits);
        let (what, end_view) = split_bits(what, self.view_bits);
        let (location, start_view) = split_bits(what, self.view_bits);
        let (start, length) = split_bits(extent, self.length_bits);
        LocationRange {
            variable: variable as u32,
            start: Point { address: base.plus(start), view: start_view as u32 },
            end: Point { address: base.plus(start).plus(length), view: end_view as u32 },
            location: LocationId(location as u32),
        }
    }
}

/// [`Shape::unpacked`] and [`Shape::unpack_location`] in SQL. `i` is an instance, and `j` a pair of one of
/// its lists.
pub(crate) fn sql_parts() -> Vec<SqlPart> {
    let field = |field: BitField| match field.shift {
        0 => format!("i.shape & {}", field.largest()),
        shift => format!("i.shape >> {shift} & {}", field.largest()),
    };
    let [lengths, views, positions] = [LENGTH_BITS, VIEW_BITS, POSITION_BITS].map(field);
    let base = format!("i.address - (i.shape >> {})", REACH.shift);
    let [ranges_end, details_end] =
        [RANGES_END, DETAILS_END].map(|mark| format!("instr(i.contents,x'{mark:X}')"));
    vec![
        (
            "{shape of i}",
            format!("{base} AS base, {lengths} AS lengths, {views} AS views, {positions} AS positions"),
        ),
        ("{ranges of i}", Packed::sql_object(&format!("substr(i.contents,1,{ranges_end}-1)"))),
        ("{locations of i}", Packed::sql_object(&format!("substr(i.contents,{details_end}+1)"))),
        ("{position of location j}", "j.key % (1 << i.positions)".into()),
        ("{end view of location j}", "(j.key >> i.positions) % (1 << i.views)".into()),
        ("{start view of location j}", "(j.key >> i.positions + i.views) % (1 << i.views)".into()),
        ("{id of location j}", "j.key >> i.positions + 2 * i.views".into()),
        ("{start of location j}", "i.base + (j.value >> i.lengths)".into()),
        ("{length of location j}", "j.value % (1 << i.lengths)".into()),
    ]
}

fn length(range: &LocationRange) -> u64 {
    range.end.address.0.saturating_sub(range.start.address.0)
}

/// Packs the `contents` of an instance that is entered at `entry`, and lends its packed [`Shape`] and its lists to `keep`.
#[inline]
pub(super) fn pack<T>(
    entry: Address,
    contents: &Contents<'_>,
    keep: impl FnOnce(u64, &[u8]) -> T,
) -> Result<T, TooWide> {
    let shape = Shape::fitting(entry, contents)?;
    let base = shape.base(entry);
    Packer::with_reused(|packer| {
        for range in contents.ranges {
            packer.push_pair(range.start.0 - base.0, range.size());
        }
        packer.end_list(RANGES_END);
        pack_details(entry, contents, packer);
        packer.end_list(DETAILS_END);
        for range in contents.locations {
            let (what, extent) = shape.pack_location(range, base);
            packer.push_pair(what, extent);
        }
        Ok(keep(shape.packed()?, packer.bytes()))
    })
}

impl PackedContents {
    #[cfg(test)]
    pub(super) fn new(entry: Address, contents: &Contents<'_>) -> Result<Self, TooWide> {
        pack(entry, contents, |shape, lists| Self { shape, lists: lists.into() })
    }

    fn list(&self, list: List) -> Numbers<'_> {
        let mut lists = self.lists.splitn(3, |&byte| byte >= RANGES_END);
        Numbers::new(lists.nth(list as usize).unwrap_or_default())
    }
}

/// Each inner list follows its length. Most instances have no fixed slots and no blocks, and store only the unit.
fn pack_details(entry: Address, contents: &Contents<'_>, packer: &mut Packer) {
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
            packer.push_signed(range.start.offset_from(entry));
            packer.push(range.size());
        }
    }
}

/// The ranges in the `lists` of an instance that has this packed `shape` and is entered at `entry`.
pub(super) fn ranges_in(lists: &[u8], shape: u64, entry: Address) -> impl Iterator<Item = AddressRange> {
    let base = Shape::unpacked(shape).base(entry);
    let ranges = lists.split(|&byte| byte >= RANGES_END).next().unwrap_or_default();
    Numbers::new(ranges).pairs().map(move |(start, size)| AddressRange::sized(base.plus(start), size))
}

impl Instance {
    /// The unit whose statics and types it sees.
    pub fn unit(&self) -> UnitId {
        // It is the first of the details, so their end need not be found.
        let after_ranges = self.contents.lists.splitn(2, |&byte| byte >= RANGES_END).nth(1);
        UnitId(Numbers::new(after_ranges.unwrap_or_default()).next().unwrap_or(0) as u32)
    }

    /// Its code. An inlined copy can have empty ranges, where its statements left no instruction.
    pub fn ranges(&self) -> impl Iterator<Item = AddressRange> {
        ranges_in(&self.contents.lists, self.contents.shape, self.address)
    }

    /// Where its variables are.
    pub fn locations(&self) -> impl Iterator<Item = LocationRange> {
        let shape = Shape::unpacked(self.contents.shape);
        let base = shape.base(self.address);
        self.contents.list(List::Locations).pairs().map(move |pair| shape.unpack_location(pair, base))
    }

    /// The positions of the variables that are [in fixed slots](Contents::in_fixed_slots).
    pub fn in_fixed_slots(&self) -> impl Iterator<Item = u32> {
        let mut numbers = self.contents.list(List::Details);
        numbers.next();
        let count = numbers.next_count().unwrap_or(0);
        numbers.take(count).map(|variable| variable as u32)
    }

    /// Its blocks, each before the blocks inside it.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        let mut numbers = self.contents.list(List::Details);
        // Skip the unit, and the fixed slots with their count.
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
    use crate::format::instance::tests::instance;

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
            let instance = instance(ENTRY, &contents);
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

    /// Worked out by hand from `docs/format.md`.
    #[test]
    fn the_bytes_are_as_documented() {
        let point = |offset, view| Point { address: ENTRY.plus(offset), view };
        let location =
            LocationRange { variable: 2, start: point(0, 1), end: point(5, 0), location: LocationId(3) };
        let range = AddressRange::sized(Address(ENTRY.0 - 4), 20);
        let contents =
            Contents { unit: UnitId(9), ranges: &[range], locations: &[location], ..Contents::default() };
        let packed = PackedContents::new(ENTRY, &contents).unwrap();
        // The reach is 4. A length takes 3 bits, a view 1 and a position 2.
        assert_eq!(packed.shape, 4 << 16 | 3 << 10 | 1 << 5 | 2);
        // The location is the pair 0b11_1_0_10 = 58 and 0b100_101 = 37.
        assert_eq!(packed.lists[..], [0x0B, 0x20, 0xCC, 0x9A, 0xDD, 0x58, 0xB3, 0x7A]);
    }

    #[test]
    fn a_value_too_wide_is_refused_and_never_truncated() {
        let start = Point { address: ENTRY, view: u32::MAX };
        let entry = LocationRange { variable: 0, start, end: start, location: LocationId(7) };
        let contents = Contents { locations: &[entry], ..Contents::default() };
        assert_eq!(PackedContents::new(ENTRY, &contents), Err(TooWide));
    }
}
