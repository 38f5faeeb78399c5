//! Small ELF files for unit tests, put together byte by byte.

use std::path::Path;

use super::bytes::Bytes;
use super::elf::Elf;

pub(crate) const ET_REL: u16 = 1;
pub(crate) const ET_EXEC: u16 = 2;
pub(crate) const EM_X86_64: u16 = 62;
pub(crate) const EM_RISCV: u16 = 243;
const SHT_PROGBITS: u32 = 1;
const SHT_STRTAB: u32 = 3;
const SHF_ALLOC_AND_EXECINSTR: u64 = 6;
/// The size of the file's header, and also that of a section's.
const HEADER_SIZE: u16 = 64;

/// The bytes that `text` gives in hex. Spaces are for the reader.
pub(crate) fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

#[derive(Clone, Default)]
pub(crate) struct Section {
    pub(crate) name: &'static str,
    pub(crate) kind: u32,
    pub(crate) flags: u64,
    pub(crate) address: u64,
    pub(crate) link: u32,
    pub(crate) info: u32,
    pub(crate) bytes: Vec<u8>,
}

impl Section {
    /// One that is not loaded.
    pub(crate) fn new(name: &'static str, bytes: Vec<u8>) -> Self {
        Self { name, kind: SHT_PROGBITS, bytes, ..Self::default() }
    }

    pub(crate) fn strings(name: &'static str, bytes: Vec<u8>) -> Self {
        Self { kind: SHT_STRTAB, ..Self::new(name, bytes) }
    }

    pub(crate) fn text(address: u64, size: usize) -> Self {
        Self { flags: SHF_ALLOC_AND_EXECINSTR, address, ..Self::new(".text", vec![0; size]) }
    }
}

/// A 64-bit, little-endian file. `sections` are numbered from 1.
pub(crate) fn elf(kind: u16, machine: u16, sections: &[Section]) -> Elf {
    let mut all = [&[Section::default()], sections, &[Section::strings(".shstrtab", Vec::new())]].concat();
    let (count, last) = (all.len() as u16, all.len() - 1);
    all[last].bytes = all.iter().flat_map(|section| section.name.bytes().chain([0])).collect();

    let mut file = bytes("7f454c46 020101 000000000000000000");
    file.extend([kind, machine].map(u16::to_le_bytes).concat());
    file.extend(1u32.to_le_bytes()); // The version.
    file.extend([0, 0, u64::from(HEADER_SIZE)].map(u64::to_le_bytes).concat()); // Entry, segments, sections.
    file.extend(0u32.to_le_bytes()); // Flags.
    file.extend([HEADER_SIZE, 0, 0, HEADER_SIZE, count, count - 1].map(u16::to_le_bytes).concat());
    let (mut name, mut offset) = (0, u64::from(HEADER_SIZE * (count + 1)));
    for section in &all {
        let size = section.bytes.len() as u64;
        file.extend([name, section.kind].map(u32::to_le_bytes).concat());
        file.extend([section.flags, section.address, offset, size].map(u64::to_le_bytes).concat());
        file.extend([section.link, section.info].map(u32::to_le_bytes).concat());
        file.extend([1, 0].map(u64::to_le_bytes).concat()); // Alignment, and the size of an entry.
        name += section.name.len() as u32 + 1;
        offset += size;
    }
    file.extend(all.into_iter().flat_map(|section| section.bytes));
    Elf::parse(Path::new("handmade"), Bytes::Owned(file)).unwrap()
}
