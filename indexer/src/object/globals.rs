//! One record for each global, out of the declarations and definitions in all units.

use foldhash::HashMap;
use probedex_schema::{Chain, Location, Opaque, SymbolKind};

use crate::dwarf::catalog::UnitNumber;
use crate::dwarf::draft::{DraftGlobal, Key};
use crate::input::symbols::Symbols;

#[derive(Default)]
pub(crate) struct Globals {
    pub(crate) list: Vec<DraftGlobal>,
    /// Each unit with the place in `list` of a global that it mentions, sorted.
    pub(crate) mentions: Vec<(UnitNumber, u32)>,
}

pub(super) fn resolve(units: Vec<Vec<DraftGlobal>>, symbols: &Symbols) -> Globals {
    let mut globals = Globals::default();
    let mut places = HashMap::<Key, u32>::default();
    for global in units.into_iter().flatten() {
        // A header gives thousands of units the same constant.
        let identity = match &global.location {
            Some(constant @ Location::Value(_)) if !global.external => Key::of((&global.name, &global.scope, constant, global.file, global.type_key)),
            _ => Key::of((&global.name, &global.scope, (!global.external).then_some(global.home))),
        };
        let place = *places.entry(identity).or_insert(globals.list.len() as u32);
        globals.mentions.push((global.home, place));
        let rank = |global: &DraftGlobal| (global.location.is_some(), global.defined);
        match globals.list.get_mut(place as usize) {
            None => globals.list.push(global),
            Some(known) if rank(&global) > rank(known) => *known = global,
            // Hidden visibility, or a static that rustc names like another, gives one name two homes.
            Some(known) if global.location.is_some() && global.location != known.location => {
                globals.mentions.pop();
                globals.mentions.push((global.home, globals.list.len() as u32));
                globals.list.push(global);
            }
            Some(_) => {}
        }
    }
    // What assembly or a linker script defines, such as `jiffies`, is only ever declared in C.
    for global in globals.list.iter_mut().filter(|global| global.external && global.location.is_none()) {
        let Some(symbol) = symbols.external(global.linkage_name.as_ref().unwrap_or(&global.name)) else {
            continue;
        };
        global.defined = true;
        global.location = Some(match symbol.kind {
            SymbolKind::PerCpu => Location::Opaque(Opaque::PerCpu),
            SymbolKind::ThreadLocal => Location::Opaque(Opaque::ThreadLocal),
            _ => Location::Memory(Chain::address(symbol.address)),
        });
    }
    globals.mentions.sort_unstable();
    globals.mentions.dedup();
    globals
}
