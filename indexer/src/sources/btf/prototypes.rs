//! Which of BTF's prototypes are those of the code that has their name.
//!
//! BTF gives a function a name and a prototype, and no address. Each way in which a name can mislead has a
//! rule here. They come from comparing every function of Debian's kernels with its DWARF, as
//! `tests/kernel/btf.rs` does.

use foldhash::HashMap;
use probedex_schema::SymbolKind;

use super::reader::{Btf, Id, Kind};
use crate::input::symbols::{RawSymbol, Symbols};

/// A function symbol, and the prototype that has its name.
#[derive(Clone, Copy)]
pub(super) struct Described<'a> {
    pub(super) symbol: &'a RawSymbol,
    pub(super) prototype: Id,
    /// pahole writes the new types of each compile unit and then its functions. So the functions between two
    /// types, which have one number here, are from one unit or from a few in a row.
    run: u32,
}

/// The functions whose prototypes can be believed, in address order. With `may_change_statics`, the compiler
/// is one that rewrites the parameters of a static function and keeps its name.
pub(super) fn believed<'a>(
    btf: &Btf<'_>,
    symbols: &'a Symbols,
    may_change_statics: bool,
) -> Vec<Described<'a>> {
    let (by_name, is_in_name_order) = by_name(btf);
    let describe = |symbol: &'a RawSymbol| {
        let (prototype, run) = (*by_name.get(symbol.name.as_str())?)?;
        // Of several functions that have one name, nothing says which the prototype is for.
        let is_only_function = symbol.kind == SymbolKind::Function && !symbols.is_repeated(&symbol.name);
        // A clone such as `f.isra.0` has other parameters than the source gives it.
        let is_clone = symbol.name.contains('.');
        (is_only_function && !is_clone).then_some(Described { symbol, prototype, run })
    };
    let all: Vec<Described<'_>> = symbols.list.iter().filter_map(describe).collect();
    let at_each_address: Vec<_> = all.chunk_by(|a, b| a.symbol.address == b.symbol.address).collect();
    let mut believed = Vec::with_capacity(all.len());
    for (position, functions) in at_each_address.iter().enumerate() {
        let run_at = |position: usize| at_each_address.get(position).map(|functions| functions[0].run);
        let (before, after) = (run_at(position.wrapping_sub(1)), run_at(position + 1));
        believed.extend(functions.iter().filter(|function| {
            let Described { symbol, run, .. } = **function;
            (symbol.external || !may_change_statics)
                && (is_in_name_order || !may_be_from_another_unit(run, symbol.external, before, after))
        }));
    }
    believed
}

/// The prototype and the run of each name, or `None` if BTF gives it several.
type ByName<'a> = HashMap<&'a str, Option<(Id, u32)>>;

/// It also tells whether the functions are sorted by name. pahole sorts them when it has compared all that share
/// a name, and has left out those that differ, which kernels ask of it from version 1.25 on.
fn by_name<'a>(btf: &Btf<'a>) -> (ByName<'a>, bool) {
    let mut found = HashMap::default();
    found.reserve(btf.ids().len() / 3);
    let (mut run, mut last_name, mut descents) = (0, "", 0);
    for (_, entry) in btf.entries() {
        match entry.kind {
            Kind::Function
                if btf.entry(entry.target()).is_some_and(|target| target.kind == Kind::Prototype) =>
            {
                let name = btf.name(entry.name);
                descents += usize::from(name < std::mem::replace(&mut last_name, name));
                found.entry(name).and_modify(|only| *only = None).or_insert(Some((entry.target(), run)));
            }
            Kind::Prototype | Kind::DeclarationTag => {}
            _ => run += 1,
        }
    }
    // Each of pahole's threads can add a sorted list of its own. In a unit's order, about half descend.
    let is_in_name_order = descents * 10 <= found.len();
    (found, is_in_name_order)
}

/// pahole 1.24 and earlier give a symbol the first prototype of its name that they meet, even that of a function
/// that is inlined everywhere. In Debian's 6.12, `hash` is the four-parameter function of `bloom_filter.c`,
/// and has the three parameters of the one in `initramfs.c`.
///
/// The linker keeps a unit's functions together, so such a prototype is not in the run of its neighbours in
/// memory, `before` and `after`. It is in an earlier run, which can be that of `before` if the function is the first
/// of its unit. That looks just like the last function of the earlier unit, so a static there is doubted too.
fn may_be_from_another_unit(run: u32, is_external: bool, before: Option<u32>, after: Option<u32>) -> bool {
    let is_doubtful_after = |before| run < before || run == before && !is_external && after.is_some();
    after != Some(run) && before.is_some_and(is_doubtful_after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prototype_has_to_come_from_the_unit_of_its_neighbours() {
        let cases = [
            ("amid its unit", 5, false, Some(5), Some(5), false),
            ("the first of its unit", 5, false, Some(4), Some(5), false),
            ("alone in its unit", 5, false, Some(4), Some(6), false),
            ("the last of its unit, and external", 5, true, Some(5), Some(6), false),
            ("the last of all", 5, false, Some(5), None, false),
            ("from a far earlier unit", 2, true, Some(5), Some(5), true),
            ("from a far earlier unit, and the last of all", 2, false, Some(5), None, true),
            ("from the unit just before, or its last", 4, false, Some(4), Some(5), true),
        ];
        for (name, run, is_external, before, after, expected) in cases {
            assert_eq!(may_be_from_another_unit(run, is_external, before, after), expected, "{name}");
        }
    }
}
