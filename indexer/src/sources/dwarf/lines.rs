//! A unit's line program, turned into blocks. A block has the rows of one source file in one page of code.
//!
//! Several rows can share an address, as when an inlined call begins a statement. A row's *view* is its number
//! among them, and GCC's location lists refer to views to say which of those rows a value holds for.

use gimli::LineInstruction;
use probedex_schema::{Address, AddressRange, Arch, Codegen, Effect, LineBlock, LineRow, PackedLines, Point};

use super::files::Files;
use super::reader::unit::Unit;
use super::{Result, Slice};
use crate::code::arch::effects;
use crate::draft::{Key, Pool};
use crate::input::memory::Memory;
use crate::input::space::Space;

/// How far back a statement is looked for among the others at its address.
const REPEAT_WINDOW: usize = 16;

#[derive(Default)]
pub(super) struct Lines {
    pub(super) blocks: Vec<(Key, PackedLines)>,
    /// Where the compiler marks the end of a prologue, in order.
    pub(super) prologue_ends: Vec<Address>,
}

/// A row of the current page.
#[derive(Clone, Copy)]
struct RowPlace {
    file: u32,
    line: u32,
    /// Its position in its file's list.
    position: u32,
}

/// Keeps the rows that start a statement, and those that give instructions to another line.
struct Builder<'b> {
    unit: &'b Unit<'b>,
    pool: &'b mut Pool,
    files: &'b mut Files,
    lines: Lines,
    page: Address,
    /// The rows of the current page, by the number of their file. The last list has those of files that the unit lacks.
    by_file: Vec<Vec<LineRow>>,
    /// The lists that have any.
    lists_in_use: Vec<usize>,
    /// The address of the latest row, and all the rows that have been added there in a run.
    latest_address: Address,
    latest: Vec<RowPlace>,
    /// The latest row that has code.
    owner: Option<RowPlace>,
    /// The code, if the unit's lines are told apart by their effects.
    code: Option<(Arch, &'b Memory<'b>)>,
    /// The effects in the current page, each with its file's number, and room for those of one row or file.
    effects: Vec<(u32, Effect)>,
    effects_buffer: Vec<Effect>,
}

/// Lets gimli run a program without a copy of its header. No compiler defines a file midway.
struct BorrowedHeader<'h, 'a>(&'h gimli::LineProgramHeader<Slice<'a>, usize>);

impl<'a> gimli::LineProgram<Slice<'a>, usize> for BorrowedHeader<'_, 'a> {
    fn header(&self) -> &gimli::LineProgramHeader<Slice<'a>, usize> {
        self.0
    }

    fn add_file(&mut self, _: gimli::FileEntry<Slice<'a>, usize>) {}
}

pub(super) fn read(
    unit: &Unit<'_>,
    codegen: Codegen,
    space: &Space,
    code: &Memory<'_>,
    pool: &mut Pool,
    files: &mut Files,
) -> Result<Lines> {
    let Some(header) = unit.raw.line_program.as_ref().map(|program| program.header()) else {
        return Ok(Lines::default());
    };
    let mut builder = Builder {
        unit,
        pool,
        files,
        lines: Lines::default(),
        page: Address(0),
        by_file: vec![Vec::new(); header.file_names().len() + 2],
        lists_in_use: Vec::new(),
        latest_address: Address(0),
        latest: Vec::new(),
        owner: None,
        code: (codegen == Codegen::Optimized).then_some((space.arch, code)),
        effects: Vec::new(),
        effects_buffer: Vec::new(),
    };
    let (mut instructions, mut state) = (header.instructions(), gimli::LineRow::new(header));
    // The last row, which owns the code up to the next address.
    let mut previous: Option<(u32, LineRow)> = None;
    // The section that the sequence is in, if it is in one.
    let mut section = None;
    let mut view = 0u32;
    while let Some(instruction) = instructions.next_instruction(header)? {
        // The view starts again when the address moves. `DW_LNS_fixed_advance_pc` does not count: a compiler
        // uses it where it cannot tell whether the address has moved, and numbers the views on.
        let (sets, is_fixed) = (
            matches!(instruction, LineInstruction::SetAddress(_)),
            matches!(instruction, LineInstruction::FixedAddPc(_)),
        );
        let before = state.address();
        let is_row = state.execute(instruction, &mut BorrowedHeader(header))?;
        if sets || (state.address() != before && !is_fixed) {
            view = 0;
        }
        if !is_row {
            continue;
        }
        let address = space.address(state.address());
        let code = *section.get_or_insert_with(|| space.code_around(address));
        if let Some((file, row)) = previous.take().filter(|(_, row)| row.point.address < address) {
            builder.give_code(file, row, code.map_or(address, |code| code.end.min(address)))?;
        }
        if state.end_sequence() {
            (section, view) = (None, 0);
        } else if code.is_some_and(|code| code.contains(address)) {
            let (file, line) = (state.file_index() as u32, state.line().map_or(0, |line| line.get() as u32));
            let (statement, prologue_end) = (state.is_stmt(), state.prologue_end());
            // Only a marker's column is that of a statement's start, and so shows how deeply it is nested.
            let column = match (codegen, state.column()) {
                (Codegen::StatementMarkers, gimli::ColumnType::Column(column)) => {
                    column.get().min(u8::MAX.into()) as u8
                }
                _ => 0,
            };
            let row =
                LineRow { point: Point { address, view }, size: 0, line, column, statement, prologue_end };
            if prologue_end {
                builder.lines.prologue_ends.push(address);
            }
            if statement && line != 0 || prologue_end {
                builder.add_statement(file, row)?;
            }
            (previous, view) = ((line != 0).then_some((file, row)), view.saturating_add(1));
        }
        state.reset(header);
    }
    builder.flush()?;
    builder.lines.prologue_ends.sort_unstable();
    Ok(builder.lines)
}

impl Builder<'_> {
    #[inline]
    fn list_of(&self, file: u32) -> usize {
        (file as usize).min(self.by_file.len() - 1)
    }

    #[inline]
    fn row_at(&mut self, place: RowPlace) -> &mut LineRow {
        let list = self.list_of(place.file);
        &mut self.by_file[list][place.position as usize]
    }

    #[inline(always)]
    fn push(&mut self, file: u32, row: LineRow) -> RowPlace {
        let list = self.list_of(file);
        let place = RowPlace { file, line: row.line, position: self.by_file[list].len() as u32 };
        if place.position == 0 {
            self.lists_in_use.push(list);
        }
        self.by_file[list].push(row);
        let is_same_address =
            std::mem::replace(&mut self.latest_address, row.point.address) == row.point.address;
        self.latest.truncate(self.latest.len() * usize::from(is_same_address));
        self.latest.push(place);
        place
    }

    /// A row of the same line at the same address.
    #[inline(always)]
    fn same_line(&self, file: u32, row: &LineRow) -> Option<RowPlace> {
        let count = if self.latest_address == row.point.address { REPEAT_WINDOW } else { 0 };
        self.latest
            .iter()
            .rev()
            .take(count)
            .find(|other| (other.file, other.line) == (file, row.line))
            .copied()
    }

    #[inline]
    fn add_statement(&mut self, file: u32, row: LineRow) -> Result<()> {
        self.enter_page(row.point.address)?;
        match self.same_line(file, &row) {
            Some(same_line) => self.row_at(same_line).prologue_end |= row.prologue_end,
            None => _ = self.push(file, row),
        }
        Ok(())
    }

    /// Gives the code from `row` up to `end` to the row's line.
    #[inline]
    fn give_code(&mut self, file: u32, row: LineRow, end: Address) -> Result<()> {
        let mut row = LineRow { statement: false, prologue_end: false, ..row };
        let mut effects = std::mem::take(&mut self.effects_buffer);
        effects.clear();
        if let Some((arch, code)) = self.code {
            let range = AddressRange { start: row.point.address, end };
            effects::find(arch, code.bytes(range).unwrap_or_default(), range.start, &mut effects);
        }
        let mut later_effects = &effects[..];
        while row.point.address < end {
            let start = row.point.address;
            self.enter_page(start)?;
            let size = (end.0 - start.0).min(LineBlock::PAGE_SIZE - (start.0 - self.page.0));
            let continued = self.owner.filter(|&owner| {
                (owner.file, owner.line) == (file, row.line) && self.row_at(owner).range().end == start
            });
            // Only a statement's view is ever asked for, and 0 packs smallest.
            let own_row = LineRow { point: Point::first(start), ..row };
            let owner = self.same_line(file, &row).or(continued).unwrap_or_else(|| self.push(file, own_row));
            self.row_at(owner).size += size as u32;
            (self.owner, row.point.address) = (Some(owner), start.plus(size));
            while let Some((&effect, rest)) = later_effects.split_first()
                && effect.address < row.point.address
            {
                self.effects.push((file, effect));
                later_effects = rest;
            }
        }
        self.effects_buffer = effects;
        Ok(())
    }

    #[inline]
    fn enter_page(&mut self, address: Address) -> Result<()> {
        let page = LineBlock::page_of(address);
        if std::mem::replace(&mut self.page, page) == page { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        self.lists_in_use.sort_unstable();
        for list in self.lists_in_use.drain(..) {
            let (number, rows) = (list as u32, &mut self.by_file[list]);
            if let Some(file) = self.files.key(self.unit, number.into(), &mut self.pool.files)? {
                let own = self.effects.iter().filter(|effect| effect.0 == number);
                self.effects_buffer.clear();
                self.effects_buffer.extend(own.map(|effect| effect.1));
                self.effects_buffer.sort_unstable();
                self.lines.blocks.push((file, PackedLines::new(rows, &self.effects_buffer)?));
            }
            rows.clear();
        }
        self.latest.clear();
        self.effects.clear();
        self.owner = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::FileId;

    use super::*;
    use crate::input::handmade::{Section, bytes};
    use crate::sources::dwarf::handmade::{Program, with_length};

    const AT_0: &str = "00 09 02 0000000000000000";
    const AT_1000: &str = "00 09 02 0010000000000000";
    const AT_1FFE: &str = "00 09 02 fe1f000000000000";
    const ROW: &str = "01";
    const PC_PLUS_4: &str = "02 04";
    const FIXED_PC_PLUS_4: &str = "09 0400";
    const NEXT_LINE: &str = "03 01";
    const LINE_0: &str = "03 7f";
    const NO_STATEMENT: &str = "06";

    /// A row's address, view, size and line, and whether it begins a statement.
    type Row = (u64, u32, u32, u32, bool);

    /// Runs `instructions` from line 1 of `a.c`. The sequence ends four bytes after its last row.
    fn rows(instructions: &[&str]) -> Vec<Row> {
        // DWARF 4's usual parameters and opcode lengths, no folders, and one file.
        let header = bytes("01 01 01 fb 0e 0d  000101010100000001000001  00  612e6300 000000 00");
        let body = bytes(&[&instructions.concat(), PC_PLUS_4, "00 01 01"].concat());
        let table = with_length(&[bytes("0400"), with_length(&header), body].concat());
        let program = Program::new(&[], &[Section::new(".debug_line", table)]);
        let code = Memory::stored_code(&program.elf, &program.space).unwrap();
        let lines = program.with_unit(|unit, _| {
            read(
                unit,
                Codegen::Unoptimized,
                &program.space,
                &code,
                &mut Pool::default(),
                &mut Files::default(),
            )
        });
        let blocks = lines
            .blocks
            .into_iter()
            .map(|(_, lines)| LineBlock { file: FileId(0), lines })
            .collect::<Vec<_>>();
        let rows = blocks.iter().flat_map(LineBlock::rows);
        let mut rows: Vec<Row> = rows
            .map(|row| (row.point.address.0, row.point.view, row.size, row.line, row.statement))
            .collect();
        rows.sort_unstable();
        rows
    }

    #[test]
    fn each_line_gets_its_code_and_each_statement_its_view() {
        let first = (0x1000, 0, 4, 1, true);
        let cases: [(&str, &[&str], &[Row]); 8] = [
            ("two statements", &[AT_1000, ROW, PC_PLUS_4, NEXT_LINE, ROW], &[first, (0x1004, 0, 4, 2, true)]),
            (
                "the last row at an address has the code",
                &[AT_1000, ROW, NEXT_LINE, ROW],
                &[(0x1000, 0, 0, 1, true), (0x1000, 1, 4, 2, true)],
            ),
            (
                "views count on over a fixed advance",
                &[AT_1000, ROW, FIXED_PC_PLUS_4, NEXT_LINE, ROW],
                &[first, (0x1004, 1, 4, 2, true)],
            ),
            (
                "more code of one statement",
                &[AT_1000, ROW, PC_PLUS_4, NO_STATEMENT, ROW],
                &[(0x1000, 0, 8, 1, true)],
            ),
            (
                "code of another line",
                &[AT_1000, ROW, PC_PLUS_4, NO_STATEMENT, NEXT_LINE, ROW],
                &[first, (0x1004, 0, 4, 2, false)],
            ),
            ("line 0 owns nothing", &[AT_1000, ROW, PC_PLUS_4, LINE_0, ROW], &[first]),
            (
                "code is cut at a page's end",
                &[AT_1FFE, ROW],
                &[(0x1ffe, 0, 2, 1, true), (0x2000, 0, 2, 1, false)],
            ),
            ("the linker discarded the code", &[AT_0, ROW], &[]),
        ];
        for (name, instructions, expected) in cases {
            assert_eq!(rows(instructions), expected, "{name}");
        }
    }
}
