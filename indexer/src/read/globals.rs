//! One record for each global, out of the declarations and definitions in all units.

use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{AddressOwner, Arch, Chain, Expr, Location, Opaque, SymbolKind};

use crate::draft::{DraftGlobal, Globals, Key, UnitNumber};
use crate::input::dynamic::SharedVariables;
use crate::input::symbols::Symbols;

/// `units` has the globals that each unit mentions. Of those that are one variable, the one with a location
/// is kept, or else a definition.
pub(super) fn resolve(
    units: Vec<Vec<(UnitNumber, Arc<DraftGlobal>)>>,
    symbols: &Symbols,
    shared: &SharedVariables,
    arch: Arch,
) -> Globals {
    let mut globals = Globals::default();
    let mut places = HashMap::<(Key, Option<UnitNumber>), u32>::default();
    for (home, global) in units.into_iter().flatten() {
        let next = globals.list.len() as u32;
        let mut place =
            *places.entry((global.identity, (!global.is_shared()).then_some(home))).or_insert(next);
        let rank = |global: &DraftGlobal| (global.location.is_some(), global.defined);
        match globals.list.get_mut(place as usize) {
            None => globals.list.push((home, global)),
            Some(known) if rank(&global) > rank(&known.1) => *known = (home, global),
            // Hidden visibility, or a static that rustc names like another, gives one name two homes.
            Some(known) if global.location.is_some() && global.location != known.1.location => {
                globals.list.push((home, global));
                place = next;
            }
            Some(_) => {}
        }
        globals.mentions.push((home, place));
    }
    // What assembly or a linker script defines, such as `jiffies`, is only ever declared in C.
    for (_, global) in
        globals.list.iter_mut().filter(|(_, global)| global.external && global.location.is_none())
    {
        let name = global.linkage_name.as_ref().unwrap_or(&global.name);
        let Some(symbol) = symbols.external(name) else {
            // Another library's variable is read as the code reads it, through the global offset table.
            if let Some(slot) = shared.slot_of_import(name) {
                let address = Chain::address(slot).load(arch.facts().word_size);
                Arc::make_mut(global).location = Some(Location::Memory(address));
            }
            continue;
        };
        let global = Arc::make_mut(global);
        global.defined = true;
        global.location = Some(match symbol.kind {
            SymbolKind::PerCpu => {
                Location::memory(Expr::PerCpuAddress(symbol.address, AddressOwner::Target).this_cpu())
            }
            SymbolKind::ThreadLocal => Location::Opaque(Opaque::ThreadLocal),
            _ => Location::Memory(Chain::address(symbol.address)),
        });
    }
    globals.mentions.sort_unstable();
    globals.mentions.dedup();
    globals
}
