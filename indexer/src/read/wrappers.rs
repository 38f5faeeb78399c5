//! The C++ entry points that only lead to another entry point of the same function.
//!
//! `delete item` calls the deleting destructor, which calls the plain one, and both are `Item::~Item`. Only
//! the one that has the function's statements counts as the call. The walk finds most wrappers
//! that have it inlined; those that call it are found here, from their instructions.

use foldhash::{HashMap, HashSet};
use probedex_schema::{Address, AddressRange, Role, SymbolKind};
use rayon::prelude::*;

use super::entries::EntryPoints;
use crate::code::destinations::Destinations;
use crate::draft::{DraftInstance, DraftUnit, Key, part};
use crate::input::mangling::{self, stem};
use crate::input::symbols::{RawSymbol, Symbols};

/// One function has a few variants, and a few clones of each. Every pair is compared, hence the bound.
const MOST_VARIANT_SYMBOLS: usize = 32;

/// The variants that a variant may leave its work to.
#[derive(Clone, Default)]
struct LaterVariants {
    entries: Vec<Address>,
    /// Whether it is a deleting destructor, which always does.
    is_deleting: bool,
}

/// For the entry of each variant, those of the same function that have higher digits and other code.
fn later_variants(symbols: &Symbols) -> HashMap<Address, LaterVariants> {
    let is_entry = |symbol: &&RawSymbol| {
        symbol.kind == SymbolKind::Function
            && !symbol.name.contains(".part")
            && !symbol.name.contains(".cold")
    };

    let mut variants: Vec<(Vec<u8>, &RawSymbol)> = symbols
        .list
        .par_iter()
        .filter(is_entry)
        .filter_map(|symbol| Some((mangling::without_variant(stem(&symbol.name))?, symbol)))
        .collect();
    variants.par_sort_by(|a, b| a.0.cmp(&b.0));
    let pairs = variants.par_chunk_by(|a, b| a.0 == b.0).flat_map_iter(|group| {
        let symbols = group.iter().take(MOST_VARIANT_SYMBOLS).map(|(_, symbol)| *symbol);
        let pairs = symbols.clone().flat_map(move |a| symbols.clone().map(move |b| (a, b)));
        pairs.filter(|(a, b)| a.address != b.address && stem(&a.name) < stem(&b.name)).filter_map(|(a, b)| {
            Some((a.address, b.address, mangling::variants(stem(&a.name), stem(&b.name))?.0))
        })
    });
    let mut later = HashMap::<Address, LaterVariants>::default();
    for (entry, other, digit) in pairs.collect::<Vec<_>>() {
        let known = later.entry(entry).or_default();
        known.entries.push(other);
        known.is_deleting |= digit == 0;
    }
    later
}

/// Gives [`Role::Wrapper`] to each body and inlined copy of a variant that leads to a later one.
pub(super) fn mark(units: &mut [DraftUnit], code: &Destinations<'_>) {
    units.par_iter_mut().for_each(mark_deleting_bodies);
    let later = later_variants(code.symbols);
    if later.is_empty() {
        return;
    }
    // An inlined copy has no symbol, so it is known by the bodies of its function.
    let mut of_function = HashMap::<Key, HashSet<Address>>::default();
    for body in units
        .iter()
        .flat_map(|unit| unit.bodies.iter().map(|body| &unit.instances[body.instances.start as usize]))
    {
        if let Some(later) = later.get(&body.address) {
            of_function.entry(body.declaration).or_default().extend(&later.entries);
        }
    }
    units.par_iter_mut().for_each(|unit| {
        for place in 0..unit.instances.len() {
            let instance = &unit.instances[place];
            let is_wrapper = if instance.body.get().is_some_and(|body| body as usize != place) {
                let entries = of_function.get(&instance.declaration);
                entries.is_some_and(|entries| has_own_call(unit, place, code, |to| entries.contains(to)))
            } else {
                later.get(&instance.address).is_some_and(|later| {
                    if code.sees_calls() {
                        has_own_call(unit, place, code, |to| later.entries.contains(to))
                    } else {
                        later.is_deleting && instance.body.get().is_some()
                    }
                })
            };
            if is_wrapper && instance.role != Role::Continuation {
                unit.instances[place].role = Role::Wrapper;
            }
        }
    });
}

/// GCC's DWARF does not always say which variant a body is, but its symbol does. A copy of the destructor
/// that is inlined straight into the deleting one is the plain one.
fn mark_deleting_bodies(unit: &mut DraftUnit) {
    for body in &unit.bodies {
        if body.symbol.as_ref().is_some_and(|symbol| stem(symbol).ends_with("D0Ev"))
            && let [own, copies @ ..] =
                &mut unit.instances[body.instances.start as usize..body.instances.end as usize]
            && own.role != Role::Continuation
            && copies.iter().any(|copy| {
                copy.parent.get().is_none()
                    && copy.declaration == own.declaration
                    && copy.role != Role::Continuation
            })
        {
            own.role = Role::Wrapper;
        }
    }
}

/// Whether the instance at `place`, and not a copy that is inlined in it, leads to an entry that `is_wanted`.
fn has_own_call(
    unit: &DraftUnit,
    place: usize,
    code: &Destinations<'_>,
    is_wanted: impl Fn(&Address) -> bool,
) -> bool {
    let calls = |instance: &DraftInstance| {
        let bare = instance.body.get().is_none().then(|| symbol_range(code.symbols, instance.address));
        let ranges = part(&unit.ranges, &instance.ranges).iter().copied().chain(bare);
        ranges.flat_map(|range| code.of(range)).filter(&is_wanted).count()
    };
    let all = calls(&unit.instances[place]);
    // The copies that are inlined in an instance come straight after it.
    let caller = |copy: &DraftInstance| copy.caller().map(|caller| caller as usize);
    let inside = (place + 1..)
        .zip(&unit.instances[place + 1..])
        .map_while(|(at, copy)| Some((caller(copy).filter(|caller| (place..at).contains(caller))?, copy)));
    all > 0 && all > inside.filter(|&(caller, _)| caller == place).map(|(_, copy)| calls(copy)).sum()
}

pub(super) fn symbol_range(symbols: &Symbols, entry: Address) -> AddressRange {
    AddressRange::sized(entry, symbols.at(entry).iter().map(|symbol| symbol.size).max().unwrap_or(0))
}

/// A call through a second base class enters a thunk, which adjusts `this` and jumps to the method. GCC
/// can inline the method in it instead, and writes no DWARF for that. Such a thunk becomes an entry of the
/// method, since those calls reach no other.
pub(super) fn adopt_thunks(units: &mut [DraftUnit], entries: &EntryPoints, code: &Destinations<'_>) {
    for thunk in code.symbols.list.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
        let Some(method) = mangling::thunk_target(&thunk.name).filter(|_| code.sees_calls()) else {
            continue;
        };
        let (&[own], Some(target)) = (entries.at(thunk.address), code.symbols.named(&method)) else {
            continue;
        };
        let is_method = |address: Address| {
            code.symbols.at(address).iter().any(|symbol| mangling::is_same_function(&symbol.name, &method))
        };
        if let Some(body) = entries.at(target.address).first()
            && own.instance(units).body.get().is_none()
            && !code.of(symbol_range(code.symbols, thunk.address)).into_iter().any(is_method)
        {
            own.instance_mut(units).declaration = body.instance(units).declaration;
        }
    }
}
