//! Matching the bodies that the DWARF describes with symbols and code.

use foldhash::HashSet;
use probedex_schema::{AddressRange, Arch, Code, Refusal, Role, SymbolKind};

use crate::code::arch::is_patch_area;
use crate::code::body_range::BodyRange;
use crate::code::sorted_bans::SortedBans;
use crate::draft::{DraftUnit, InstancePlace, Key, Ownership, part};
use crate::input::memory::Memory;
use crate::input::symbols::Symbols;
use crate::sorted::covering;
use crate::sources::symbols::functions::role_of_symbol;

/// On arm64 and RISC-V, GCC starts a body after the no-ops that ftrace patches. This moves its entry
/// back to its symbol, where the registers and the stack are the same.
///
/// ```text
/// f:  nop         the symbol
///     nop
///     stp ...     DW_AT_low_pc
/// ```
pub(super) fn cover_patch_areas(unit: &mut DraftUnit, symbols: &Symbols, memory: &Memory<'_>, arch: Arch) {
    if !matches!(arch, Arch::Arm64 | Arch::Riscv64) {
        return;
    }
    for body in &unit.bodies {
        let instance = &mut unit.instances[body.instances.start as usize];
        let Some(symbol) = symbols.function_around(instance.address) else { continue };
        let area = AddressRange { start: symbol.address, end: instance.address };
        let Ok(shift @ 1..) = u8::try_from(area.size()).map(i32::from) else { continue };
        let first = &mut unit.ranges[instance.ranges.start as usize];
        if first.start != area.end || !memory.bytes(area).is_some_and(|bytes| is_patch_area(arch, bytes)) {
            continue;
        }
        (first.start, instance.address) = (area.start, area.start);
        unit.locations.change(instance.locations.clone(), |location| {
            // Locations count from the entry. One that began there begins at the new entry.
            if location.start != (0, 0) {
                location.start.0 = location.start.0.saturating_add(shift);
            }
            location.end.0 = location.end.0.saturating_add(shift);
        });
    }
}

/// Gives each body its symbol.
pub(super) fn attach_symbols(unit: &mut DraftUnit, symbols: &Symbols) {
    for body in &mut unit.bodies {
        let instance = &mut unit.instances[body.instances.start as usize];
        let mut aliases =
            symbols.at(instance.address).iter().filter(|symbol| symbol.kind != SymbolKind::Label);
        let is_own = |name: &str| {
            name.strip_prefix(&body.linked_as).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let Some(symbol) = aliases.clone().find(|symbol| is_own(&symbol.name)).or(aliases.next()) else {
            continue;
        };
        if body.is_mangled || symbol.name != body.linked_as {
            body.symbol = Some(symbol.name.clone());
            instance.role = match (role_of_symbol(symbol), instance.role) {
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
            let is_first = seen.insert((instances[0].address, Key::of(&body.linked_as)));
            if !is_first {
                instances.iter_mut().for_each(|instance| instance.ownership = Ownership::Duplicate);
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

/// Decides whether the entry of each instance of a unit can be probed.
pub(super) fn set_refusals(unit: &mut DraftUnit, place: u32, code: &[(Code, Option<InstancePlace>)]) {
    // Neighbouring instances are mostly in one stretch, whose bans are unpacked once.
    let (mut last, mut bans): (Option<&(Code, _)>, _) = (None, SortedBans::default());
    for position in 0..unit.instances.len() {
        let instance = &unit.instances[position];
        let address = instance.address;
        if !last.is_some_and(|(code, _)| code.range().contains(address)) {
            last = covering(code, address, |(code, _)| code.range());
            bans = SortedBans::of(last.iter().flat_map(|(code, _)| code.bans()));
        }
        let body = instance
            .body
            .get()
            .map(|body| (InstancePlace { unit: place, instance: body }, &unit.instances[body as usize]));
        let is_outside = body
            .is_some_and(|(_, body)| !part(&unit.ranges, &body.ranges).iter().any(|r| r.contains(address)));
        unit.instances[position].refusal = match last {
            _ if instance.refusal == Some(Refusal::Speculated) => continue,
            _ if is_outside => Some(Refusal::OutsideFunction),
            None => Some(Refusal::OutsideText),
            // When a weak function is overridden, the linker removes its symbol and leaves its code. That code
            // then looks like padding after the function before it.
            Some((code, owner)) => match code.refusal_among(bans.at(address).into_iter(), address) {
                Some(Refusal::Padding) if *owner != body.map(|body| body.0) => Some(Refusal::Overridden),
                refusal => refusal,
            },
        };
    }
}
