//! The line table, cut into blocks by page of code and by source file.
//!
//! A question is either about an address, and reads the blocks of one page, or about a file and a line, and
//! reads the blocks of that file.

use super::SqlPart;
use super::fields::{combine, split};
use super::packed::{Packed, Packer};
use crate::{Address, Effect, FileId, LineRow, Point, TooWide};

const STATEMENT: u64 = 1;
const PROLOGUE_END: u64 = 2;

/// The rows of one source file in one page of code.
#[derive(Clone, Debug, PartialEq)]
pub struct LineBlock {
    /// The source file.
    pub file: FileId,
    /// The rows.
    pub lines: PackedLines,
}

/// The rows of a [`LineBlock`], not yet decoded.
///
/// Each row is one number. From the most significant on, its fields are the view, the line, the size, the
/// flags and the offset in the page. Each field has the smallest radix that holds it in all these rows.
#[derive(Clone, Debug, PartialEq)]
pub struct PackedLines {
    page: Address,
    /// The lowest line. The field counts from it.
    first_line: u32,
    line_radix: u64,
    size_radix: u64,
    flag_radix: u64,
    rows: Packed,
    /// One byte for each row that begins a statement, if any has a column. Since format 2.
    columns: Option<Box<[u8]>>,
    /// For each effect, twice its distance from the one before, plus 1 for a call. Since format 2.
    effects: Option<Packed>,
}

// The blocks are numbered in the order of their pages.
table!(LineBlock in "_line_blocks", key 1, numbered by id, indexed [file] {
    page = lines.page,
    file,
    first_line = lines.first_line,
    lines = lines.line_radix,
    sizes = lines.size_radix,
    flags = lines.flag_radix,
    rows = lines.rows,
    columns = lines.columns,
    effects = lines.effects,
} => Self {
    file,
    lines: PackedLines {
        page, first_line, line_radix: lines, size_radix: sizes, flag_radix: flags, rows, columns, effects,
    },
});

/// A page of code that has lines. It takes the place of an index of the blocks by page.
#[derive(Clone, Debug, PartialEq)]
pub struct LinePage {
    page: Address,
    /// Its blocks have consecutive numbers from this one on.
    pub(crate) first_block: u32,
    pub(crate) blocks: u32,
}

table!(LinePage in "_line_pages", key 1 { page, first_block, blocks });

impl LinePage {
    /// The pages of `all`, which are every block of an index, in the order of their pages.
    pub fn of(all: &[LineBlock]) -> impl Iterator<Item = Self> {
        all.chunk_by(|a, b| a.page() == b.page()).scan(0, |next, of_page| {
            let (first_block, blocks) = (*next, of_page.len() as u32);
            *next += blocks;
            Some(Self { page: of_page[0].page(), first_block, blocks })
        })
    }
}

fn flags_of(row: &LineRow) -> u64 {
    (u64::from(row.statement) * STATEMENT) | (u64::from(row.prologue_end) * PROLOGUE_END)
}

impl PackedLines {
    /// Packs `rows`, which lie in one page, and the `effects` in them, which are in address order.
    pub fn new(rows: &[LineRow], effects: &[Effect]) -> Result<Self, TooWide> {
        const PAGE_SIZE: u64 = LineBlock::PAGE_SIZE;
        let page = LineBlock::page_of(rows.first().map(|row| row.point.address).unwrap_or_default());
        let (mut first_line, mut last_line, mut size_radix, mut flag_radix) = (u32::MAX, 0, 1, 1);
        for row in rows {
            (first_line, last_line) = (first_line.min(row.line), last_line.max(row.line));
            size_radix = size_radix.max(u64::from(row.size) + 1);
            flag_radix = flag_radix.max(flags_of(row) + 1);
        }
        let line_radix = u64::from(last_line.saturating_sub(first_line)) + 1;
        let mut columns = Vec::with_capacity(rows.len());
        columns.extend(rows.iter().filter(|row| row.statement).map(|row| row.column));
        let columns = columns.iter().any(|&column| column > 0).then(|| columns.into());
        let rows = Packer::with_reused(|packer| {
            for row in rows {
                let high = combine(row.point.view.into(), line_radix, (row.line - first_line).into())?;
                let offset = row.point.address.0 % PAGE_SIZE;
                let low = (u64::from(row.size) * flag_radix + flags_of(row)) * PAGE_SIZE + offset;
                packer.push(combine(high, size_radix * flag_radix * PAGE_SIZE, low)?);
            }
            Ok(packer.finish())
        })?;
        let effects = (!effects.is_empty()).then(|| pack_effects(page, effects));
        Ok(Self { page, first_line, line_radix, size_radix, flag_radix, rows, columns, effects })
    }
}

fn pack_effects(page: Address, effects: &[Effect]) -> Packed {
    Packed::from_numbers(effects.iter().scan(page, |last, effect| {
        let distance = effect.address.0 - std::mem::replace(last, effect.address).0;
        Some(distance << 1 | u64::from(effect.is_call))
    }))
}

impl LineBlock {
    /// The bytes in a page. No row crosses from one page into the next.
    pub const PAGE_SIZE: u64 = 4096;

    /// The page that holds `address`.
    pub fn page_of(address: Address) -> Address {
        Address(address.0 & !(Self::PAGE_SIZE - 1))
    }

    /// The first address of its page.
    pub fn page(&self) -> Address {
        self.lines.page
    }

    /// The effects in its rows, in order. They are kept only for optimised code without GCC's statement markers.
    pub fn effects(&self) -> impl Iterator<Item = Effect> {
        self.lines.effects.iter().flat_map(Packed::numbers).scan(self.page(), |last, number| {
            *last = last.plus(number >> 1);
            Some(Effect { address: *last, is_call: number & 1 != 0 })
        })
    }

    /// The rows, in the order of the line program.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = LineRow> {
        let packed = &self.lines;
        let mut columns = packed.columns.iter().flatten().copied();
        packed.rows.numbers().map(move |number| {
            let (number, offset) = split(number, Self::PAGE_SIZE);
            let (number, flags) = split(number, packed.flag_radix);
            let (number, size) = split(number, packed.size_radix);
            let (view, line) = split(number, packed.line_radix);
            let statement = flags & STATEMENT != 0;
            LineRow {
                point: Point { address: packed.page.plus(offset), view: view as u32 },
                size: size as u32,
                line: packed.first_line.wrapping_add(line as u32),
                column: if statement { columns.next().unwrap_or(0) } else { 0 },
                statement,
                prologue_end: flags & PROLOGUE_END != 0,
            }
        })
    }
}

/// [`LineBlock::rows`] in SQL. `b` is a block, and `j` one of its rows.
pub(crate) fn sql_parts() -> Vec<SqlPart> {
    let page_size = LineBlock::PAGE_SIZE;
    let from_flags = format!("j.value / {page_size}");
    let from_size = format!("{from_flags} / b.flags");
    let from_line = format!("{from_size} / b.sizes");
    vec![
        ("{rows of b}", Packed::sql_array("b.rows")),
        ("{address of row j}", format!("b.page + j.value % {page_size}")),
        ("{row j is a statement}", format!("{from_flags} % b.flags & {STATEMENT}")),
        ("{size of row j}", format!("{from_size} % b.sizes")),
        ("{line of row j}", format!("b.first_line + {from_line} % b.lines")),
        ("{view of row j}", format!("{from_line} / b.lines")),
        ("{last offset in a page}", (page_size - 1).to_string()),
    ]
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::format::table::round_trip;

    const PAGE: Address = Address(0xffff_ffff_8100_0000);

    fn statement(offset: u64, view: u32, size: u32, line: u32) -> LineRow {
        let point = Point { address: PAGE.plus(offset), view };
        LineRow { point, size, line, column: 0, statement: true, prologue_end: false }
    }

    fn block(rows: &[LineRow], effects: &[Effect]) -> LineBlock {
        LineBlock { file: FileId(3), lines: PackedLines::new(rows, effects).unwrap() }
    }

    fn row() -> impl Strategy<Value = LineRow> {
        (0..4096u64, 0..3000u32, 0..=4096u32, 0..1u32 << 20, any::<(Option<u8>, bool)>()).prop_map(
            |(offset, view, size, line, (column, prologue_end))| LineRow {
                column: column.unwrap_or(0),
                statement: column.is_some(),
                prologue_end,
                ..statement(offset, view, size, line)
            },
        )
    }

    /// The formula is that of `docs/format.md`, with 3 lines, 8 sizes and 2 flags.
    #[test]
    fn a_row_is_one_number_of_mixed_radix() {
        let block = block(&[statement(16, 0, 7, 40), statement(23, 5, 4, 42)], &[]);
        let expected = [(7 * 2 + 1) * 4096 + 16, (((5 * 3 + 2) * 8 + 4) * 2 + 1) * 4096 + 23];
        assert_eq!(block.lines.rows.numbers().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_row_too_wide_is_refused() {
        let rows = [statement(0, 0, 0, 0), statement(0, u32::MAX, 0, u32::MAX)];
        assert_eq!(PackedLines::new(&rows, &[]), Err(TooWide));
    }

    #[test]
    fn a_page_lists_its_run_of_blocks() {
        let blocks = [0, 100, 8192].map(|offset| block(&[statement(offset, 0, 1, 1)], &[]));
        let pages: Vec<_> =
            LinePage::of(&blocks).map(|page| (page.page, page.first_block, page.blocks)).collect();
        assert_eq!(pages, [(PAGE, 0, 2), (PAGE.plus(8192), 2, 1)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn rows_and_effects_come_back(rows in vec(row(), 1..20), effects in btree_map(0..4096u64, any::<bool>(), 0..5)) {
            let effect = |(offset, is_call)| Effect { address: PAGE.plus(offset), is_call };
            let effects: Vec<_> = effects.into_iter().map(effect).collect();
            let read = round_trip(&block(&rows, &effects)).unwrap();
            prop_assert_eq!(read.rows().collect::<Vec<_>>(), rows);
            prop_assert_eq!(read.effects().collect::<Vec<_>>(), effects);
        }
    }
}
