//! The line table.

use crate::format::packed::{Packed, Packer, combine, split};
use crate::{Address, FileId, Point, TooWide};

/// One row of the line table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineRow {
    /// Where the row begins.
    pub point: Point,
    /// The bytes of code from there on that belong to the line. A statement that left no
    /// instruction has none.
    pub size: u32,
    /// The source line.
    pub line: u32,
    /// The column at which a statement begins, up to 255. It is 0 where the index does not have it.
    pub column: u8,
    /// Whether a statement begins here.
    pub statement: bool,
    /// Whether the function's prologue ends here.
    pub prologue_end: bool,
}

/// An instruction that calls, or that stores to anything but the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Effect {
    /// Where it is.
    pub address: Address,
    /// Whether it is a call.
    pub is_call: bool,
}

record! {
    /// The rows of one source file in one page of code.
    pub struct LineBlock in "_line_blocks", key 1, indexed [file] {
        /// Its row. Rows are in the order of their pages.
        pub id: u32,
        /// The first address of the page.
        pub page: Address,
        /// The source file.
        pub file: FileId,
        /// The lowest line.
        pub first_line: u32,
        // The radices of a row's fields; see `new`.
        lines: u64,
        sizes: u64,
        flags: u64,
        rows: Packed,
        // One byte for each row that begins a statement, if any has a column. Since format 2.
        columns: Option<Vec<u8>>,
        // For each effect, twice its distance from the one before, plus 1 for a call. Since format 2.
        effects: Option<Packed>,
    }
}

record! {
    /// A page of code that has lines.
    pub struct LinePage in "_line_pages", key 1 {
        /// The first address of the page.
        pub page: Address,
        /// Its blocks have consecutive ids from this one on.
        pub first_block: u32,
        /// The number of blocks.
        pub blocks: u32,
    }
}

impl LineBlock {
    /// The bytes in a page. No row crosses from one page into the next.
    pub const PAGE_SIZE: u64 = 4096;

    /// The page that holds `address`.
    pub fn page_of(address: Address) -> Address {
        Address(address.0 & !(Self::PAGE_SIZE - 1))
    }

    /// Packs `rows`, which lie in one page, each as one number with the fields
    /// (view, line, size, flags, offset in the page). The id and the file are left for later.
    /// `effects` are those in the rows, in order.
    pub fn new(rows: &[LineRow], effects: &[Effect], packer: &mut Packer) -> Result<Self, TooWide> {
        let flags_of = |row: &LineRow| u64::from(row.statement) | u64::from(row.prologue_end) << 1;
        let page = Self::page_of(rows.first().map(|row| row.point.address).unwrap_or_default());
        let (mut first_line, mut last_line, mut sizes, mut flags) = (u32::MAX, 0, 1, 1);
        for row in rows {
            (first_line, last_line) = (first_line.min(row.line), last_line.max(row.line));
            (sizes, flags) = (sizes.max(u64::from(row.size) + 1), flags.max(flags_of(row) + 1));
        }
        let lines = u64::from(last_line.saturating_sub(first_line)) + 1;
        for row in rows {
            let number = combine(row.point.view.into(), lines, (row.line - first_line).into())?;
            let rest = (u64::from(row.size) * flags + flags_of(row)) * Self::PAGE_SIZE;
            let offset = row.point.address.0 % Self::PAGE_SIZE;
            packer.push(combine(number, sizes * flags * Self::PAGE_SIZE, rest + offset)?);
        }
        let columns = rows.iter().filter(|row| row.statement).map(|row| row.column);
        let columns = columns.clone().any(|column| column > 0).then(|| columns.collect());
        let gap = |last: &mut Address, effect: &Effect| {
            Some(
                (effect.address.0 - std::mem::replace(last, effect.address).0) << 1
                    | u64::from(effect.is_call),
            )
        };
        let effects = (!effects.is_empty()).then(|| Packed::from_numbers(effects.iter().scan(page, gap)));
        let rows = packer.take().into();
        Ok(Self { id: 0, page, file: FileId(0), first_line, lines, sizes, flags, rows, columns, effects })
    }

    /// The effects in its rows, in order. They are kept only for optimised code without GCC's statement markers.
    pub fn effects(&self) -> impl Iterator<Item = Effect> {
        self.effects.iter().flat_map(Packed::numbers).scan(self.page, |last, number| {
            *last = last.plus(number >> 1);
            Some(Effect { address: *last, is_call: number & 1 != 0 })
        })
    }

    /// The rows, in the order of the line program.
    pub fn rows(&self) -> impl Iterator<Item = LineRow> {
        let mut columns = self.columns.iter().flatten().copied();
        self.rows.numbers().map(move |number| {
            let (number, offset) = split(number, Self::PAGE_SIZE);
            let (number, flags) = split(number, self.flags);
            let (number, size) = split(number, self.sizes);
            let (view, line) = split(number, self.lines);
            let statement = flags & 1 != 0;
            LineRow {
                point: Point { address: self.page.plus(offset), view: view as u32 },
                size: size as u32,
                line: self.first_line.wrapping_add(line as u32),
                column: if statement { columns.next().unwrap_or(0) } else { 0 },
                statement,
                prologue_end: flags & 2 != 0,
            }
        })
    }
}
