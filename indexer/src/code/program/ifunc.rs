//! The functions among which an indirect function (IFUNC) chooses.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, SymbolKind};

use crate::code::arch;
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::input::symbols::{RawSymbol, Symbols};

/// Each resolver of `symbols` with each function whose address it takes, itself or from one of `slots`.
pub(crate) fn implementations<'s>(
    slots: &HashMap<Address, Address>,
    space: &Space,
    symbols: &'s Symbols,
    memory: &Memory<'_>,
) -> Vec<(&'s RawSymbol, Address)> {
    let resolvers = symbols.list.iter().filter(|symbol| symbol.kind == SymbolKind::Resolver);
    let mut found = Vec::new();
    for resolver in resolvers {
        let bytes = memory.bytes(AddressRange::sized(resolver.address, resolver.size)).unwrap_or_default();
        let used = arch::addresses_used(space.arch, bytes, resolver.address).into_iter();
        let mut targets: Vec<Address> = used.map(|used| slots.get(&used).copied().unwrap_or(used)).collect();
        targets.retain(|&target| symbols.at(target).iter().any(|symbol| symbol.kind == SymbolKind::Function));
        targets.sort_unstable();
        targets.dedup();
        found.extend(targets.into_iter().map(|target| (resolver, target)));
    }
    found
}
