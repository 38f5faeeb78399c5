//! Just enough of a little-endian ELF64 file to aim a change at one section.

use std::ops::Range;

pub struct Section {
    pub name: String,
    pub header: Range<usize>,
    pub contents: Range<usize>,
}

/// The sections that have bytes in the file.
pub fn sections(elf: &[u8]) -> Vec<Section> {
    const NOBITS: usize = 8;
    let field = |at: usize, width| elf[at..at + width].iter().rfold(0, |all, &byte| all << 8 | byte as usize);
    let header = |number| field(0x28, 8) + 64 * number;
    let names = &elf[field(header(field(0x3e, 2)) + 24, 8)..];
    let describe = |at: usize| Section {
        name: std::ffi::CStr::from_bytes_until_nul(&names[field(at, 4)..]).unwrap().to_string_lossy().into(),
        header: at..at + 64,
        contents: field(at + 24, 8)..field(at + 24, 8) + field(at + 32, 8),
    };
    (1..field(0x3c, 2)).map(header).filter(|at| field(at + 4, 4) != NOBITS).map(describe).collect()
}

pub fn section(elf: &[u8], name: &str) -> Section {
    sections(elf).into_iter().find(|section| section.name == name).expect("the section exists")
}
