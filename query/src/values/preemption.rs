//! A library's variables, which the loader can bind to another file.

use probedex_schema::{Address, Chain, Preemption, Symbol, SymbolKind};

use super::outcome::Outcome;
use crate::error::Result;
use crate::reason::Unavailable;
use crate::target::Target;

/// Where a library's variable really is. The loader can bind its name to a copy or a definition in
/// another file, and the library's own storage at `address` is then never used.
///
/// The loader binds each alias on its own, so the symbol called `name` decides if there is one.
pub(crate) fn live_address(target: &Target<'_>, address: Address, name: Option<&str>) -> Outcome<Chain> {
    let holders = target.holders(address)?;
    let offset_in = |symbol: &Symbol| symbol.address.map_or(0, |start| address.offset_from(start));
    let mut aliases = holders
        .iter()
        .filter(|symbol| symbol.kind == SymbolKind::Data && (offset_in(symbol) as u64) < symbol.size);
    let named = aliases.clone().find(|symbol| Some(symbol.name.as_str()) == name);
    let Some(symbol) = named.or_else(|| aliases.find(|symbol| symbol.external)) else {
        return Ok(Chain::address(address));
    };
    match symbol.preemption {
        Some(Preemption::Slot(slot)) => {
            Ok(Chain::address(slot).load(target.arch().word_size).plus(offset_in(symbol)))
        }
        Some(Preemption::NoSlot) => Err(Unavailable::Preemptible.into()),
        None if symbol.external && is_library_in_old_index(target)? => Err(Unavailable::OldIndex.into()),
        None => Ok(Chain::address(address)),
    }
}

/// Format 1 does not say which variables the loader can bind elsewhere. It can bind none of an
/// executable's, and only an executable has a global `_start`.
fn is_library_in_old_index(target: &Target<'_>) -> Result<bool> {
    if !target.has_old_index() || target.index.image().fixed_addresses {
        return Ok(false);
    }
    Ok(!target.index.symbols_named("_start")?.iter().any(|symbol| symbol.external))
}
