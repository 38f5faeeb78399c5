//! The function table of a Go program, which Go calls the `pclntab`.
//!
//! The layouts are those of `pcHeader`, `_func` and `moduledata` in Go's `runtime` package.

use std::sync::OnceLock;

use gimli::{EndianSlice, Endianity, Reader, RunTimeEndian};
use object::{Object as _, ObjectSection as _};
use probedex_schema::{Address, AddressRange};

use crate::input::elf::Elf;
use crate::input::space::Space;
use crate::input::symbols::RawSymbol;
use crate::input::text;
use crate::sorted::covering;

/// The table starts with one of these numbers. Go 1.20 added a field to each function's record.
const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;

/// The sections that can hold the table. An external linker merges it into the last.
const SECTIONS: [&str; 3] = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];

/// The places of `text` and `gofunc` among the words of `moduledata`. Go 1.20 added two words between them.
const MODULE_TEXT: u64 = 22;
const MODULE_FUNCTION_DATA: u64 = 38;

/// Which of a function's lists gives the inlined call that each address is in, and which of its blocks of data
/// describes those calls.
const INLINED_CALL_NUMBERS: usize = 2;
const INLINED_CALLS: usize = 3;

/// The bit of a function's flags that marks assembly.
const ASSEMBLY: u8 = 1 << 2;

pub(crate) struct FunctionTable<'a> {
    elf: &'a Elf,
    /// Where it is in the file's memory.
    address: u64,
    endian: RunTimeEndian,
    has_start_lines: bool,
    /// The unit in which the table counts the bytes of code.
    instruction_size: u64,
    count: usize,
    /// Where the entries of the functions count from.
    text: Address,
    names: &'a [u8],
    /// For each compile unit, the offset in `files` of each file that it has a number for.
    unit_files: &'a [u8],
    files: &'a [u8],
    /// The lists that give a value to each address of a function.
    runs: &'a [u8],
    /// A pair of an entry and the offset of a record for each function, and then those records.
    functions: &'a [u8],
    /// Where the functions' blocks of data count from. It takes a search, which most programs never need.
    function_data: OnceLock<Option<&'a [u8]>>,
}

/// One function of the table.
#[derive(Clone, Copy)]
pub(crate) struct Function<'a> {
    pub(crate) entry: Address,
    pub(crate) name: &'a [u8],
    /// Assembly need not state it.
    pub(crate) argument_bytes: Option<u32>,
    pub(crate) is_assembly: bool,
    /// The line of its name, since Go 1.20.
    pub(crate) start_line: Option<u32>,
    record: &'a [u8],
    /// Where the next function starts.
    limit: Address,
    /// Offsets in [`FunctionTable::runs`].
    stack_depths: u32,
    file_numbers: u32,
    line_numbers: u32,
    /// Where its unit starts in [`FunctionTable::unit_files`].
    unit: u32,
}

/// A call that is inlined in a function.
pub(crate) struct InlinedCall<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) start_line: Option<u32>,
    /// An instruction of the caller that has the line of the call.
    pub(crate) site: Address,
    /// The number of the inlined call that it is in.
    pub(crate) parent: Option<usize>,
    /// Its code, with that of the calls inside it, in order.
    pub(crate) ranges: Vec<AddressRange>,
}

/// The text from `offset` up to the next zero.
fn string_at(strings: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = strings.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// The pointer at `address` in the file. In a position-independent one, only its relocation may have it.
fn pointer_at(elf: &Elf, address: u64) -> Option<u64> {
    let (file, size) = (elf.file().ok()?, elf.arch.facts().word_size);
    let stored = file.sections().find_map(|section| section.data_range(address, size.into()).ok()?)?;
    match elf.endian().read_uint(stored) {
        0 => Some(file.dynamic_relocations()?.find(|(place, _)| *place == address)?.1.addend() as u64),
        pointer => Some(pointer),
    }
}

impl<'a> FunctionTable<'a> {
    /// The table of `elf`, if that is a Go program and the table is whole.
    pub(crate) fn find(elf: &'a Elf, space: &Space) -> Option<Self> {
        elf.section(".go.buildinfo")?;
        let (file, section) = (elf.file().ok()?, SECTIONS.iter().find_map(|name| elf.section(name))?);
        let bytes = file.section_by_index(section.index).ok()?.data().ok()?;
        let mut starts = (0..bytes.len()).step_by(elf.arch.facts().word_size.into());
        starts.find_map(|at| Self::parse(&bytes[at..], section.address.wrapping_add(at as u64), elf, space))
    }

    /// `bytes` start at `address`.
    fn parse(bytes: &'a [u8], address: u64, elf: &'a Elf, space: &Space) -> Option<Self> {
        let (mut endian, size) = (elf.endian(), usize::from(elf.arch.facts().word_size));
        let magic =
            Some(endian.read_u32(bytes.get(..4)?)).filter(|magic| [GO_1_18, GO_1_20].contains(magic))?;
        let &[0, 0, instruction_size, word_size] = bytes.get(4..8)? else { return None };
        if usize::from(word_size) != size {
            return None;
        }
        let mut word =
            |place: usize| Some(endian.read_uint(bytes.get(8 + place * size..)?.get(..size)?) as usize);
        let count = word(0)?;
        let [names, unit_files, files, runs, functions] =
            [3, 4, 5, 6, 7].map(|place| bytes.get(word(place)?..));
        // Go 1.26 no longer has the start of the code in this header, and gives `moduledata` a section.
        let text = match elf.section(".go.module") {
            Some(module) => pointer_at(elf, module.address.wrapping_add(MODULE_TEXT * size as u64))?,
            None => pointer_at(elf, address.wrapping_add(8 + 2 * size as u64))?,
        };
        let table = Self {
            elf,
            address,
            function_data: OnceLock::new(),
            endian,
            has_start_lines: magic == GO_1_20,
            instruction_size: instruction_size.into(),
            count,
            text: space.address(text),
            names: names?,
            unit_files: unit_files?,
            files: files?,
            runs: runs?,
            functions: functions?,
        };
        (count < table.functions.len() / 8 && space.code_around(table.text).is_some()).then_some(table)
    }

    /// The 32-bit number at `place` in `list`.
    fn number(&self, list: &[u8], place: usize) -> Option<u32> {
        Some(self.endian.read_u32(list.get(place.checked_mul(4)?..)?.get(..4)?))
    }

    /// The functions, in address order.
    pub(crate) fn functions(&self) -> impl Iterator<Item = Function<'a>> {
        (0..self.count).filter_map(|place| self.function(place))
    }

    /// The function that starts at `entry`.
    pub(crate) fn function_at(&self, entry: Address) -> Option<Function<'a>> {
        // Each function has eight bytes, of which the first four are the distance to its entry.
        let (pairs, wanted) =
            (&self.functions.as_chunks::<8>().0[..self.count], entry.offset_from(self.text));
        self.function(pairs.binary_search_by_key(&wanted, |pair| self.endian.read_u32(pair).into()).ok()?)
    }

    /// Whether that release or a later one has built the program.
    pub(crate) fn is_from_go_1_26(&self) -> bool {
        self.elf.section(".go.module").is_some()
    }

    fn function(&self, place: usize) -> Option<Function<'a>> {
        let entry = |place: usize| Some(self.text.plus(self.number(self.functions, place * 2)?.into()));
        let record = self.functions.get(self.number(self.functions, place * 2 + 1)? as usize..)?;
        let field = |place| self.number(record, place);
        let flags = record.get(if self.has_start_lines { 41 } else { 37 })?;
        Some(Function {
            entry: entry(place)?,
            name: string_at(self.names, field(1)?)?,
            argument_bytes: field(2).filter(|&bytes| bytes as i32 >= 0),
            is_assembly: flags & ASSEMBLY != 0,
            limit: entry(place + 1)?,
            stack_depths: field(4)?,
            file_numbers: field(5)?,
            line_numbers: field(6)?,
            unit: field(8)?,
            start_line: field(9).filter(|_| self.has_start_lines),
            record,
        })
    }

    /// The value that the list at `offset` gives to each run of the addresses of `function`.
    ///
    /// A list has pairs of a zigzag-coded change of the value, which starts as -1, and a length. A change
    /// of 0 ends it, except in the first pair.
    fn runs(&self, function: &Function<'_>, offset: u32) -> impl Iterator<Item = (AddressRange, i32)> {
        let list = self.runs.get(offset as usize..).filter(|_| offset != 0).unwrap_or_default();
        let mut list = EndianSlice::new(list, self.endian);
        let (entry, limit, unit) = (function.entry, function.limit, self.instruction_size);
        let (mut start, mut value) = (entry, -1i32);
        std::iter::from_fn(move || {
            let change = list.read_uleb128().ok().filter(|&change| change != 0 || start == entry)? as u32;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let range = AddressRange::sized(start, list.read_uleb128().ok()?.checked_mul(unit)?);
            start = range.end;
            (range.start < range.end && range.end <= limit).then_some((range, value))
        })
    }

    /// The code of `function`, without the padding after it. The C functions of a cgo program have none.
    pub(crate) fn code(&self, function: &Function<'_>) -> Option<AddressRange> {
        let (last, _) = self.runs(function, function.stack_depths).last()?;
        Some(AddressRange { start: function.entry, end: last.end })
    }

    fn file(&self, function: &Function<'_>, number: i32) -> Option<&'a [u8]> {
        let place = function.unit.checked_add(u32::try_from(number).ok()?)?;
        string_at(self.files, self.number(self.unit_files, place as usize)?)
    }

    /// Whether `function` moves the stack pointer.
    pub(crate) fn has_frame(&self, function: &Function<'_>) -> bool {
        self.runs(function, function.stack_depths).any(|(_, depth)| depth > 0)
    }

    /// The file and the line of each run of the addresses of `function`, in order.
    pub(crate) fn lines(&self, function: &Function<'_>) -> Vec<(AddressRange, &'a [u8], u32)> {
        let (mut files, mut found) = (self.runs(function, function.file_numbers).peekable(), Vec::new());
        for (mut rest, line) in self.runs(function, function.line_numbers) {
            while let Some(&(in_file, number)) = files.peek().filter(|_| rest.start < rest.end) {
                let range = AddressRange { start: rest.start, end: rest.end.min(in_file.end) };
                found.extend(
                    self.file(function, number).filter(|_| line > 0).map(|file| (range, file, line as u32)),
                );
                rest.start = range.end;
                files.next_if(|_| in_file.end == range.end);
            }
        }
        found
    }

    /// The bytes from `gofunc` on. `moduledata`, which has that address, starts with the address of this table.
    fn find_function_data(&self) -> Option<&'a [u8]> {
        let (file, size) = (self.elf.file().ok()?, u64::from(self.elf.arch.facts().word_size));
        let section = self.elf.section(".go.module").or(self.elf.section(".noptrdata"))?;
        let words = file.section_by_index(section.index).ok()?.data().ok()?.chunks_exact(size as usize);
        let place =
            words.map(|word| { self.endian }.read_uint(word)).position(|word| word == self.address)? as u64;
        let place = place + MODULE_FUNCTION_DATA + if self.has_start_lines { 2 } else { 0 };
        let start = pointer_at(self.elf, section.address.wrapping_add(place * size))?;
        let rest = |section: object::Section<'a, '_>| {
            section.data().ok()?.get(usize::try_from(start.checked_sub(section.address())?).ok()?..)
        };
        file.sections()
            .filter(|section| section.address() != 0)
            .filter_map(rest)
            .find(|rest| !rest.is_empty())
    }

    /// The calls that are inlined in `function`, by their numbers, or `None` if they cannot be read.
    pub(crate) fn inlined_calls(&self, function: &Function<'_>) -> Option<Vec<InlinedCall<'a>>> {
        // The record ends in the number of its blocks, the offsets of its lists, and those of its blocks.
        let (record, first_list) = (function.record, if self.has_start_lines { 11 } else { 10 });
        let (lists, blocks) =
            (self.number(record, 7)? as usize, usize::from(*record.get(first_list * 4 - 1)?));
        let list = if lists > INLINED_CALL_NUMBERS {
            self.number(record, first_list + INLINED_CALL_NUMBERS)?
        } else {
            0
        };
        let inlined = self
            .runs(function, list)
            .filter_map(|(range, number)| Some((range, usize::try_from(number).ok()?)));
        let inlined: Vec<(AddressRange, usize)> = inlined.collect();
        let Some(last) = inlined.iter().map(|&(_, number)| number).max() else { return Some(Vec::new()) };
        let offset =
            self.number(record, first_list + lists + INLINED_CALLS).filter(|_| blocks > INLINED_CALLS)?;
        let data = (*self.function_data.get_or_init(|| self.find_function_data()))?.get(offset as usize..)?;

        // The fields of one call, and the places of its name and its site among them.
        let (fields, name, site) = if self.has_start_lines { (4, 1, 2) } else { (5, 3, 4) };
        let mut calls = Vec::new();
        for number in 0..=last {
            let field = |place: usize| self.number(data, number * fields + place);
            let site =
                Some(function.entry.plus(field(site)?.into())).filter(|&site| site < function.limit)?;
            let parent = covering(&inlined, site, |run| run.0).map(|run| run.1);
            let (name, start_line) =
                (string_at(self.names, field(name)?)?, field(3).filter(|_| self.has_start_lines));
            // The compiler numbers a call before those inside it.
            (parent < Some(number))
                .then(|| calls.push(InlinedCall { name, start_line, site, parent, ranges: Vec::new() }))?;
        }
        for (range, innermost) in inlined {
            let mut next = Some(innermost);
            while let Some(call) = next.map(|number| &mut calls[number]) {
                match call.ranges.last_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ => call.ranges.push(range),
                }
                next = call.parent;
            }
        }
        Some(calls)
    }

    /// Whether the compiler made `function` up.
    pub(crate) fn is_generated(&self, function: &Function<'_>) -> bool {
        let first = self.runs(function, function.file_numbers).next();
        first.and_then(|(_, number)| self.file(function, number)) == Some(b"<autogenerated>")
    }

    /// Marks those of `symbols` that are Go's functions, and adds one for each function that has none.
    pub(crate) fn add_symbols(&self, symbols: &mut Vec<RawSymbol>) {
        let mut functions: foldhash::HashMap<Address, (Function<'_>, bool)> = self
            .functions()
            .filter(|found| found.stack_depths != 0)
            .map(|found| (found.entry, (found, false)))
            .collect();
        for symbol in symbols.iter_mut() {
            if let Some((_, has_symbol)) = functions.get_mut(&symbol.address) {
                // `runtime.text` only marks where the first function is.
                symbol.is_go = true;
                *has_symbol |= symbol.size > 0;
            }
        }
        for function in
            self.functions().filter(|found| matches!(functions.get(&found.entry), Some((_, false))))
        {
            if let Some(code) = self.code(&function) {
                symbols.push(RawSymbol::of_go_function(text(function.name), code));
            }
        }
    }
}
