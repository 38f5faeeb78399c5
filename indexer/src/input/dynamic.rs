//! What the loader does with the symbols of a program or a library.

use foldhash::HashMap;
use gimli::Endianity;
use object::elf::{
    DF_1_PIE, DF_SYMBOLIC, DT_DEBUG, DT_FLAGS, DT_FLAGS_1, DT_SYMBOLIC, STT_NOTYPE, STT_OBJECT, STV_DEFAULT,
};
use object::read::elf::Dynamic;
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionKind,
    SymbolFlags,
};
use probedex_schema::{Address, Preemption, SymbolKind};

use super::elf::Elf;
use super::space::Space;
use super::symbols::Symbols;
use super::text;
use crate::error::{InFile, Result};

/// A word of the global offset table, which the loader fills with the address of a symbol.
pub(crate) struct Slot {
    pub(crate) address: Address,
    pub(crate) name: String,
    /// Where this file defines the symbol, if it does.
    pub(crate) definition: Option<Address>,
    is_variable: bool,
    is_weak: bool,
}

/// The slots of `elf`. POWER calls its table the TOC.
pub(crate) fn slots(elf: &Elf, space: &Space) -> Result<Vec<Slot>> {
    let (file, mut slots) = (elf.file()?, Vec::new());
    let Some(symbols) = file.dynamic_symbol_table() else { return Ok(slots) };
    let tables =
        [".got", ".got.plt", ".toc"].map(|name| elf.section(name).map(|table| space.range_of(table)));
    for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let address = space.address(address);
        if let RelocationTarget::Symbol(index) = relocation.target()
            && relocation.addend() == 0
            && tables.iter().flatten().any(|table| table.contains(address))
            && let Ok(symbol) = symbols.symbol_by_index(index)
        {
            slots.push(Slot {
                address,
                name: text(symbol.name_bytes().in_file(&elf.path)?),
                definition: symbol.is_definition().then(|| space.address(symbol.address())),
                is_variable: is_variable(&symbol),
                is_weak: symbol.is_weak(),
            });
        }
    }
    Ok(slots)
}

/// The place and the addend of each relocation in the section called `name`, of a linked file. The addend is
/// the link-time value of the pointer there, unless that is to a symbol. This reads the section itself, since
/// `object` finds no dynamic relocations in a vmlinux, which has no dynamic symbols.
pub(crate) fn relocated_pointers(elf: &Elf, name: &str) -> Result<Vec<(Address, Address)>> {
    let size = usize::from(elf.arch.facts().word_size);
    let pointer = |relocation: &[u8]| {
        // The fields are the place, the kind and the addend.
        let field = |number: usize| Address(elf.endian().read_uint(&relocation[number * size..][..size]));
        (field(0), field(2))
    };
    Ok(elf.data_of(name)?.chunks_exact(3 * size).map(pointer).collect())
}

/// The address that this file has for the symbol of each slot.
pub(crate) fn definitions(slots: &[Slot]) -> HashMap<Address, Address> {
    slots.iter().filter_map(|slot| Some((slot.address, slot.definition?))).collect()
}

/// A symbol that the linker saw no definition of has no type.
fn is_variable(symbol: &object::Symbol<'_, '_>) -> bool {
    matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if matches!(st_info.st_type(), STT_OBJECT | STT_NOTYPE))
}

/// The variables that live, or may live, in another file than the one that names them.
#[derive(Default)]
pub(crate) struct SharedVariables {
    /// The slot of each variable that this file only declares.
    imported: HashMap<String, Address>,
    /// Those that it defines, by their address and name.
    exported: HashMap<(Address, String), Preemption>,
}

impl SharedVariables {
    pub(crate) fn read(elf: &Elf, space: &Space, symbols: &Symbols, slots: Vec<Slot>) -> Result<Self> {
        let (file, mut shared) = (elf.file()?, Self::default());
        let mut slot_of_storage = HashMap::default();
        for slot in slots.into_iter().filter(|slot| slot.is_variable) {
            match slot.definition {
                Some(storage) => {
                    slot_of_storage.entry(storage).or_insert(slot.address);
                    shared.exported.insert((storage, slot.name), Preemption::Slot(slot.address));
                }
                // If no file defines a weak variable, its slot is null.
                None if slot.is_weak => {}
                None => drop(shared.imported.insert(slot.name, slot.address)),
            }
        }
        if !can_be_preempted(&file).in_file(&elf.path)? {
            return Ok(shared);
        }
        for symbol in file.dynamic_symbols().filter(|symbol| symbol.is_definition() && is_exported(symbol)) {
            let storage = space.address(symbol.address());
            // glibc reaches some of its exported variables through a hidden alias, and so uses its own.
            let has_local_alias =
                || symbols.at(storage).iter().any(|alias| !alias.external && alias.kind == SymbolKind::Data);
            let preemption = match slot_of_storage.get(&storage) {
                // The linker moves all the aliases of a variable that it copies, such as `environ` and
                // `__environ`.
                Some(&slot) => Preemption::Slot(slot),
                None if is_constant(&file, &symbol) || has_local_alias() => continue,
                None => Preemption::NoSlot,
            };
            let name = text(symbol.name_bytes().in_file(&elf.path)?);
            shared.exported.entry((storage, name)).or_insert(preemption);
        }
        Ok(shared)
    }

    /// The slot that leads to the variable `name` of another file.
    pub(crate) fn slot_of_import(&self, name: &str) -> Option<Address> {
        self.imported.get(name).copied()
    }

    /// How the variable `name`, which this file defines at `address`, can be replaced.
    pub(crate) fn preemption(&self, address: Address, name: &str) -> Option<Preemption> {
        self.exported.get(&(address, name.into())).copied()
    }
}

/// A library's own code always uses its own copy of a protected variable.
fn is_exported(symbol: &object::Symbol<'_, '_>) -> bool {
    let is_default =
        matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if st_other.visibility() == STV_DEFAULT);
    is_default && symbol.is_global() && symbol.kind() == object::SymbolKind::Data
}

/// A copy of a constant has the same value as the original.
fn is_constant(file: &object::File<'_>, symbol: &object::Symbol<'_, '_>) -> bool {
    let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
    section.is_some_and(|section| {
        section.kind() == SectionKind::ReadOnlyData || section.name() == Ok(".data.rel.ro")
    })
}

/// The loader looks in the executable first, so nothing replaces its definitions. Nor does anything
/// replace those of a library that was linked with `-Bsymbolic`, as far as its own code can tell.
fn can_be_preempted(file: &object::File<'_>) -> object::Result<bool> {
    let is_symbolic =
        |entry: Dynamic| entry.tag == DT_SYMBOLIC || entry.tag == DT_FLAGS && entry.val & DF_SYMBOLIC.0 != 0;
    Ok(!is_executable(file)? && !has_entry(file, is_symbolic)?)
}

/// Whether `file` is a program of its own, and not a library.
pub(crate) fn is_executable(file: &object::File<'_>) -> object::Result<bool> {
    // Only an executable has a place for the debugger, and older linkers set no other mark on a PIE.
    let marks_pie =
        |entry: Dynamic| entry.tag == DT_DEBUG || entry.tag == DT_FLAGS_1 && entry.val & DF_1_PIE.0 != 0;
    Ok(file.kind() != ObjectKind::Dynamic || has_entry(file, marks_pie)?)
}

fn has_entry(file: &object::File<'_>, is_wanted: impl Fn(Dynamic) -> bool) -> object::Result<bool> {
    Ok(match file {
        object::File::Elf32(file) => file.elf_dynamic_table()?.iter().any(is_wanted),
        object::File::Elf64(file) => file.elf_dynamic_table()?.iter().any(is_wanted),
        _ => false,
    })
}
