//! How each function of a program returns: where its exits are, and whether a return probe is safe.
//!
//! A return probe replaces the return address with the address of a trampoline. That kills a program
//! that has no return address there, reads it, moves it or unwinds through it. So it is allowed only
//! where the file rules all of that out, and elsewhere the return instructions are probed.

mod arm64;
mod call_frames;
mod exits;
mod findings;
mod linkage;
mod other;
mod stack_uses;
mod verdicts;
mod x86;

use probedex_schema::{Address, AddressRange, Code, Exit, ExitKind, ReturnAddress};
use rayon::prelude::*;

use self::call_frames::CallFrames;
use self::exits::Exits;
use self::linkage::Linkage;
use crate::code::body_range::BodyRange;
use crate::error::Result;
use crate::input::elf::Elf;
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::input::symbols::{RawSymbol, Symbols};
use crate::sorted::{covering, last_starting_by};

/// What can be known of a program without its DWARF.
pub(crate) struct Program<'a> {
    space: &'a Space,
    symbols: &'a Symbols,
    /// The code, and the data that holds jump tables.
    memory: Memory<'a>,
    frames: CallFrames<'a>,
    linkage: Linkage,
}

/// A function, with the stretches that it is made of.
struct Function<'a> {
    /// The place, in the list of all stretches, of the one that it starts with.
    position: usize,
    entry: Address,
    parts: Vec<&'a Code>,
    /// `None` if some of its instructions could not be decoded.
    exits: Option<Exits>,
}

impl Function<'_> {
    fn first_part(&self) -> Option<&Code> {
        self.parts.iter().find(|part| part.address == self.entry).copied()
    }
}

/// GCC and LLVM call the rarely run part of `f` `f.cold`, or `f.cold.1`. Returns the `f`.
fn owner_of_cold_part(symbol: &RawSymbol) -> Option<&str> {
    let (owner, rest) = symbol.name.split_once(".cold").filter(|_| !symbol.is_go)?;
    (!is_empty_cold_part(symbol) && (rest.is_empty() || rest.starts_with('.'))).then_some(owner)
}

/// GCC makes one for a case that cannot happen. Its address is that of whatever comes next.
fn is_empty_cold_part(symbol: &RawSymbol) -> bool {
    symbol.size == 0 && symbol.name.ends_with(".cold")
}

impl<'a> Program<'a> {
    pub(crate) fn read(
        elf: &'a Elf,
        debug: Option<&Elf>,
        space: &'a Space,
        symbols: &'a Symbols,
    ) -> Result<Self> {
        Ok(Self {
            space,
            symbols,
            memory: Memory::load(elf, space, |section| !section.thread_local)?,
            frames: CallFrames::read(elf, space)?,
            linkage: Linkage::read(elf, debug, space, symbols)?,
        })
    }

    /// Fills in the exits and the verdict of each of `stretches` that starts a function.
    /// `entry_of` gives the entry of a body.
    pub(crate) fn describe_returns<B: Copy + Sync>(
        &self,
        stretches: &mut [(Code, Option<B>)],
        bodies: &[BodyRange<'_, B>],
        entry_of: impl Fn(B) -> Address + Sync,
    ) {
        let all: Vec<&Code> = stretches.iter().map(|(code, _)| code).collect();
        let function_at = |(position, &code): (usize, &&Code)| {
            let parts = match covering(bodies, code.address, |body| body.range) {
                Some(body) if entry_of(body.body) == code.address => parts_in(&all, body.siblings),
                Some(_) => return None,
                None => self.parts_by_name(&all, position)?,
            };
            Some(Function { position, entry: code.address, exits: self.exits_of(&parts), parts })
        };
        let mut functions: Vec<Function<'_>> = all.par_iter().enumerate().filter_map(function_at).collect();
        mark_shared_returns(&mut functions);
        let verdicts = self.verdicts(&functions, &all);
        let described: Vec<(usize, Option<Vec<Exit>>, ReturnAddress)> = std::iter::zip(functions, verdicts)
            .map(|(function, verdict)| (function.position, function.exits.map(|exits| exits.list), verdict))
            .collect();
        for (position, exits, verdict) in described {
            let code = &mut stretches[position].0;
            code.return_address = Some(verdict);
            if let Some(exits) = exits {
                code.set_exits(&exits);
            }
        }
    }

    /// The parts of a function that has no DWARF, or `None` if `all[position]` is not known to be one.
    fn parts_by_name<'c>(&self, all: &[&'c Code], position: usize) -> Option<Vec<&'c Code>> {
        let (first, aliases) = (all[position], self.symbols.at(all[position].address));
        // In a stripped file, a symbol with no size runs on over functions that have lost their names.
        let has_known_end = self.linkage.has_all_symbols || aliases.iter().any(|symbol| symbol.size > 0);
        if !has_known_end || aliases.iter().any(|symbol| owner_of_cold_part(symbol).is_some()) {
            return None;
        }
        // Static functions can share a name, so their cold parts are found by the jumps to them. Only
        // the name finds a part that nothing but an exception leads to.
        let by_name = aliases.iter().filter_map(|alias| self.symbols.unique(&format!("{}.cold", alias.name)));
        let mut parts = vec![first];
        for address in self.targets_outside(first).chain(by_name.map(|symbol| symbol.address)) {
            let Some(&part) = last_starting_by(all, address, |code| code.address) else {
                continue;
            };
            let mut owners = self.symbols.at(part.address).iter().map(owner_of_cold_part);
            if owners.any(|owner| aliases.iter().any(|alias| Some(alias.name.as_str()) == owner))
                && parts.iter().all(|known| known.address != part.address)
            {
                parts.push(part);
            }
        }
        Some(parts)
    }
}

/// Hand-written assembly can jump into the middle of another function, as glibc's `mempcpy` does into
/// `memmove`. A probe on a return instruction there would record the calls of both.
fn mark_shared_returns(functions: &mut [Function<'_>]) {
    let all_exits = functions.iter().filter_map(|function| function.exits.as_ref());
    let entered_midway = |&target: &Address| {
        let position = function_holding(functions, target)?;
        let first = functions[position].first_part()?;
        // A call within a file goes to POWER's local entry.
        (target > first.address.plus(first.entry_offset.into())).then_some(position)
    };
    let shared: Vec<usize> =
        all_exits.flat_map(|exits| exits.tail_callees.iter().flatten()).filter_map(entered_midway).collect();
    for position in shared {
        let exits = functions[position].exits.iter_mut().flat_map(|exits| &mut exits.list);
        exits
            .filter(|exit| exit.kind == ExitKind::Return)
            .for_each(|exit| exit.kind = ExitKind::SharedReturn);
    }
}

/// The place in `functions` of the one whose first part holds `address`.
fn function_holding(functions: &[Function<'_>], address: Address) -> Option<usize> {
    let position = functions.partition_point(|function| function.entry <= address).checked_sub(1)?;
    functions[position].first_part().filter(|part| part.unpadded().contains(address)).map(|_| position)
}

/// The stretches that start in one of `ranges`.
fn parts_in<'c>(all: &[&'c Code], ranges: &[AddressRange]) -> Vec<&'c Code> {
    let starting_in = |range: &AddressRange| {
        let [first, end] = [range.start, range.end].map(|at| all.partition_point(|code| code.address < at));
        all.get(first..end).unwrap_or_default()
    };
    ranges.iter().flat_map(starting_in).copied().collect()
}
