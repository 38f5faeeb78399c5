//! The code of a function at one place: a body or an inlined copy.

use smallvec::SmallVec;

use crate::packed::{Packed, Packer};
use crate::{
    Address, AddressRange, DeclarationId, FileId, InstanceId, LocationId, Point, Refusal, TooWide, UnitId,
};

coded_enum! {
    /// What reaching an instance's entry means.
    pub enum Role {
        /// A call of the function.
        Call = 0 => "call",
        /// The second half of a call that the compiler split, such as a `.part.0`.
        Continuation = 1 => "continuation",
        /// A call of a clone that may have been rewritten to return nothing.
        CallWithoutResult = 2 => "call-without-result",
    }
}

record! {
    /// A function's body, an inlined copy of it, or a function symbol that has no DWARF.
    pub struct Instance in "_instances", key 1, indexed [address] {
        /// Its id.
        pub id: InstanceId,
        /// The function.
        pub declaration: DeclarationId,
        /// Its entry address.
        pub address: Address,
        /// The location view of its entry.
        pub view: u32,
        /// The body that holds it, or that it is. A bare symbol has none.
        pub body: Option<InstanceId>,
        /// The inlined copy that calls it, if the body does not call it directly.
        pub parent: Option<InstanceId>,
        /// The file of the call that was inlined.
        pub call_file: Option<FileId>,
        /// The line of that call, or 0.
        pub call_line: u32,
        /// What its entry means.
        pub role: Role,
        /// Why its entry cannot be probed.
        pub refusal: Option<Refusal>,
        // The packed lists count addresses from `address - reach`. The other three are the radices
        // of the fields of a location's pair; see `set_contents`.
        reach: u64,
        lengths: u64,
        views: u64,
        positions: u64,
        ranges: Packed,
        locations: Packed,
        details: Packed,
    }
}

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

impl Instance {
    /// A bare call at `address`, with no contents.
    pub fn new(id: InstanceId, declaration: DeclarationId, address: Address) -> Self {
        Self {
            id,
            declaration,
            address,
            view: 0,
            body: None,
            parent: None,
            call_file: None,
            call_line: 0,
            role: Role::Call,
            refusal: None,
            reach: 0,
            lengths: 1,
            views: 1,
            positions: 1,
            ranges: Packed::default(),
            locations: Packed::default(),
            details: Packed::default(),
        }
    }

    /// The point of its entry.
    pub fn entry(&self) -> Point {
        Point { address: self.address, view: self.view }
    }

    /// Whether it is an inlined copy.
    pub fn is_inlined(&self) -> bool {
        self.body.is_some_and(|body| body != self.id)
    }

    /// The instance that an inlined copy is inlined in.
    pub fn caller(&self) -> Option<InstanceId> {
        self.parent.or(self.body).filter(|&caller| caller != self.id)
    }

    /// Packs `contents`. A location becomes two numbers whose fields are just as wide as this
    /// instance needs: (location, start view, end view, variable) and (start, length).
    pub fn set_contents(&mut self, contents: &Contents<'_>) -> Result<(), TooWide> {
        let mut base = contents.ranges.iter().fold(self.address, |base, range| base.min(range.start));
        (self.lengths, self.views, self.positions) = (1, 1, 1);
        let length = |entry: &LocationRange| entry.end.address.0.saturating_sub(entry.start.address.0);
        for entry in contents.locations {
            base = base.min(entry.start.address);
            self.lengths = self.lengths.max(length(entry).saturating_add(1));
            self.views = self.views.max(u64::from(entry.start.view.max(entry.end.view)) + 1);
            self.positions = self.positions.max(u64::from(entry.variable) + 1);
        }
        self.reach = combine(0, 1, self.address.0 - base.0)?;

        let mut packer = Packer::with_capacity(contents.ranges.len() * 2);
        for range in contents.ranges {
            packer.push_pair(combine(0, 1, range.start.0 - base.0)?, combine(0, 1, range.size())?);
        }
        self.ranges = packer.finish();

        let mut packer = Packer::with_capacity(contents.locations.len() * 2);
        for entry in contents.locations {
            let what = combine(entry.location.0.into(), self.views, entry.start.view.into())?;
            let what = combine(what, self.views, entry.end.view.into())?;
            packer.push_pair(
                combine(what, self.positions, entry.variable.into())?,
                combine(entry.start.address.0 - base.0, self.lengths, length(entry))?,
            );
        }
        self.locations = packer.finish();
        self.details = self.pack_details(contents);
        Ok(())
    }

    fn pack_details(&self, contents: &Contents<'_>) -> Packed {
        let mut packer = Packer::with_capacity(1 + contents.blocks.len() * 4);
        let push_list = |packer: &mut Packer, list: &[u32]| {
            packer.push(list.len() as u64);
            list.iter().for_each(|&variable| packer.push(variable.into()));
        };
        packer.push(contents.unit.0.into());
        if !contents.in_fixed_slots.is_empty() || !contents.blocks.is_empty() {
            push_list(&mut packer, contents.in_fixed_slots);
        }
        for block in contents.blocks {
            push_list(&mut packer, &block.variables);
            packer.push(block.ranges.len() as u64);
            for range in &block.ranges {
                packer.push_signed(range.start.offset_from(self.address));
                packer.push(range.size());
            }
        }
        packer.finish()
    }

    fn base(&self) -> Address {
        Address(self.address.0.wrapping_sub(self.reach))
    }

    /// The unit whose statics and types it sees.
    pub fn unit(&self) -> UnitId {
        UnitId(self.details.numbers().next().unwrap_or(0) as u32)
    }

    /// Its code. An inlined copy can have empty ranges, where its statements left no instruction.
    pub fn ranges(&self) -> impl Iterator<Item = AddressRange> {
        let base = self.base();
        self.ranges.pairs().map(move |(start, size)| AddressRange::sized(base.plus(start), size))
    }

    /// Where its variables are.
    pub fn locations(&self) -> impl Iterator<Item = LocationRange> {
        let base = self.base();
        self.locations.pairs().map(move |(what, extent)| {
            let (what, variable) = split(what, self.positions);
            let (what, end_view) = split(what, self.views);
            let (location, start_view) = split(what, self.views);
            let (start, length) = split(extent, self.lengths);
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
        let mut numbers = self.details.numbers();
        numbers.next();
        let count = numbers.next_count().unwrap_or(0);
        numbers.take(count).map(|variable| variable as u32)
    }

    /// Its blocks, each before the blocks inside it.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        let mut numbers = self.details.numbers();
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

/// `high * radix + low`, if SQLite's integers hold it.
pub(crate) fn combine(high: u64, radix: u64, low: u64) -> Result<u64, TooWide> {
    let number = u128::from(high) * u128::from(radix) + u128::from(low);
    i64::try_from(number.max(radix.into())).map(|_| number as u64).map_err(|_| TooWide)
}

/// Undoes [`combine`].
pub(crate) fn split(number: u64, radix: u64) -> (u64, u64) {
    let radix = radix.max(1);
    (number / radix, number % radix)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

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
            instance.set_contents(&contents).unwrap();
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
            Instance::new(InstanceId(1), DeclarationId(1), ENTRY).set_contents(&contents),
            Err(TooWide)
        );
    }
}
