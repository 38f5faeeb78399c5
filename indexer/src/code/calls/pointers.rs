//! The ways into a function that no call instruction shows: pointers in data, and exported symbols.

use gimli::Endianity;
use object::{Object, ObjectSymbol};
use probedex_schema::{Address, AddressRange};

use crate::code::kernel::layouts::{BLACKLIST, FTRACE_SITES};
use crate::draft::Callee;
use crate::error::Result;
use crate::input::dynamic;
use crate::input::elf::{Elf, Section};
use crate::input::space::Space;
use crate::input::symbols::Symbols;

/// The starts of the names of sections that list functions or instructions, and through which nothing is called.
const BOOKKEEPING: &[&str] = &[
    ".ARM.ex",
    ".BTF",
    ".altinstructions",
    ".call_sites",
    ".cfi_sites",
    ".dyn",
    ".eh_frame",
    ".gcc_except_table",
    ".gopclntab",
    ".got.plt",
    ".ibt_endbr_seal",
    ".init.scratch",
    ".kcfi_traps",
    ".note",
    ".orc_",
    ".parainstructions",
    ".rela.",
    ".retpoline_sites",
    ".return_sites",
    ".smp_locks",
    ".static_call_sites",
    "__bug_table",
    "__ex_table",
    "__jump_table",
    "__kcfi_traps",
    "__ksymtab",
    "__mcount_loc",
    "__patchable_function_entries",
    "_error_injection_whitelist",
    "_kprobe_blacklist",
];

/// The symbols around the tables of that kind which a vmlinux has among its other data.
const BOOKKEEPING_BOUNDS: [[&str; 2]; 3] = [
    FTRACE_SITES.bounds,
    BLACKLIST.bounds,
    ["__start_error_injection_whitelist", "__stop_error_injection_whitelist"],
];

/// The symbols around a vmlinux's tables of functions to call, which may hold 32-bit distances for pointers.
const RELATIVE_TABLES: [[&str; 2]; 3] = [
    ["__initcall_start", "__initcall_end"],
    ["__con_initcall_start", "__con_initcall_end"],
    ["__start_pci_fixups_early", "__end_pci_fixups_suspend_late"],
];

pub(super) fn is_bookkeeping(section: &Section) -> bool {
    BOOKKEEPING.iter().any(|start| section.name.starts_with(start))
}

/// The addresses in code that the data of a linked file holds. A number can look like one by chance.
pub(super) fn in_data(elf: &Elf, space: &Space, symbols: &Symbols) -> Result<Vec<Callee>> {
    let bounded = |tables: &[[&str; 2]]| -> Vec<AddressRange> {
        tables.iter().filter_map(|[start, end]| symbols.between(start, end)).collect()
    };
    let (mut ignored, relative) = (bounded(&BOOKKEEPING_BOUNDS), bounded(&RELATIVE_TABLES));
    let (bookkeeping, data): (Vec<_>, Vec<_>) = elf
        .sections
        .iter()
        .filter(|section| section.allocated && section.has_bytes && !section.executable)
        .partition(|section| is_bookkeeping(section));
    ignored.extend(bookkeeping.iter().map(|section| space.range_of(section)));

    let (code, endian, mut taken) = (space.code_extent(), elf.endian(), Vec::new());
    let mut add = |place: Address, target: Address| {
        if code.contains(target) && !ignored.iter().any(|range| range.contains(place)) {
            taken.push(Callee::At(target));
        }
    };
    for section in data {
        let (range, bytes) = (space.range_of(section), elf.data(section)?);
        let places = |size| (0..).step_by(size).map(|offset| range.start.plus(offset));
        if elf.arch.facts().word_size == 8 {
            places(8)
                .zip(bytes.chunks_exact(8))
                .for_each(|(at, word)| add(at, Address(endian.read_u64(word))));
        } else {
            let words = places(4).zip(bytes.chunks_exact(4));
            words.for_each(|(at, word)| add(at, Address(endian.read_u32(word).into())));
        }
        for table in relative.iter().filter(|table| range.contains(table.start)) {
            for at in (0..table.size().min(range.size())).step_by(4).map(|offset| table.start.plus(offset)) {
                if let Some(word) =
                    bytes.get(at.offset_from(range.start) as usize..).and_then(|rest| rest.get(..4))
                {
                    add(at, at.plus(endian.read_i32(word) as u64));
                }
            }
        }
    }
    dynamic::relocated_pointers(elf, ".rela.dyn")?.into_iter().for_each(|(place, target)| add(place, target));
    Ok(taken)
}

/// What a kernel or a module exports to modules, and what a program or a library has in its dynamic symbols.
pub(super) fn exported(elf: &Elf, space: &Space, symbols: &Symbols) -> Result<Vec<Address>> {
    let file = elf.file()?;
    // Each entry of the kernel's tables has a symbol. Their strings would not do, since the linker overlaps those.
    let tables: Vec<_> = elf
        .sections
        .iter()
        .filter(|section| section.name.starts_with("__ksymtab"))
        .map(|table| table.index)
        .collect();
    let entries = file
        .symbols()
        .take_while(|_| !tables.is_empty())
        .filter(|symbol| symbol.section_index().is_some_and(|index| tables.contains(&index)));
    let names = entries.filter_map(|entry| entry.name().ok()?.strip_prefix("__ksymtab_"));
    let mut exported: Vec<Address> = names.filter_map(|name| Some(symbols.external(name)?.address)).collect();
    let definitions = file.dynamic_symbols().filter(|symbol| symbol.is_definition());
    exported.extend(definitions.map(|symbol| space.address(symbol.address())));
    Ok(exported)
}
