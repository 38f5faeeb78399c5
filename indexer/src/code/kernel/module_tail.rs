//! The last function of an x86 module, in which a probe can crash the kernel.
//!
//! To see whether a probe can become a jump, `can_optimize` decodes the whole of the symbol that holds
//! it. A module's last symbol reaches to the end of the page. The zeros there decode as two-byte
//! instructions, so after an odd number of bytes the last of them is read from the next page, which
//! is not mapped. The kernel then oopses as the probe is defined. 6.12 does so, and 7.3 has the same code.

use object::{Object as _, ObjectSection as _};
use probedex_schema::{Address, AddressRange};

use super::tables::KernelTables;
use crate::code::arch;
use crate::code::arch::instruction::ProbeKind;
use crate::error::{InFile, Result};
use crate::input::memory::Memory;

const PAGE_SIZE: u64 = 4096;

/// The code from the module's last symbol on, if decoding it would run past the end of the module.
/// `text` is the sections of code that stay loaded.
pub(crate) fn overrunning_code(
    tables: KernelTables<'_>,
    text: &[AddressRange],
    memory: &Memory<'_>,
) -> Result<Option<AddressRange>> {
    let KernelTables { elf, space, symbols, .. } = tables;
    let is_text = |address| text.iter().any(|range| range.contains(address));
    let Some(last) = symbols.list.iter().rfind(|symbol| is_text(symbol.address)) else { return Ok(None) };

    // The loader puts the sections one after another, in the order of the file.
    let (file, mut size, mut tail) = (elf.file()?, 0, Vec::new());
    for section in elf.sections.iter().filter(|section| text.contains(&space.range_of(section))) {
        let range = space.range_of(section);
        let alignment = file.section_by_index(section.index).in_file(&elf.path)?.align().clamp(1, PAGE_SIZE);
        let gap = u64::next_multiple_of(size, alignment) - size;
        size += gap + section.size;
        if range.start > last.address {
            tail.resize(tail.len() + gap as usize, 0);
        }
        if range.end > last.address {
            let start = range.start.max(last.address);
            tail.extend(memory.bytes(AddressRange { start, ..range }).unwrap_or_default());
        }
    }
    tail.resize(tail.len() + (size.next_multiple_of(PAGE_SIZE) - size) as usize, 0);

    let mut decoded = 0;
    arch::decode(elf.arch, ProbeKind::Kprobe, &tail, Address(0), |instruction| {
        decoded = instruction.offset + instruction.length;
    });
    let section = space.code_around(last.address).filter(|_| decoded != tail.len());
    Ok(section.map(|section| AddressRange { start: last.address, ..section }))
}
