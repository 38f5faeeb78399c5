//! Symbol records, and how far each name identifies its symbol.

use foldhash::HashMap;
use probedex_schema::{Address, ObjectId, Symbol, SymbolKind, Uniqueness};
use rayon::prelude::*;

use crate::draft::DraftObject;
use crate::input::symbols::{RawSymbol, Symbols, name_hash};

/// A record for each symbol. A name counts as unique here until [`settle_uniqueness`] has seen all objects.
pub(crate) fn of_all(object: ObjectId, symbols: &Symbols) -> Vec<Symbol> {
    let judged = |symbol: &RawSymbol| {
        let mut record = record(object, symbol, Uniqueness::Ambiguous);
        // A kprobe's definition has no way to quote a name.
        let name = &symbol.name;
        let can_be_written = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
        if can_be_written && !record.may_be_unlisted() && !symbols.is_repeated(name) {
            record.uniqueness = Uniqueness::InIndex;
        }
        record
    };
    let mut records: Vec<Symbol> = symbols.list.iter().map(judged).collect();
    note_prefixes(&mut records, &symbols.padding);
    records
}

/// Gives each run of padding to the symbols that follow it. Both lists are in address order.
fn note_prefixes(records: &mut [Symbol], mut padding: &[Address]) {
    for aliases in records.chunk_by_mut(|a, b| a.address == b.address) {
        let Some(address) = aliases[0].address else { continue };
        let passed = padding.iter().take_while(|&&start| start < address).count();
        if let Some(start) = padding.split_off(..passed).and_then(<[Address]>::first) {
            let size = u32::try_from(address.0 - start.0).ok();
            aliases.iter_mut().for_each(|alias| alias.prefix_size = size);
        }
    }
}

/// A record that gives the name of an indirect function's `resolver` to one of the functions that it chooses
/// among.
pub(crate) fn implementation(object: ObjectId, resolver: &RawSymbol, address: Address) -> Symbol {
    Symbol {
        address: Some(address),
        size: 0,
        kind: SymbolKind::Implementation,
        ..record(object, resolver, Uniqueness::Ambiguous)
    }
}

fn record(object: ObjectId, symbol: &RawSymbol, uniqueness: Uniqueness) -> Symbol {
    Symbol {
        object,
        name: symbol.name.clone(),
        version: symbol.version.clone(),
        address: symbol.has_address().then_some(symbol.address),
        size: symbol.size,
        kind: symbol.kind,
        external: symbol.external,
        uniqueness,
        preemption: None,
        prefix_size: None,
    }
}

/// Demotes the names that more than one object has.
pub(crate) fn settle_uniqueness(objects: &mut [&mut DraftObject]) {
    if objects.len() == 1 {
        return;
    }
    let hashes: Vec<Vec<u64>> = objects
        .par_iter()
        .map(|object| object.symbols.iter().map(|symbol| name_hash(&symbol.name)).collect())
        .collect();
    let mut counts = HashMap::<u64, u32>::default();
    hashes.iter().flatten().for_each(|&hash| *counts.entry(hash).or_default() += 1);
    objects.par_iter_mut().zip(&hashes).for_each(|(object, hashes)| {
        for (symbol, hash) in object.symbols.iter_mut().zip(hashes) {
            if symbol.uniqueness == Uniqueness::InIndex && counts[hash] > 1 {
                symbol.uniqueness = Uniqueness::InObject;
            }
        }
    });
}
