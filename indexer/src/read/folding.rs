//! Functions of the source that share one body.
//!
//! GCC's `-fipa-icf`, a linker's `--icf` and rustc all keep one copy of identical code. Every function that
//! was folded into a body gets an instance of its own at that entry, with its own declaration and no
//! locations, so that nothing of the other function is ever taken for its own.
//!
//! | Folded by | What is left of the other function |
//! |---|---|
//! | gold | A symbol, and whole DWARF at the same address |
//! | GCC, lld | A symbol at the same address, and DWARF without code |
//! | GCC, where the address matters | A jump to the body, and DWARF without code. Direct calls skip the jump |
//! | rustc, clang | A symbol at the same address |
//!
//! An alias that the source asks for has neither DWARF nor a mangled name of its own.

use foldhash::{HashMap, HashSet};
use probedex_schema::{Address, ObjectId, Role, SymbolKind, is_mangled};

use super::entries::{EntryPoint, EntryPoints};
use super::wrappers::symbol_range;
use crate::code::destinations::Destinations;
use crate::draft::{Aliases, CodelessFunction, DraftInstance, DraftUnit, Key, Ownership, Pool};
use crate::input::mangling::{self, stem};
use crate::input::symbols::RawSymbol;
use crate::sources::symbols::functions::{declare_symbol, role_of};

/// The most bytes in a stub: a jump, after a landing pad and the instructions that ftrace patches.
const STUB_SIZE: u64 = 24;

pub(super) struct Folding<'a> {
    object: ObjectId,
    code: &'a Destinations<'a>,
    /// By the name that each is linked as, with the place of its unit.
    codeless: HashMap<Key, Vec<(u32, CodelessFunction)>>,
}

/// GCC gives a C++ function that is local to its unit no linkage name, so the DWARF has only this.
fn plain_name(symbol: &RawSymbol) -> Option<String> {
    mangling::demangle(stem(&symbol.name)).map(|(_, name)| name)
}

/// The same for all the variants and clones of one function, and seldom for two functions.
fn identity(symbol: &str) -> Vec<u8> {
    mangling::without_variant(stem(symbol)).unwrap_or_else(|| stem(symbol).into())
}

/// The source cannot name an alias as a compiler names a clone or a part of a function.
fn is_clone(symbol: &RawSymbol) -> bool {
    role_of(&symbol.name) != Role::Call || symbol.name.contains(".constprop")
}

impl<'a> Folding<'a> {
    pub(super) fn new(object: ObjectId, units: &mut [DraftUnit], code: &'a Destinations<'a>) -> Self {
        let mut codeless = HashMap::<Key, Vec<_>>::default();
        for (place, unit) in (0..).zip(units) {
            for function in std::mem::take(&mut unit.codeless) {
                codeless.entry(function.linked_as).or_default().push((place, function));
            }
        }
        Self { object, code, codeless }
    }

    /// Adds the folded functions to `units`, and marks all that share code.
    pub(super) fn apply(&self, units: &mut [DraftUnit], entries: &EntryPoints, pool: &mut Pool) {
        for group in entries.groups() {
            let kept = group[0];
            // An assembler describes each name of a function as if it were a function.
            if units[kept.unit as usize].aliases == Aliases::Described {
                continue;
            }
            let mut is_shared = holds_several_functions(units, group);
            for symbol in self.other_functions(units, group) {
                let codeless = self.codeless_for(symbol, group).filter(|function| {
                    group.iter().all(|entry| entry.instance(units).declaration != function.declaration)
                });
                let cannot_be_alias = is_mangled(&symbol.name)
                    || is_clone(symbol)
                    || units[kept.unit as usize].aliases == Aliases::Impossible;
                if codeless.is_some() || cannot_be_alias {
                    self.add(units, kept, symbol, codeless, pool);
                    is_shared = true;
                }
            }
            if is_shared {
                group.iter().for_each(|&entry| mark_shared(units, entry));
            }
        }
        self.follow_stubs(units, entries, pool);
    }

    /// One symbol for each name at the address of `group` that none of its bodies goes by.
    fn other_functions(&self, units: &[DraftUnit], group: &[EntryPoint]) -> Vec<&'a RawSymbol> {
        let aliases = self.code.symbols.at(group[0].address);
        if aliases.len() < 2 {
            return Vec::new();
        }
        let (mut others, mut seen) = (Vec::<&RawSymbol>::new(), HashMap::<_, Vec<&str>>::default());
        for symbol in aliases.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
            let name = stem(&symbol.name);
            let alike = seen.entry(identity(name)).or_default();
            if !alike.iter().any(|other| mangling::is_same_function(name, other)) {
                alike.push(name);
                others.push(symbol);
            }
        }
        if others.len() < 2 {
            return Vec::new();
        }
        if group[0].body(units).is_none() {
            // A function without DWARF is named after its first symbol.
            return others.split_off(1);
        }
        // Each body accounts for one symbol: the one that it is linked as, or else one of its name.
        let mut unmatched = HashMap::<Vec<u8>, usize>::default();
        for body in group.iter().filter_map(|entry| entry.body(units)) {
            *unmatched.entry(identity(&body.linked_as)).or_default() += 1;
        }
        let mut take = |name: &str| {
            unmatched.get_mut(&identity(name)).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
        };
        others.retain(|symbol| !take(&symbol.name));
        others.retain(|symbol| !plain_name(symbol).is_some_and(|name| take(&name)));
        others
    }

    /// The function without code that `symbol` names, if it can have been folded into one of `group`.
    ///
    /// Only the linker folds across units. A function that GCC dropped elsewhere is a namesake, such as the
    /// weak default that the kernel has for a system call.
    fn codeless_for(&self, symbol: &RawSymbol, group: &[EntryPoint]) -> Option<&CodelessFunction> {
        let linked = self.codeless.get(&Key::of(stem(&symbol.name)));
        let all = linked.or_else(|| self.codeless.get(&Key::of(plain_name(symbol)?)))?;
        let is_near = |unit: u32| group.iter().any(|entry| entry.unit == unit);
        let possible = all.iter().filter(|(unit, function)| function.was_discarded || is_near(*unit));
        let mut found = possible.map(|(_, function)| function);
        let first = found.next()?;
        let has_one_meaning = symbol.external && linked.is_some();
        (has_one_meaning || found.all(|other| other.declaration == first.declaration)).then_some(first)
    }

    /// Gives the function of `symbol` an instance at the entry of `kept`. It adds no code, so the views,
    /// which list the bodies that the DWARF describes, do not show it.
    fn add(
        &self,
        units: &mut [DraftUnit],
        kept: EntryPoint,
        symbol: &RawSymbol,
        codeless: Option<&CodelessFunction>,
        pool: &mut Pool,
    ) {
        let declaration =
            codeless.map_or_else(|| declare_symbol(self.object, symbol, pool), |found| found.declaration);
        let original = kept.instance(units);
        let mut folded = DraftInstance::new(declaration, kept.address);
        (folded.view, folded.ownership) = (original.view, Ownership::Shared);
        folded.role = match (role_of(&symbol.name), codeless) {
            (Role::Call, Some(codeless)) => codeless.role,
            (role, _) => role,
        };
        let (ranges, has_body) = (original.ranges.clone(), original.body.get().is_some());
        let unit = &mut units[kept.unit as usize];
        if let Some(codeless) = codeless.filter(|_| has_body) {
            let place = unit.instances.len() as u32;
            (folded.body, folded.ranges, folded.home) = (Some(place).into(), ranges, codeless.home);
        }
        unit.instances.push(folded);
    }

    /// Finds the functions that GCC has replaced with a jump to their twin.
    fn follow_stubs(&self, units: &mut [DraftUnit], entries: &EntryPoints, pool: &mut Pool) {
        let jump_of = |entry: &EntryPoint| {
            let range = symbol_range(self.code.symbols, entry.address);
            (range.size() <= STUB_SIZE).then(|| self.code.sole_jump(range))?
        };
        let mut stubs = Vec::new();
        for stub in
            entries.groups().map(|group| group[0]).filter(|entry| entry.instance(units).body.get().is_none())
        {
            let kept = jump_of(&stub).and_then(|target| entries.at(target).first());
            stubs.extend(
                kept.filter(|kept| kept.instance(units).body.get().is_some()).map(|&kept| (stub, kept)),
            );
        }
        // GCC can inline the twin back into the stub. If the twin is itself only a tail call, the stub then
        // jumps to a third function.
        let with_stubs: HashSet<u32> = stubs.iter().map(|(_, kept)| kept.unit).collect();
        let bodies = entries.groups().flatten().filter(|entry| with_stubs.contains(&entry.unit));
        let tail_calls: HashSet<(u32, Address)> =
            bodies.filter_map(|body| Some((body.unit, jump_of(body)?))).collect();
        for (stub, kept) in stubs {
            let symbol =
                self.code.symbols.at(stub.address).iter().find(|symbol| symbol.kind == SymbolKind::Function);
            if let Some(symbol) = symbol.filter(|_| !tail_calls.contains(&(kept.unit, kept.address)))
                && let Some(codeless) =
                    self.codeless_for(symbol, &[kept]).filter(|found| !found.was_discarded)
                && codeless.declaration != kept.instance(units).declaration
            {
                self.add(units, kept, symbol, Some(codeless), pool);
                mark_shared(units, kept);
                stub.instance_mut(units).role = Role::Wrapper;
            }
        }
    }
}

/// gold can also fold the variants of one constructor or destructor, which are one function anyway.
fn holds_several_functions(units: &[DraftUnit], group: &[EntryPoint]) -> bool {
    let mut names = group.iter().filter_map(|entry| entry.body(units)).map(|body| &body.linked_as);
    names.next().is_some_and(|first| names.any(|other| !mangling::is_same_function(first, other)))
}

fn mark_shared(units: &mut [DraftUnit], entry: EntryPoint) {
    entry.with_inlined_mut(units).iter_mut().for_each(|instance| instance.ownership = Ownership::Shared);
}
