//! A program's calls through the dynamic loader.
//!
//! The loader puts the address of a function in a *slot* of the global offset table. The code calls through
//! that slot, or calls a *stub* in the procedure linkage table (PLT) that jumps through it.

use gimli::Endianity;
use probedex_schema::{Address, AddressRange, Arch};

use super::links::{Destination, Links};
use crate::code::arch::instruction::{ProbeKind, TransferTarget};
use crate::code::arch::{self, x86};
use crate::draft::Callee;
use crate::error::Result;
use crate::input::dynamic::{self, Slot};
use crate::input::elf::{Elf, Section};
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::input::symbols::Symbols;

pub(super) fn add(
    links: &mut Links,
    elf: &Elf,
    space: &Space,
    symbols: &Symbols,
    code: &Memory<'_>,
    slots: &[Slot],
) -> Result<()> {
    for (slot, function) in unnamed_slots(elf, space)? {
        links.redirections.insert(slot, Destination::Function(Callee::At(function)));
    }
    for slot in slots {
        let destination = match slot.definition {
            Some(function) => links.follow(function),
            None => links.import(&slot.name),
        };
        links.redirections.insert(slot.address, destination);
    }
    for (stub, slot) in stubs(elf, space, code)? {
        if let Some(&destination) = links.redirections.get(&slot) {
            links.redirections.insert(stub, destination);
        }
    }
    // POWER's linker names each stub, as in `00000017.plt_call.puts@@GLIBC_2.17`.
    for symbol in symbols.list.iter().filter(|_| elf.arch == Arch::Ppc64le) {
        if let Some((_, name)) = symbol.name.split_once(".plt_call.") {
            let own = symbols.external(name).map(|own| links.follow(own.address));
            let destination = own.unwrap_or_else(|| links.import(name));
            links.redirections.insert(symbol.address, destination);
        }
    }
    Ok(())
}

/// The slots that lead to the program's own code and have no symbol. rustc calls most functions so.
fn unnamed_slots(elf: &Elf, space: &Space) -> Result<Vec<(Address, Address)>> {
    let (size, mut slots) = (usize::from(elf.arch.facts().word_size), Vec::new());
    if let Some(table) = elf.section(".got") {
        let addresses = (0..).step_by(size).map(|offset| space.range_of(table).start.plus(offset));
        let words = elf.data(table)?;
        slots.extend(
            addresses.zip(words.chunks_exact(size).map(|word| Address(elf.endian().read_uint(word)))),
        );
    }
    let tables = [".got", ".got.plt"].map(|name| elf.section(name).map(|table| space.range_of(table)));
    for name in [".rela.dyn", ".rela.plt"] {
        let pointers = dynamic::relocated_pointers(elf, name)?.into_iter();
        slots.extend(pointers.filter(|&(slot, _)| tables.iter().flatten().any(|table| table.contains(slot))));
    }
    slots.retain(|&(_, function)| space.code_around(function).is_some());
    Ok(slots)
}

/// Each stub, with the slot that it jumps through.
fn stubs(elf: &Elf, space: &Space, code: &Memory<'_>) -> Result<Vec<(Address, Address)>> {
    let mut stubs = Vec::new();
    for range in
        elf.sections.iter().filter(|section| section.has_stubs()).map(|section| space.range_of(section))
    {
        let bytes = code.bytes(range).unwrap_or_default();
        match elf.arch {
            Arch::X86_64 => add_x86_stubs(bytes, range.start, &mut stubs),
            Arch::Arm64 => add_arm64_stubs(bytes, range.start, &mut stubs),
            _ => {}
        }
    }
    let table = elf.section(".plt.sec").or(elf.section(".plt"));
    if let Some(table) = table.filter(|_| !matches!(elf.arch, Arch::X86_64 | Arch::Arm64 | Arch::Ppc64le)) {
        stubs = stubs_by_order(elf, space, table)?;
    }
    Ok(stubs)
}

/// A stub is a `jmp` through its slot. An `endbr64` may come first.
fn add_x86_stubs(bytes: &[u8], start: Address, stubs: &mut Vec<(Address, Address)>) {
    arch::decode(Arch::X86_64, ProbeKind::Uprobe, bytes, start, |instruction| {
        if let Some(TransferTarget::Slot(slot)) = instruction.transfer.map(|transfer| transfer.target) {
            let before = &bytes[..instruction.offset];
            stubs.push((start.plus(before.strip_suffix(x86::ENDBR64).unwrap_or(before).len() as u64), slot));
        }
    });
}

/// A stub starts with the `adrp` and the `ldr` that read its slot. A `bti c` may come first.
fn add_arm64_stubs(bytes: &[u8], start: Address, stubs: &mut Vec<(Address, Address)>) {
    for offset in (0..bytes.len()).step_by(4) {
        let rest = arch::without_patch_area(Arch::Arm64, &bytes[offset..bytes.len().min(offset + 12)]);
        let first = start.plus((bytes.len().min(offset + 12) - rest.len()) as u64);
        let used = arch::addresses_used(Arch::Arm64, rest.get(..8).unwrap_or_default(), first);
        stubs.extend(used.first().map(|&slot| (start.plus(offset as u64), slot)));
    }
}

/// A header of at most 32 bytes is followed by stubs of one size, in the order of their slots.
fn stubs_by_order(elf: &Elf, space: &Space, table: &Section) -> Result<Vec<(Address, Address)>> {
    const LONGEST_HEADER: u64 = 32;
    let word = usize::from(elf.arch.facts().word_size);
    // Each relocation starts with its slot.
    let (name, entry_size) = if word == 8 { (".rela.plt", 3 * word) } else { (".rel.plt", 2 * word) };
    let slot = |entry: &[u8]| Address(elf.endian().read_uint(&entry[..word]));
    let mut slots: Vec<Address> = elf.data_of(name)?.chunks_exact(entry_size).map(slot).collect();
    slots.sort_unstable();
    let sizes: &[u64] = match elf.arch {
        Arch::S390x => &[32],
        Arch::Arm => &[12, 16],
        _ => &[16],
    };
    let header = |size: u64| {
        table.size.checked_sub(size * slots.len() as u64).filter(|&header| header <= LONGEST_HEADER)
    };
    let Some((size, header)) = sizes.iter().find_map(|&size| Some((size, header(size)?))) else {
        return Ok(Vec::new());
    };
    let AddressRange { start, .. } = space.range_of(table);
    Ok((0..).map(|number| start.plus(header + number * size)).zip(slots).collect())
}
