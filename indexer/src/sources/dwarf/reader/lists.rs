//! Range lists and location lists, with the empty ranges that gimli's iterators drop.
//!
//! GCC gives an empty range a meaning: a statement that left no instruction, or a location that
//! holds between two views of one address.

use gimli::{AttributeValue, Expression, RawLocListEntry as Loc, RawRngListEntry as Rng, Reader};
use probedex_schema::{AddressRange, Point};

use super::attribute::At;
use super::entry::Entry;
use super::unit::Unit;
use crate::input::space::Space;
use crate::sources::dwarf::{Result, Slice};

/// Turns the entries of one list into ranges.
struct Cursor<'c> {
    unit: &'c Unit<'c>,
    space: &'c Space,
    base: u64,
}

impl Cursor<'_> {
    /// `None` for an entry that only sets the base address.
    #[inline]
    fn range(&mut self, entry: Rng<usize>) -> Result<Option<AddressRange>> {
        let indexed = |index| self.unit.file.dwarf.address(&self.unit.raw, index);
        let (start, end) = match entry {
            Rng::OffsetPair { begin, end } | Rng::AddressOrOffsetPair { begin, end } => {
                (self.base.wrapping_add(begin), self.base.wrapping_add(end))
            }
            Rng::StartEnd { begin, end } => (begin, end),
            Rng::StartLength { begin, length } => (begin, begin.wrapping_add(length)),
            Rng::StartxEndx { begin, end } => (indexed(begin)?, indexed(end)?),
            Rng::StartxLength { begin, length } => {
                indexed(begin).map(|start| (start, start.wrapping_add(length)))?
            }
            Rng::BaseAddress { addr } => {
                self.base = addr;
                return Ok(None);
            }
            Rng::BaseAddressx { addr } => {
                self.base = indexed(addr)?;
                return Ok(None);
            }
        };
        Ok(Some(AddressRange { start: self.space.address(start), end: self.space.address(end) }))
    }
}

/// Appends the code ranges of `entry` that `keep` accepts.
pub(crate) fn ranges(
    entry: Entry<'_>,
    space: &Space,
    keep: impl Fn(AddressRange) -> bool,
    out: &mut impl Extend<AddressRange>,
) -> Result<()> {
    let (unit, dwarf) = (entry.unit, &entry.unit.file.dwarf);
    let mut add = |range: Option<AddressRange>| {
        out.extend(range.filter(|&range| range.start <= range.end && keep(range)))
    };
    if let Some(value) = entry.value(At::Ranges) {
        let Some(offset) = dwarf.attr_ranges_offset(&unit.raw, value)? else { return Ok(()) };
        let mut cursor = Cursor { unit, space, base: unit.raw.low_pc };
        let mut list = dwarf.raw_ranges(&unit.raw, offset)?;
        while let Some(item) = list.next()? {
            add(cursor.range(item)?);
        }
    } else if let Some(low) = entry.address(At::LowPc)? {
        let high = entry
            .address(At::HighPc)?
            .or_else(|| entry.number(At::HighPc).map(|size| low.wrapping_add(size)));
        add(Some(AddressRange { start: space.address(low), end: space.address(high.unwrap_or(low)) }));
    }
    Ok(())
}

/// Calls `visit` with the start, end and expression of each item of the list that `value` names.
pub(crate) fn locations<'u>(
    entry: Entry<'u>,
    value: AttributeValue<Slice<'u>>,
    space: &Space,
    mut visit: impl FnMut(Point, Point, Expression<Slice<'u>>) -> Result<()>,
) -> Result<()> {
    let (unit, dwarf) = (entry.unit, &entry.unit.file.dwarf);
    let Some(offset) = dwarf.attr_locations_offset(&unit.raw, value)? else { return Ok(()) };
    let mut views = None;
    if let Some(offset) = entry.number(At::LocationViews) {
        // In a split file GCC counts from the end of the section's header.
        let base = if dwarf.file_type == gimli::DwarfFileType::Dwo { unit.raw.loclists_base.0 } else { 0 };
        views
            .insert(unit.file.view_sections[usize::from(unit.raw.header.version() >= 5)])
            .skip(base.saturating_add(offset as usize))?;
    }
    let mut next_view = || views.as_mut().map_or(Ok(0), |views| views.read_uleb128_u32());
    let mut cursor = Cursor { unit, space, base: unit.raw.low_pc };
    let mut list = dwarf.raw_locations(&unit.raw, offset)?;
    while let Some(item) = list.next()? {
        let (bounds, expression) = match item {
            Loc::OffsetPair { begin, end, data } | Loc::AddressOrOffsetPair { begin, end, data } => {
                (Rng::OffsetPair { begin, end }, Some(data))
            }
            Loc::StartEnd { begin, end, data } => (Rng::StartEnd { begin, end }, Some(data)),
            Loc::StartLength { begin, length, data } => (Rng::StartLength { begin, length }, Some(data)),
            Loc::StartxEndx { begin, end, data } => (Rng::StartxEndx { begin, end }, Some(data)),
            Loc::StartxLength { begin, length, data } => (Rng::StartxLength { begin, length }, Some(data)),
            Loc::BaseAddress { addr } => (Rng::BaseAddress { addr }, None),
            Loc::BaseAddressx { addr } => (Rng::BaseAddressx { addr }, None),
            // Neither GCC nor LLVM writes one.
            Loc::DefaultLocation { .. } => continue,
        };
        if let (Some(range), Some(expression)) = (cursor.range(bounds)?, expression) {
            let start = Point { address: range.start, view: next_view()? };
            let end = Point { address: range.end, view: next_view()? };
            if start < end {
                visit(start, end, expression)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::handmade::{Section, bytes};
    use crate::sources::dwarf::handmade::{Program, Value};

    /// The address and view at which each item starts and ends, and its one operation.
    type Item = ((u64, u32), (u64, u32), u8);

    fn items(views: Option<&str>, list: &str) -> Vec<Item> {
        let before = bytes(views.unwrap_or_default());
        let mut attributes = vec![(gimli::DW_AT_location, Value::Offset(before.len() as u32))];
        attributes.extend(views.map(|_| (gimli::DW_AT_GNU_locviews, Value::Offset(0))));
        let section = Section::new(".debug_loclists", [before, bytes(list)].concat());
        let program = Program::new(&[(1, gimli::DW_TAG_variable, &attributes)], &[section]);
        let mut found = Vec::new();
        program.with_unit(|unit, _| {
            let variable = unit.entry(1);
            locations(
                variable,
                variable.value(At::Location).unwrap(),
                &program.space,
                |start, end, expression| {
                    found.push(((start.address.0, start.view), (end.address.0, end.view), expression.0[0]));
                    Ok(())
                },
            )
        });
        found
    }

    /// The kinds of item are 4 for a pair of offsets, 6 for a base address, and 8 for a start and a length.
    #[test]
    fn a_location_list_gives_points_with_their_views() {
        let cases: [(&str, Option<&str>, &str, &[Item]); 5] = [
            (
                "offsets count from the unit's base",
                None,
                "04 00 08 0155 00",
                &[((0x1000, 0), (0x1008, 0), 0x55)],
            ),
            (
                "a start and a length",
                None,
                "08 0020000000000000 04 0153 00",
                &[((0x2000, 0), (0x2004, 0), 0x53)],
            ),
            ("an empty range without views holds nowhere", None, "04 04 04 0155 00", &[]),
            (
                "one with views holds between them",
                Some("01 03"),
                "04 04 04 0155 00",
                &[((0x1004, 1), (0x1004, 3), 0x55)],
            ),
            (
                "a base address takes no views, and a dropped item does",
                Some("02 02 05 00"),
                "06 0020000000000000 04 00 00 0155 04 00 02 0153 00",
                &[((0x2000, 5), (0x2002, 0), 0x53)],
            ),
        ];
        for (name, views, list, expected) in cases {
            assert_eq!(items(views, list), expected, "{name}");
        }
    }

    #[test]
    fn a_range_list_keeps_empty_ranges_and_drops_backward_ones() {
        // Three pairs of offsets, a base address, and another pair.
        let list = bytes("04 00 08  04 10 10  04 20 18  05 0020000000000000  04 01 02  00");
        let block = (1, gimli::DW_TAG_lexical_block, &[(gimli::DW_AT_ranges, Value::Offset(0))][..]);
        let program = Program::new(&[block], &[Section::new(".debug_rnglists", list)]);
        let mut found = Vec::new();
        program.with_unit(|unit, _| ranges(unit.entry(1), &program.space, |_| true, &mut found));
        let found: Vec<_> = found.iter().map(|range| range.start.0..range.end.0).collect();
        assert_eq!(found, [0x1000..0x1008, 0x1010..0x1010, 0x2001..0x2002]);
    }
}
