//! The functions that have lines and a symbol, and no other debuginfo.
//!
//! With line tables only, clang describes just those functions that have another inlined in them.

use foldhash::HashSet;
use probedex_schema::{Address, AddressRange, FileId, LineBlock, ObjectId, SymbolKind};

use super::functions::{draft_of_symbol, role_of_symbol};
use crate::draft::{DraftBody, DraftInstance, DraftUnit, Key, Pool};
use crate::input::symbols::{RawSymbol, Symbols};

/// Gives `unit` a body for each function symbol at which one of its rows starts, unless it has one there.
pub(crate) fn add_bodies(object: ObjectId, unit: &mut DraftUnit, symbols: &Symbols, pool: &mut Pool) {
    let mut described: HashSet<Address> = unit.ranges.iter().map(|range| range.start).collect();
    let mut starts = Vec::new();
    for (_, lines) in &unit.lines {
        starts
            .extend(LineBlock { file: FileId(0), lines: lines.clone() }.rows().map(|row| row.point.address));
    }
    starts.sort_unstable();
    for start in starts {
        let is_function =
            |symbol: &&_| matches!(symbol, RawSymbol { kind: SymbolKind::Function, size: 1.., .. });
        let Some(symbol) = symbols.at(start).iter().find(is_function).filter(|_| described.insert(start))
        else {
            continue;
        };
        // Static functions of different files can have one name.
        let key = Key::of((object, &symbol.name, start));
        let mut draft = draft_of_symbol(object, symbol);
        draft.external = symbol.external;
        let (place, first_range) = (unit.instances.len() as u32, unit.ranges.len() as u32);
        unit.bodies.push(DraftBody {
            frame_size: None,
            instances: place..place + 1,
            linked_as: symbol.name.clone(),
            symbol: None,
            is_mangled: draft.name != symbol.name,
        });
        pool.declarations.insert(key, draft);
        unit.ranges.push(AddressRange::sized(start, symbol.size));
        unit.instances.push(DraftInstance {
            body: Some(place).into(),
            role: role_of_symbol(symbol),
            home: unit.number,
            ranges: first_range..first_range + 1,
            ..DraftInstance::new(key, start)
        });
    }
}
