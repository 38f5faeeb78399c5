//! The functions that are known from their symbols alone.

use probedex_schema::{Address, Language, ObjectId, Role, SymbolKind};

use crate::draft::{DraftDeclaration, DraftInstance, DraftUnit, Key, Pool};
use crate::input::mangling;
use crate::input::symbols::{RawSymbol, Symbols};

/// What the suffixes that the compiler gave a symbol say of its code.
///
/// GCC can split `f` into `f`, `f.cold` and `f.part.0`, and a call enters only the first. In the clone
/// `f.isra.0`, it has changed the parameters and may have removed a result that no caller uses.
pub(crate) fn role_of(symbol: &str) -> Role {
    let has = |wanted: &str| symbol.split('.').skip(1).any(|suffix| suffix == wanted);
    if has("part") || has("cold") {
        Role::Continuation
    } else if has("isra") {
        Role::CallWithoutResult
    } else {
        Role::Call
    }
}

/// The same as [`role_of`], but `main.part` is a whole function in Go.
pub(crate) fn role_of_symbol(symbol: &RawSymbol) -> Role {
    if symbol.is_go { Role::Call } else { role_of(&symbol.name) }
}

/// What `symbol` says of its function.
pub(crate) fn draft_of_symbol(object: ObjectId, symbol: &RawSymbol) -> DraftDeclaration {
    if symbol.is_go {
        let name = symbol.name.strip_suffix(".abi0").unwrap_or(&symbol.name);
        return DraftDeclaration {
            language: Some(Language::Go),
            ..DraftDeclaration::bare(object, None, name.into())
        };
    }
    let (scope, name) = function_name(&symbol.name);
    DraftDeclaration::bare(object, scope, name)
}

/// The namespaces and the name of the function that has `symbol`, in any language but Go.
pub(crate) fn function_name(symbol: &str) -> (Option<String>, String) {
    let stem = symbol.split('.').next().filter(|stem| !stem.is_empty()).unwrap_or(symbol);
    mangling::demangle(symbol).or_else(|| mangling::demangle(stem)).unwrap_or((None, stem.into()))
}

/// Makes sure that the pool has a function that is known from `symbol` alone.
pub(crate) fn declare_symbol(object: ObjectId, symbol: &RawSymbol, pool: &mut Pool) -> Key {
    let draft = draft_of_symbol(object, symbol);
    let key = Key::of((object, &draft.scope, &draft.name));
    pool.declarations.insert(key, draft);
    key
}

/// A unit of the function symbols that no debuginfo describes. `described` is where each range of code
/// that has debuginfo starts, in order.
pub(crate) fn without_debuginfo(
    object: ObjectId,
    symbols: &Symbols,
    described: impl Iterator<Item = Address>,
    pool: &mut Pool,
) -> DraftUnit {
    let (mut unit, mut described) = (DraftUnit::default(), described.peekable());
    for symbol in symbols.list.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
        while described.next_if(|&start| start < symbol.address).is_some() {}
        let is_alias = unit.instances.last().is_some_and(|last| last.address == symbol.address);
        if is_alias || described.peek() == Some(&symbol.address) {
            continue;
        }
        let key = declare_symbol(object, symbol, pool);
        unit.instances
            .push(DraftInstance { role: role_of_symbol(symbol), ..DraftInstance::new(key, symbol.address) });
    }
    unit
}
