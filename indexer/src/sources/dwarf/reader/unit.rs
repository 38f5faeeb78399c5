//! One unit, with a table of its entries so that any of them can be reached at once.

use std::hint::select_unpredictable;
use std::sync::Mutex;

use foldhash::HashMap;
use gimli::{EntriesRaw, Reader, Section, UnitHeader, UnitOffset};

use super::attribute::{At, Shape, Size};
use super::entry::Entry;
use super::sections::DebugFile;
use crate::draft::UnitNumber;
use crate::error::Fault;
use crate::limits;
use crate::sources::dwarf::{Result, Slice};

/// A rough average, to size the table by.
const BYTES_PER_ENTRY: usize = 12;

/// A debugging information entry: where it is, and how it is related. Entries are numbered in file order.
#[derive(Clone, Copy)]
pub(crate) struct Die {
    /// The span of its attributes in [`Unit::bytes`].
    pub(crate) start: u32,
    pub(crate) end: u32,
    pub(crate) parent: u32,
    /// The first entry that is not inside it.
    pub(crate) next: u32,
    pub(crate) shape: u16,
    pub(crate) tag: gimli::DwTag,
}

/// How to get past an entry that has a given abbreviation code.
#[derive(Clone, Copy)]
struct Skip {
    /// The bytes of the code and the attributes, or 0 if each entry has to be measured.
    length: u16,
    shape: u16,
    tag: gimli::DwTag,
    /// 1 before children, and -1 for the null entry that ends them.
    descent: i8,
    is_known: bool,
}

impl Skip {
    const UNKNOWN: Self = Self { length: 0, shape: 0, tag: gimli::DW_TAG_null, descent: 0, is_known: false };
    const NULL: Self = Self { length: 1, descent: -1, is_known: true, ..Self::UNKNOWN };
}

/// The emptied tables of one unit, for the next to fill. Memory that the last unit used is still in the
/// processor's cache.
#[derive(Default)]
pub(crate) struct UnitBuffers {
    dies: Vec<Die>,
    shapes: Vec<Shape>,
    starts: Vec<Starts>,
}

/// For 64 bytes of a unit: at which of them an entry starts, and how many entries start earlier.
#[derive(Clone, Copy, Default)]
struct Starts {
    bits: u64,
    before: u32,
}

pub(crate) struct Unit<'a> {
    pub(crate) number: UnitNumber,
    pub(crate) file: &'a DebugFile<'a>,
    /// The file that has the line table: for a split unit, the main one.
    pub(crate) line_file: &'a DebugFile<'a>,
    pub(crate) raw: gimli::Unit<Slice<'a>, usize>,
    /// Everything after the header.
    pub(crate) bytes: &'a [u8],
    pub(crate) endian: gimli::RunTimeEndian,
    pub(crate) dies: Vec<Die>,
    pub(crate) shapes: Vec<Shape>,
    /// `.debug_str`.
    pub(crate) strings: &'a [u8],
    pub(crate) language: Option<gimli::DwLang>,
    /// The names that have been given their template arguments, by entry. Each is part of many others.
    pub(crate) whole_names: Mutex<HashMap<u32, Vec<u8>>>,
    header_size: usize,
    starts: Vec<Starts>,
}

impl<'a> Unit<'a> {
    pub(crate) fn load(
        number: UnitNumber,
        file: &'a DebugFile<'a>,
        header: UnitHeader<Slice<'a>>,
        skeleton: Option<(&'a DebugFile<'a>, UnitHeader<Slice<'a>>)>,
        UnitBuffers { mut dies, mut shapes, mut starts }: UnitBuffers,
    ) -> Result<Self> {
        let mut raw = file.dwarf.unit(header)?;
        if let Some((main, header)) = skeleton {
            let skeleton = main.dwarf.unit(header)?;
            raw.copy_relocated_attributes(&skeleton);
            (raw.line_program, raw.comp_dir) = (skeleton.line_program, skeleton.comp_dir);
        }
        let bytes = header.range_from(header.root_offset()..)?.slice();
        if bytes.len() > limits::UNIT_SIZE {
            return Err(Fault::TooLarge);
        }
        dies.reserve(bytes.len() / BYTES_PER_ENTRY);
        shapes.reserve(16);
        starts.resize(bytes.len().div_ceil(64), Starts::default());
        let mut unit = Self {
            number,
            file,
            line_file: skeleton.map_or(file, |(main, _)| main),
            raw,
            bytes,
            endian: file.elf.endian(),
            dies,
            shapes,
            strings: file.dwarf.debug_str.reader().slice(),
            language: None,
            whole_names: Mutex::default(),
            header_size: header.root_offset().0,
            starts,
        };
        unit.find_entries()?;
        if unit.dies.is_empty() {
            return Err(Fault::Dangling);
        }
        unit.language = unit.root().number(At::Language).map(|code| gimli::DwLang(code as u16));
        Ok(unit)
    }

    /// Gives the room of its tables to the next unit.
    pub(crate) fn into_buffers(self) -> UnitBuffers {
        let Self { mut dies, mut shapes, mut starts, .. } = self;
        dies.clear();
        shapes.clear();
        starts.clear();
        UnitBuffers { dies, shapes, starts }
    }

    /// Fills `dies` and `starts`. The loop runs once for every entry of the DWARF.
    ///
    /// The kinds of entries follow no pattern that a processor could predict, so the loop does not branch on
    /// them. Even a null entry, which only ends a list of children, is pushed, and then truncated away.
    fn find_entries(&mut self) -> Result<()> {
        let mut skips = vec![Skip::UNKNOWN; 256];
        skips[0] = Skip::NULL;
        let (mut dies, mut starts) = (std::mem::take(&mut self.dies), std::mem::take(&mut self.starts));
        let (bytes, mut offset, mut parent, mut depth) = (self.bytes, 0, 0u32, 0usize);
        while let Some(&byte) = bytes.get(offset) {
            let (skip, start, end) = match skips[usize::from(byte)] {
                Skip { length: 0, .. } => self.measure(offset, &mut skips)?,
                skip => (skip, offset + 1, offset + usize::from(skip.length)),
            };
            let (index, is_entry) = (dies.len() as u32, skip.descent >= 0);
            let (count, Skip { shape, tag, .. }) = (index + u32::from(is_entry), skip);
            dies.push(Die { start: start as u32, end: end as u32, parent, next: count, shape, tag });
            starts[offset / 64].bits |= u64::from(is_entry) << (offset % 64);
            let around = &mut dies[parent as usize];
            around.next = count;
            let inner = select_unpredictable(skip.descent > 0, index, parent);
            parent = select_unpredictable(is_entry, inner, around.parent);
            dies.truncate(count as usize);
            (offset, depth) = (end, depth.saturating_add_signed(skip.descent.into()));
            if depth > limits::NESTING {
                return Err(Fault::TooDeep);
            }
        }
        if offset > bytes.len() {
            return Err(gimli::Error::UnexpectedEof(gimli::ReaderOffsetId(0)).into());
        }
        (self.dies, self.starts) = (dies, starts);
        // Some producers leave out the last terminators.
        for _ in 0..depth {
            self.dies[parent as usize].next = self.dies.len() as u32;
            parent = self.dies[parent as usize].parent;
        }
        let mut count = 0;
        for starts in &mut self.starts {
            starts.before = count;
            count += starts.bits.count_ones();
        }
        Ok(())
    }

    /// The skip of the entry at `offset`, and the span of its attributes.
    #[inline(never)]
    fn measure(&mut self, offset: usize, skips: &mut Vec<Skip>) -> Result<(Skip, usize, usize)> {
        let mut input = Slice::new(&self.bytes[offset..], self.endian);
        let code = input.read_uleb128()?;
        let start = self.bytes.len() - input.len();
        let skip = match skips.get(code as usize) {
            _ if code == 0 => return Ok((Skip::NULL, start, start)),
            Some(&skip) if skip.is_known => skip,
            _ => self.add_shape(code, skips)?,
        };
        let size = match self.shapes[usize::from(skip.shape)].size {
            Size::Fixed(size) => size as usize,
            Size::AroundString(before, after) => {
                let text = input.get(before.into()..).unwrap_or_default();
                usize::from(before) + memchr::memchr(0, text).unwrap_or(text.len()) + 1 + usize::from(after)
            }
            Size::Variable => {
                let abbreviations = &self.raw.abbreviations;
                let mut attributes =
                    EntriesRaw::new(input, self.raw.encoding(), abbreviations, UnitOffset(0));
                attributes.skip_attributes(self.abbreviation(code)?.attributes())?;
                attributes.next_offset().0
            }
        };
        Ok((skip, start, start + size))
    }

    fn abbreviation(&self, code: u64) -> Result<&gimli::Abbreviation> {
        Ok(self.raw.abbreviations.get(code).ok_or(gimli::Error::InvalidAbbreviationCode(code))?)
    }

    fn add_shape(&mut self, code: u64, skips: &mut Vec<Skip>) -> Result<Skip> {
        let abbreviation = self.abbreviation(code)?;
        if code > limits::ABBREVIATION_CODE || abbreviation.attributes().len() > u8::MAX.into() {
            return Err(Fault::TooLarge);
        }
        let shape = Shape::new(abbreviation, &self.raw.header);
        let length = match shape.size {
            // `find_entries` looks a skip up by one byte, and a code from 0x80 on takes more than one.
            Size::Fixed(size) if code < 0x80 => u16::try_from(size + 1).unwrap_or(0),
            _ => 0,
        };
        let number = self.shapes.len().try_into().map_err(|_| Fault::TooLarge)?;
        let skip = Skip {
            length,
            shape: number,
            tag: shape.tag,
            descent: shape.has_children.into(),
            is_known: true,
        };
        self.shapes.push(shape);
        skips.resize(skips.len().max(code as usize + 1), Skip::UNKNOWN);
        skips[code as usize] = skip;
        Ok(skip)
    }

    #[inline(always)]
    pub(crate) fn entry(&self, index: u32) -> Entry<'_> {
        Entry { unit: self, index }
    }

    pub(crate) fn root(&self) -> Entry<'_> {
        self.entry(0)
    }

    /// The numbers of all its entries.
    pub(crate) fn all(&self) -> std::ops::Range<u32> {
        0..self.dies.len() as u32
    }

    /// Whether any of its entries has a shape that is `wanted`.
    pub(crate) fn has_shape(&self, wanted: impl Fn(&Shape) -> bool) -> bool {
        self.shapes.iter().any(wanted)
    }

    /// Those of the entries `among` whose shape is `wanted`, in order.
    pub(crate) fn select(
        &self,
        among: impl ExactSizeIterator<Item = u32>,
        wanted: impl Fn(&Shape) -> bool,
    ) -> Vec<u32> {
        let is_wanted: Vec<bool> = self.shapes.iter().map(wanted).collect();
        // As in `find_entries`, there is no branch on an entry's kind.
        let mut found = Vec::with_capacity(among.len());
        for index in among {
            let count = found.len() + usize::from(is_wanted[usize::from(self.dies[index as usize].shape)]);
            found.push(index);
            found.truncate(count);
        }
        found
    }

    /// The entry that starts `offset` bytes into the unit. Its number is the count of starts before it.
    #[inline]
    pub(crate) fn entry_at(&self, offset: usize) -> Result<Entry<'_>> {
        let offset = offset.wrapping_sub(self.header_size);
        let bit = 1 << (offset % 64);
        let starts =
            self.starts.get(offset / 64).filter(|starts| starts.bits & bit != 0).ok_or(Fault::Dangling)?;
        Ok(self.entry(starts.before + (starts.bits & (bit - 1)).count_ones()))
    }

    pub(crate) fn is_compile_unit(&self) -> bool {
        self.dies[0].tag == gimli::DW_TAG_compile_unit
    }
}
