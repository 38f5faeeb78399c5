//! Deciding, for each function of a program, whether a return probe may replace its return address.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Code, ReturnAddress};
use rayon::prelude::*;

use super::findings::StackUses;
use super::linkage::{is_reader, is_runtime_plumbing};
use super::{Function, Program, function_holding};

impl Program<'_> {
    /// One verdict for each of `functions`, which are in address order. `stretches` is all the code.
    pub(super) fn verdicts(&self, functions: &[Function<'_>], stretches: &[&Code]) -> Vec<ReturnAddress> {
        if let Some(hazard) = self.linkage.hazard {
            return vec![hazard; functions.len()];
        }
        let watched: Vec<Address> = self.linkage.watched.iter().map(|&(address, _)| address).collect();
        let pieces: Vec<AddressRange> = stretches.iter().map(|code| code.unpadded()).collect();
        let uses: Vec<StackUses> = pieces.par_iter().map(|&piece| self.stack_uses(piece, &watched)).collect();
        if let Some(hazard) =
            pieces.iter().zip(&uses).find_map(|(&piece, uses)| self.hazard_to_all(piece, uses))
        {
            return vec![hazard; functions.len()];
        }
        let uses: HashMap<Address, StackUses> = pieces.iter().map(|piece| piece.start).zip(uses).collect();
        let mut verdicts: Vec<_> =
            functions.iter().map(|function| self.own_verdict(function, &uses)).collect();
        self.follow_tail_calls(functions, &mut verdicts);
        verdicts
    }

    /// How the code in `piece` endangers the return addresses of other functions, if it does.
    fn hazard_to_all(&self, piece: AddressRange, uses: &StackUses) -> Option<ReturnAddress> {
        if !(uses.switches_stacks || uses.walks_frames || uses.calls_watched) {
            return None;
        }
        if self.symbols.at(piece.start).iter().any(|symbol| is_runtime_plumbing(&symbol.name)) {
            None
        } else if uses.switches_stacks {
            Some(ReturnAddress::Moved)
        } else if uses.walks_frames {
            Some(ReturnAddress::Read)
        } else {
            let is_called = |callee: &&(Address, _)| self.stack_uses(piece, &[callee.0]).calls_watched;
            self.linkage.watched.iter().find(is_called).map(|&(_, hazard)| hazard)
        }
    }

    fn own_verdict(&self, function: &Function<'_>, uses: &HashMap<Address, StackUses>) -> ReturnAddress {
        let any = |test: fn(&StackUses) -> bool| {
            function.parts.iter().any(|part| uses.get(&part.address).is_some_and(test))
        };
        let is_named =
            |test: fn(&str) -> bool| self.symbols.at(function.entry).iter().any(|symbol| test(&symbol.name));
        let starts_like_a_call = uses.get(&function.entry).is_some_and(|first| first.starts_like_a_call);
        if function.entry == self.linkage.entry || any(|part| part.lacks_caller) {
            ReturnAddress::Absent
        } else if is_named(is_reader) || any(|part| part.reads_return_address) {
            ReturnAddress::Read
        } else if is_named(is_runtime_plumbing) {
            ReturnAddress::Moved
        } else if !starts_like_a_call || function.exits.is_none() || any(|part| part.is_undescribed) {
            ReturnAddress::Unknown
        } else {
            ReturnAddress::Replaceable
        }
    }

    /// A function and the one that it jumps to share a return address, or the lack of one.
    fn follow_tail_calls(&self, functions: &[Function<'_>], verdicts: &mut [ReturnAddress]) {
        let pointer_may_reach_reader = self.linkage.imports_reader
            || functions.iter().zip(&*verdicts).any(|(function, &verdict)| {
                verdict == ReturnAddress::Read && !self.is_part_of_c_library(function)
            });
        let mut callers = vec![Vec::new(); functions.len()];
        let mut jumped_to_without_address = Vec::new();
        for (caller, function) in functions.iter().enumerate() {
            for &target in function.exits.iter().flat_map(|exits| &exits.tail_callees) {
                let callee = target.and_then(|target| function_holding(functions, target));
                let is_doubtful = match (target, callee) {
                    (_, Some(callee)) => {
                        callers[callee].push(caller);
                        // On arm64, glibc's static `_start` ends in a stub that is called, and jumps to `main`.
                        if verdicts[caller] == ReturnAddress::Absent
                            && !self.has_name(functions[callee].entry, "main")
                        {
                            jumped_to_without_address.push(callee);
                        }
                        false
                    }
                    // It leads out of the file through a stub, or to code that is no known function.
                    (Some(target), None) => {
                        self.linkage.imports_reader
                            || !self.linkage.stubs.iter().any(|stubs| stubs.contains(target))
                    }
                    (None, None) => pointer_may_reach_reader,
                };
                if is_doubtful && verdicts[caller] == ReturnAddress::Replaceable {
                    verdicts[caller] = ReturnAddress::Unknown;
                }
            }
        }
        spread_to_callees(functions, jumped_to_without_address, verdicts);
        spread_to_callers(&callers, verdicts);
    }

    /// A static program holds the C library's functions that read their return address, whether or not it
    /// calls them. They are taken not to be called through a pointer, so they put no such tail call in doubt.
    fn is_part_of_c_library(&self, function: &Function<'_>) -> bool {
        let is_reserved = |name: &str| name.starts_with('_') || name.starts_with("uw_") || is_reader(name);
        self.symbols.at(function.entry).iter().any(|symbol| is_reserved(&symbol.name))
    }
}

/// A function that has no return address passes none to those that it jumps to, which are `pending`, and
/// nor do they.
fn spread_to_callees(functions: &[Function<'_>], mut pending: Vec<usize>, verdicts: &mut [ReturnAddress]) {
    while let Some(callee) = pending.pop() {
        if std::mem::replace(&mut verdicts[callee], ReturnAddress::Absent) != ReturnAddress::Absent {
            let targets = functions[callee].exits.iter().flat_map(|exits| &exits.tail_callees).flatten();
            pending.extend(targets.filter_map(|&target| function_holding(functions, target)));
        }
    }
}

/// A function that jumps to an unsafe one is unsafe for the same reason. `callers` lists, for each function,
/// those that jump to it.
fn spread_to_callers(callers: &[Vec<usize>], verdicts: &mut [ReturnAddress]) {
    let is_unsafe = |&function: &usize| verdicts[function] != ReturnAddress::Replaceable;
    let mut pending: Vec<usize> = (0..verdicts.len()).filter(is_unsafe).collect();
    while let Some(callee) = pending.pop() {
        for &caller in &callers[callee] {
            if verdicts[caller] == ReturnAddress::Replaceable {
                verdicts[caller] = verdicts[callee];
                pending.push(caller);
            }
        }
    }
}
