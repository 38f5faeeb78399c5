//! One unit, with a table of its entries so that any of them can be reached at once.

use gimli::{EntriesRaw, Reader, Section, UnitHeader, UnitOffset};

use super::attribute::{Shape, Size};
use super::catalog::UnitNumber;
use super::entry::Entry;
use super::sections::DebugFile;
use super::{Result, Slice};
use crate::error::Fault;
use crate::limits;

/// Where an entry is, and how it is related.
#[derive(Clone, Copy)]
pub(super) struct Die {
    /// The span of its attributes in [`Unit::bytes`].
    pub(super) start: u32,
    pub(super) end: u32,
    pub(super) shape: u32,
    pub(super) parent: u32,
    /// The first entry that is not inside it.
    pub(super) next: u32,
    pub(super) tag: gimli::DwTag,
}

/// For 64 bytes of a unit: at which of them an entry starts, and how many entries start earlier.
#[derive(Clone, Copy, Default)]
struct Starts {
    bits: u64,
    before: u32,
}

pub(super) struct Unit<'a> {
    pub(super) number: UnitNumber,
    pub(super) file: &'a DebugFile<'a>,
    /// The file that has the line table: for a split unit, the main one.
    pub(super) line_file: &'a DebugFile<'a>,
    pub(super) raw: gimli::Unit<Slice<'a>, usize>,
    /// Everything after the header.
    pub(super) bytes: &'a [u8],
    pub(super) endian: gimli::RunTimeEndian,
    pub(super) dies: Vec<Die>,
    pub(super) shapes: Vec<Shape>,
    /// `.debug_str`.
    pub(super) strings: &'a [u8],
    header_size: usize,
    starts: Vec<Starts>,
}

impl<'a> Unit<'a> {
    pub(super) fn load(
        number: UnitNumber,
        file: &'a DebugFile<'a>,
        header: UnitHeader<Slice<'a>>,
        skeleton: Option<(&'a DebugFile<'a>, UnitHeader<Slice<'a>>)>,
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
        let mut unit = Self {
            number,
            file,
            line_file: skeleton.map_or(file, |(main, _)| main),
            raw,
            bytes,
            endian: file.elf.endian(),
            dies: Vec::with_capacity(bytes.len() / 9),
            shapes: Vec::with_capacity(128),
            strings: file.dwarf.debug_str.reader().slice(),
            header_size: header.root_offset().0,
            starts: vec![Starts::default(); bytes.len().div_ceil(64)],
        };
        unit.find_entries()?;
        if unit.dies.is_empty() { Err(Fault::Dangling) } else { Ok(unit) }
    }

    fn find_entries(&mut self) -> Result<()> {
        let abbreviations = self.raw.abbreviations.clone();
        let mut shape_of_code: Vec<Option<u32>> = Vec::new();
        let (mut input, mut parent, mut depth) = (Slice::new(self.bytes, self.endian), 0, 0);
        while !input.is_empty() {
            let offset = self.bytes.len() - input.len();
            let code = match input[0] {
                byte @ ..0x80 => input.skip(1).map(|()| byte.into())?,
                _ => input.read_uleb128()?,
            };
            if code == 0 {
                if depth > 0 {
                    self.dies[parent].next = self.dies.len() as u32;
                    (parent, depth) = (self.dies[parent].parent as usize, depth - 1);
                }
                continue;
            }
            let abbreviation = || abbreviations.get(code).ok_or(gimli::Error::InvalidAbbreviationCode(code));
            let shape_number = match shape_of_code.get(code as usize) {
                Some(&Some(number)) => number,
                _ if code > limits::ABBREVIATION_CODE => return Err(Fault::TooLarge),
                _ if abbreviation()?.attributes().len() > u8::MAX.into() => return Err(Fault::TooLarge),
                _ => {
                    self.shapes.push(Shape::new(abbreviation()?, &self.raw.header));
                    shape_of_code.resize(shape_of_code.len().max(code as usize + 1), None);
                    *shape_of_code[code as usize].insert(self.shapes.len() as u32 - 1)
                }
            };
            let shape = &self.shapes[shape_number as usize];
            let start = self.bytes.len() - input.len();
            let size = match shape.size {
                Size::Fixed(size) => size as usize,
                Size::AroundString(before, after) => {
                    // An inline string is a few bytes long, too short for a vector search to pay.
                    let length = input.iter().skip(before.into()).take_while(|&&byte| byte != 0).count();
                    usize::from(before) + length + 1 + usize::from(after)
                }
                Size::Variable => {
                    let mut attributes =
                        EntriesRaw::new(input, self.raw.encoding(), &abbreviations, UnitOffset(0));
                    attributes.skip_attributes(abbreviation()?.attributes())?;
                    attributes.next_offset().0
                }
            };
            input.skip(size)?;
            let index = self.dies.len();
            let (start, end, next) = (start as u32, (start + size) as u32, index as u32 + 1);
            self.dies.push(Die {
                start,
                end,
                shape: shape_number,
                parent: parent as u32,
                next,
                tag: shape.tag,
            });
            self.starts[offset / 64].bits |= 1 << (offset % 64);
            if shape.has_children {
                (parent, depth) = (index, depth + 1);
                if depth > limits::NESTING {
                    return Err(Fault::TooDeep);
                }
            }
        }
        // Some producers leave out the last terminators.
        for _ in 0..depth {
            self.dies[parent].next = self.dies.len() as u32;
            parent = self.dies[parent].parent as usize;
        }
        let mut count = 0;
        for starts in &mut self.starts {
            starts.before = count;
            count += starts.bits.count_ones();
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn entry(&self, index: u32) -> Entry<'_> {
        Entry { unit: self, index }
    }

    pub(super) fn root(&self) -> Entry<'_> {
        self.entry(0)
    }

    /// The entries that have one of `tags`, in order.
    pub(super) fn entries_tagged<'u>(
        &'u self,
        tags: &[gimli::DwTag],
    ) -> impl Iterator<Item = Entry<'u>> + use<'u, 'a> {
        let is_wanted: Vec<bool> = self.shapes.iter().map(|shape| tags.contains(&shape.tag)).collect();
        // Tags follow no pattern that a processor could predict, so this loop has no branch on them.
        let (mut found, mut count) = (vec![0; self.dies.len()], 0);
        for (index, die) in (0..).zip(&self.dies) {
            found[count] = index;
            count += usize::from(is_wanted[die.shape as usize]);
        }
        found.into_iter().take(count).map(|index| self.entry(index))
    }

    /// The entry that starts `offset` bytes into the unit.
    #[inline]
    pub(super) fn entry_at(&self, offset: usize) -> Result<Entry<'_>> {
        let offset = offset.wrapping_sub(self.header_size);
        let bit = 1 << (offset % 64);
        let starts =
            self.starts.get(offset / 64).filter(|starts| starts.bits & bit != 0).ok_or(Fault::Dangling)?;
        Ok(self.entry(starts.before + (starts.bits & (bit - 1)).count_ones()))
    }

    pub(super) fn is_compile_unit(&self) -> bool {
        self.dies[0].tag == gimli::DW_TAG_compile_unit
    }
}
