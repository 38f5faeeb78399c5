//! One DWARF 5 unit for unit tests, in an x86-64 program whose code is at 0x1000..0x3000.

use gimli::{DwAt, DwTag};

use super::reader::catalog::Catalog;
use super::reader::entry::Units;
use super::reader::sections::Sections;
use super::reader::unit::{Unit, UnitBuffers};
use crate::draft::UnitNumber;
use crate::input::elf::Elf;
use crate::input::handmade::{self, EM_X86_64, ET_EXEC, Section, bytes};
use crate::input::space::Space;

#[derive(Clone, Copy)]
pub(super) enum Value {
    Byte(u8),
    Text(&'static str),
    Address(u64),
    /// An offset into another section.
    Offset(u32),
    /// An expression, in hex.
    Operations(&'static str),
    /// The entry with this number. The unit's own is 0.
    Reference(usize),
}

/// An entry: its depth, which is 1 directly inside the unit, its tag and its attributes.
pub(super) type Die<'a> = (usize, DwTag, &'a [(DwAt, Value)]);

pub(super) struct Program {
    pub(super) elf: Elf,
    pub(super) space: Space,
}

impl Program {
    /// The unit's base address is 0x1000. If `sections` have a `.debug_line`, it is the unit's.
    pub(super) fn new(entries: &[Die<'_>], sections: &[Section]) -> Self {
        let mut root = vec![(gimli::DW_AT_low_pc, Value::Address(0x1000))];
        if sections.iter().any(|section| section.name == ".debug_line") {
            root.push((gimli::DW_AT_stmt_list, Value::Offset(0)));
        }
        let entries = [&[(0, gimli::DW_TAG_compile_unit, &root[..])], entries].concat();
        // The first pass finds the offsets that the second needs for its references.
        let mut offsets = vec![0; entries.len()];
        encode(&entries, &mut offsets);
        let (abbreviations, info) = encode(&entries, &mut offsets);
        let own = [
            Section::text(0x1000, 0x2000),
            Section::new(".debug_abbrev", abbreviations),
            Section::new(".debug_info", info),
        ];
        let elf = handmade::elf(ET_EXEC, EM_X86_64, &[&own, sections].concat());
        Self { space: Space::new(&elf, 0), elf }
    }

    pub(super) fn with_unit<T>(&self, work: impl FnOnce(&Unit<'_>, &dyn Units) -> super::Result<T>) -> T {
        let sections = Sections::load(&self.elf, false).unwrap();
        let files = [sections.debug_file(None)];
        let catalog = Catalog::new(&files, &[]).unwrap();
        catalog.with_unit(UnitNumber(0), &mut UnitBuffers::default(), |unit| work(unit, &catalog)).unwrap()
    }
}

/// `contents` after their 32-bit length, as DWARF frames its units and other records.
pub(super) fn with_length(contents: &[u8]) -> Vec<u8> {
    [&(contents.len() as u32).to_le_bytes(), contents].concat()
}

/// `.debug_abbrev` and `.debug_info`, with an abbreviation for each entry.
fn encode(entries: &[Die<'_>], offsets: &mut [u32]) -> (Vec<u8>, Vec<u8>) {
    // Two bytes of ULEB128 hold every tag and every attribute.
    let code = |number: u16| [number as u8 | 0x80, (number >> 7) as u8];
    // The version, the kind of unit, the size of an address, and the offset of the abbreviations.
    let (mut abbreviations, mut info) = (Vec::new(), bytes("0500 01 08 00000000"));
    for (number, &(depth, tag, attributes)) in entries.iter().enumerate() {
        let next_depth = entries.get(number + 1).map_or(0, |next| next.0);
        offsets[number] = (size_of::<u32>() + info.len()) as u32;
        info.push(number as u8 + 1);
        abbreviations.push(number as u8 + 1);
        abbreviations.extend(code(tag.0));
        abbreviations.push((next_depth > depth).into());
        for &(name, value) in attributes {
            let (form, encoded) = match value {
                Value::Byte(byte) => (gimli::DW_FORM_data1, vec![byte]),
                Value::Text(text) => (gimli::DW_FORM_string, text.bytes().chain([0]).collect()),
                Value::Address(address) => (gimli::DW_FORM_addr, address.to_le_bytes().into()),
                Value::Offset(offset) => (gimli::DW_FORM_sec_offset, offset.to_le_bytes().into()),
                Value::Operations(hex) => {
                    (gimli::DW_FORM_exprloc, [vec![bytes(hex).len() as u8], bytes(hex)].concat())
                }
                Value::Reference(entry) => (gimli::DW_FORM_ref4, offsets[entry].to_le_bytes().into()),
            };
            abbreviations.extend([code(name.0), code(form.0)].concat());
            info.extend(encoded);
        }
        abbreviations.extend([0, 0]);
        info.extend(std::iter::repeat_n(0, depth.saturating_sub(next_depth)));
    }
    abbreviations.push(0);
    (abbreviations, with_length(&info))
}
