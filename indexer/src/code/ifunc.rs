//! The functions among which an indirect function (IFUNC) chooses.

use foldhash::HashMap;
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use probedex_schema::{Address, AddressRange, SymbolKind};

use super::instruction;
use super::memory::Memory;
use crate::error::Result;
use crate::input::elf::Elf;
use crate::input::space::Space;
use crate::input::symbols::{RawSymbol, Symbols};

/// What the loader puts in each slot of the global offset table, for the symbols of this file.
fn offset_table(elf: &Elf, space: &Space) -> Result<HashMap<Address, Address>> {
    let (file, mut slots) = (elf.file()?, HashMap::default());
    let (Some(table), Some(symbols)) = (elf.section(".got"), file.dynamic_symbol_table()) else {
        return Ok(slots);
    };
    for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
        if space.range_of(table).contains(space.address(slot))
            && let RelocationTarget::Symbol(index) = relocation.target()
            && let Some(symbol) = symbols.symbol_by_index(index).ok().filter(|symbol| symbol.is_definition())
        {
            slots.insert(space.address(slot), space.address(symbol.address()));
        }
    }
    Ok(slots)
}

/// Each resolver of `symbols` with each function whose address it takes.
pub(crate) fn implementations<'s>(
    elf: &Elf,
    space: &Space,
    symbols: &'s Symbols,
    memory: &Memory<'_>,
) -> Result<Vec<(&'s RawSymbol, Address)>> {
    let mut resolvers = symbols.list.iter().filter(|symbol| symbol.kind == SymbolKind::Resolver).peekable();
    if resolvers.peek().is_none() {
        return Ok(Vec::new());
    }
    let (slots, mut found) = (offset_table(elf, space)?, Vec::new());
    for resolver in resolvers {
        let bytes = memory.bytes(AddressRange::sized(resolver.address, resolver.size)).unwrap_or_default();
        let used = instruction::addresses_used(space.arch, bytes, resolver.address).into_iter();
        let mut targets: Vec<Address> = used.map(|used| slots.get(&used).copied().unwrap_or(used)).collect();
        targets.retain(|&target| symbols.at(target).iter().any(|symbol| symbol.kind == SymbolKind::Function));
        targets.sort_unstable();
        targets.dedup();
        found.extend(targets.into_iter().map(|target| (resolver, target)));
    }
    Ok(found)
}
