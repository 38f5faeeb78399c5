//! One unit, with a table of its entries so that any of them can be reached at once.

use std::hint::select_unpredictable;
use std::sync::Mutex;

use foldhash::HashMap;
use gimli::{EntriesRaw, Reader, Section, UnitHeader, UnitOffset};

use super::attribute::{At, Form, Shape, Size};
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
    starts: Starts,
}

/// Leads from an offset in a unit to the number of the entry that starts there.
#[derive(Default)]
struct Starts {
    /// For each byte at which an entry starts, the low bits of its number, with [`Self::BLOCK`] added. Others have 0.
    low_bits: Vec<u8>,
    /// For each block of bytes, the number of its last entry or of the one after that. A block has too few
    /// entries for two to have the same low bits.
    last_in_block: Vec<u32>,
}

impl Starts {
    const BLOCK: usize = 128;

    /// Forgets all entries, and makes room for a unit of `size` bytes.
    fn reset(&mut self, size: usize) {
        self.low_bits.clear();
        self.low_bits.resize(size, 0);
        self.last_in_block.resize(size.div_ceil(Self::BLOCK), 0);
    }

    /// `index` is the number of the entry at `offset`, or for a null entry that of the next.
    #[inline(always)]
    fn add(&mut self, offset: usize, index: u32, is_entry: bool) {
        self.low_bits[offset] = select_unpredictable(is_entry, index as u8 | Self::BLOCK as u8, 0);
        self.last_in_block[offset / Self::BLOCK] = index;
    }

    #[inline(always)]
    fn index_at(&self, offset: usize) -> Option<u32> {
        let low_bits = u32::from(*self.low_bits.get(offset).filter(|&&bits| bits != 0)?);
        let last = self.last_in_block[offset / Self::BLOCK];
        Some(last - last.wrapping_sub(low_bits) % Self::BLOCK as u32)
    }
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
    /// Whether an entry has a `DW_AT_GNU_annotation`, or may have a type in another unit that does.
    pub(crate) may_lead_to_annotations: bool,
    /// The names that have been given their template arguments, by entry. Each is part of many others.
    pub(crate) whole_names: Mutex<HashMap<u32, Vec<u8>>>,
    header_size: usize,
    starts: Starts,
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
        starts.reset(bytes.len());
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
            may_lead_to_annotations: false,
            whole_names: Mutex::default(),
            header_size: header.root_offset().0,
            starts,
        };
        unit.find_entries()?;
        if unit.dies.is_empty() {
            return Err(Fault::Dangling);
        }
        unit.language = unit.root().number(At::Language).map(|code| gimli::DwLang(code as u16));
        unit.may_lead_to_annotations =
            unit.has_shape(|shape| shape.has(At::Annotation) || shape.slot(At::Type).form == Form::Other);
        Ok(unit)
    }

    /// Gives the room of its tables to the next unit.
    pub(crate) fn into_buffers(self) -> UnitBuffers {
        let Self { mut dies, mut shapes, starts, .. } = self;
        dies.clear();
        shapes.clear();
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
            starts.add(offset, index, is_entry);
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

    /// The entry that starts `offset` bytes into the unit.
    #[inline(always)]
    pub(crate) fn entry_at(&self, offset: usize) -> Result<Entry<'_>> {
        let index = self.starts.index_at(offset.wrapping_sub(self.header_size));
        index.map(|index| self.entry(index)).ok_or(Fault::Dangling)
    }

    pub(crate) fn is_compile_unit(&self) -> bool {
        self.dies[0].tag == gimli::DW_TAG_compile_unit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_leads_to_the_entry_that_starts_there() {
        // The size of every entry, and which of them are null.
        for (size, nulls) in [(1, 1000), (1, 2), (1, 128), (12, 5), (300, 3)] {
            let (mut starts, mut expected, mut count) = (Starts::default(), vec![None; 900 * size + 1], 0);
            starts.reset(900 * size);
            for item in 0..900 {
                let is_entry = item % nulls != nulls - 1;
                starts.add(item * size, count, is_entry);
                expected[item * size] = is_entry.then_some(count);
                count += u32::from(is_entry);
            }
            assert_eq!(
                (0..expected.len()).map(|offset| starts.index_at(offset)).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
