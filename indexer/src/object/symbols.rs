//! Symbol records, and how far each name identifies its symbol.

use foldhash::HashMap;
use probedex_schema::{ObjectId, Symbol, SymbolKind, Uniqueness};
use rayon::prelude::*;

use super::DraftObject;
use crate::input::symbols::{RawSymbol, Symbols, name_hash};

/// The longest name that every kernel's kallsyms keeps.
const KALLSYMS_NAME_LENGTH: usize = 127;

/// Whether some kernels leave it out of kallsyms, though it names real code or data: kallsyms' own
/// tables, the hypervisor's symbols, the build's bookkeeping, and the stubs that linkers add for far jumps.
fn may_be_unlisted(symbol: &RawSymbol) -> bool {
    let name = symbol.name.as_str();
    let prefixes = ["__kvm_nvhe_", "__export_symbol_", "__mod_device_table__", "__UNIQUE_ID_modinfo"];
    name.starts_with("kallsyms_") && symbol.kind == SymbolKind::Data
        || prefixes.iter().any(|prefix| name.starts_with(prefix))
        || ["_veneer", "_from_arm", "_from_thumb"].iter().any(|suffix| name.ends_with(suffix))
        || name.starts_with("__") && name.contains("Thunk_")
        // It knows those of an arm64 erratum as `e843419@…`.
        || symbol.version.is_some()
        || ["_SDA_BASE_", "_SDA2_BASE_", "L0"].contains(&name)
}

pub(super) fn records(object: ObjectId, symbols: &Symbols) -> Vec<Symbol> {
    let judged = |symbol: &RawSymbol| {
        // A definition has no quoting, and some kernels hide the suffix that LLVM's LTO adds.
        let name = &symbol.name;
        let can_be_written = name.len() <= KALLSYMS_NAME_LENGTH
            && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
            && !name.contains(".llvm.");
        let is_unique = can_be_written && !may_be_unlisted(symbol) && !symbols.is_repeated(name);
        record(object, symbol, if is_unique { Uniqueness::InIndex } else { Uniqueness::Ambiguous })
    };
    symbols.list.iter().map(judged).collect()
}

pub(super) fn record(object: ObjectId, symbol: &RawSymbol, uniqueness: Uniqueness) -> Symbol {
    Symbol {
        id: 0,
        object,
        name: symbol.name.clone(),
        version: symbol.version.clone(),
        address: symbol.has_address().then_some(symbol.address),
        size: symbol.size,
        kind: symbol.kind,
        external: symbol.external,
        uniqueness,
        preemption: None,
    }
}

/// Demotes the names that more than one object has.
pub(crate) fn settle_uniqueness(objects: &mut [DraftObject]) {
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
