//! Matching the bodies that the DWARF describes with symbols and code.

use foldhash::HashSet;
use probedex_schema::{AddressRange, Arch, Code, ObjectId, Refusal, Role, SymbolKind};

use super::InstancePlace;
use crate::code::instruction::is_patch_area;
use crate::code::memory::Memory;
use crate::code::stretch::BodyRange;
use crate::dwarf::draft::{DraftInstance, DraftUnit, Key, Pool, part};
use crate::dwarf::names;
use crate::dwarf::signature::bare_declaration;
use crate::input::symbols::{RawSymbol, Symbols};

/// What the suffixes that the compiler gave a symbol say of its code.
pub(super) fn role_of(symbol: &str) -> Role {
    let has = |wanted: &str| symbol.split('.').skip(1).any(|suffix| suffix == wanted);
    match () {
        () if has("part") || has("cold") => Role::Continuation,
        // GCC's scalar replacement also removes a result that no caller uses.
        () if has("isra") => Role::CallWithoutResult,
        () => Role::Call,
    }
}

/// On arm64 and RISC-V, GCC starts a body after the no-ops that ftrace patches. This moves its entry
/// back to its symbol, where the registers and the stack are the same.
pub(super) fn cover_patch_areas(unit: &mut DraftUnit, symbols: &Symbols, memory: &Memory<'_>, arch: Arch) {
    if !matches!(arch, Arch::Arm64 | Arch::Riscv64) {
        return;
    }
    for body in &unit.bodies {
        let instance = &mut unit.instances[body.instances.start as usize];
        let Some(symbol) = symbols.function_around(instance.entry.address) else { continue };
        let area = AddressRange { start: symbol.address, end: instance.entry.address };
        let Ok(shift @ 1..) = u8::try_from(area.size()).map(i32::from) else { continue };
        let first = &mut unit.ranges[instance.ranges.start as usize];
        if first.start != area.end || !memory.bytes(area).is_some_and(|bytes| is_patch_area(arch, bytes)) {
            continue;
        }
        (first.start, instance.entry.address) = (area.start, area.start);
        for location in
            &mut unit.locations[instance.locations.start as usize..instance.locations.end as usize]
        {
            if location.start != (0, 0) {
                location.start.0 = location.start.0.saturating_add(shift);
            }
            location.end.0 = location.end.0.saturating_add(shift);
        }
    }
}

/// Gives each body its symbol.
pub(super) fn name(unit: &mut DraftUnit, symbols: &Symbols) {
    for body in &mut unit.bodies {
        let instance = &mut unit.instances[body.instances.start as usize];
        let mut aliases =
            symbols.at(instance.entry.address).iter().filter(|symbol| symbol.kind != SymbolKind::Label);
        let is_own = |name: &str| {
            name.strip_prefix(&body.linked_as).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let Some(symbol) = aliases.clone().find(|symbol| is_own(&symbol.name)).or(aliases.next()) else {
            continue;
        };
        if body.is_mangled || symbol.name != body.linked_as {
            body.symbol = Some(symbol.name.clone());
            instance.role = match (role_of(&symbol.name), instance.role) {
                (Role::Call, role) | (_, role @ Role::Wrapper) => role,
                (role, _) => role,
            };
        }
    }
}

/// GNU ld points the DWARF of each discarded copy of an inline function at the copy that it kept.
pub(super) fn drop_duplicates(units: &mut [DraftUnit]) {
    let mut seen = HashSet::default();
    for DraftUnit { bodies, instances, .. } in units {
        bodies.retain(|body| {
            let instances = &mut instances[body.instances.start as usize..body.instances.end as usize];
            let is_first = seen.insert((instances[0].entry.address, Key::of(&body.linked_as)));
            if !is_first {
                instances.iter_mut().for_each(|instance| instance.duplicate = true);
            }
            is_first
        });
    }
}

/// Every range of every body, in address order.
pub(super) fn ranges(units: &[DraftUnit]) -> Vec<BodyRange<'_, InstancePlace>> {
    let mut ranges = Vec::new();
    for (place, unit) in (0..).zip(units) {
        for body in &unit.bodies {
            let siblings = part(&unit.ranges, &unit.instances[body.instances.start as usize].ranges);
            let body = InstancePlace { unit: place, instance: body.instances.start };
            ranges.extend(siblings.iter().filter(|range| range.size() > 0).map(|&range| BodyRange {
                range,
                body,
                siblings,
            }));
        }
    }
    ranges.sort_by_key(|body| body.range.start);
    ranges
}

/// Makes sure that the pool has a function that is known from `symbol` alone.
pub(super) fn declare_symbol(object: ObjectId, symbol: &RawSymbol, pool: &mut Pool) -> Key {
    let stem = symbol.name.split('.').next().filter(|stem| !stem.is_empty()).unwrap_or(&symbol.name);
    let demangled = names::demangle(&symbol.name).or_else(|| names::demangle(stem));
    let (scope, name) = demangled.unwrap_or((None, stem.into()));
    let key = Key::of((object, &scope, &name));
    pool.declarations.entry(key).or_insert_with(|| bare_declaration(object, scope, name).into());
    key
}

/// A unit of the function symbols that no DWARF describes.
pub(super) fn bare_symbols(
    object: ObjectId,
    symbols: &Symbols,
    bodies: &[BodyRange<'_, InstancePlace>],
    pool: &mut Pool,
) -> DraftUnit {
    let (mut unit, mut described) =
        (DraftUnit::default(), bodies.iter().map(|body| body.range.start).peekable());
    for symbol in symbols.list.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
        while described.next_if(|&start| start < symbol.address).is_some() {}
        let is_alias = unit.instances.last().is_some_and(|last| last.entry.address == symbol.address);
        if is_alias || described.peek() == Some(&symbol.address) {
            continue;
        }
        let key = declare_symbol(object, symbol, pool);
        unit.instances
            .push(DraftInstance { role: role_of(&symbol.name), ..DraftInstance::new(key, symbol.address) });
    }
    unit
}

/// Decides whether the entry of each instance of a unit can be probed.
pub(super) fn judge(unit: &mut DraftUnit, place: u32, code: &[(Code, Option<InstancePlace>)]) {
    let (mut last, mut bans): (Option<&(Code, _)>, _) = (None, Vec::new());
    for position in 0..unit.instances.len() {
        let instance = &unit.instances[position];
        let address = instance.entry.address;
        if !last.is_some_and(|(code, _)| code.range().contains(address)) {
            let before = &code[..code.partition_point(|(code, _)| code.address <= address)];
            last = before.last().filter(|(code, _)| code.range().contains(address));
            bans.clear();
            bans.extend(last.iter().flat_map(|(code, _)| code.bans()));
        }
        let body = instance
            .body
            .map(|body| (InstancePlace { unit: place, instance: body }, &unit.instances[body as usize]));
        let is_outside = body
            .is_some_and(|(_, body)| !part(&unit.ranges, &body.ranges).iter().any(|r| r.contains(address)));
        unit.instances[position].refusal = match last {
            _ if is_outside => Some(Refusal::OutsideFunction),
            None => Some(Refusal::OutsideText),
            // The linker takes the symbol from a weak function that loses, and leaves its code.
            Some((code, owner)) => match code.refusal_among(bans.iter().copied(), address) {
                Some(Refusal::Padding) if *owner != body.map(|body| body.0) => Some(Refusal::Overridden),
                refusal => refusal,
            },
        };
    }
}
