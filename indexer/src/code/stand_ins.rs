//! Finding a neighbour to take the probe, for each x86 instruction on which it would do harm.
//!
//! The neighbour is its *stand-in*. The two must always run together, so no jump may start or land between
//! them. A stand-in records what the instructions in between change, so that no stale value is read there.

use probedex_schema::{Address, AddressRange, Arch, Ban, Changes, Code, StandIn};

use super::arch::x86;
use super::sorted_bans::SortedBans;
use crate::input::memory::Memory;

/// How many instructions a probe may move, either way.
const FARTHEST: usize = 3;

struct Search<'a> {
    arch: Arch,
    code: &'a Code,
    memory: &'a Memory<'a>,
    bans: SortedBans,
    /// Where straight runs of code end: after each jump, and where one leads. Sorted.
    run_ends: Vec<Address>,
}

/// The stand-ins in `code`, to which other stretches jump at `entries`. No jump table may lead into it.
pub(super) fn find(arch: Arch, code: &Code, entries: &[Address], memory: &Memory<'_>) -> Vec<StandIn> {
    let movable: Vec<Ban> = code.bans().filter(|ban| ban.refusal.allows_stand_in()).collect();
    if movable.is_empty() {
        return Vec::new();
    }
    let mut run_ends: Vec<Address> =
        code.flows().flat_map(|flow| [Some(flow.end), flow.kind.target()]).flatten().collect();
    run_ends.extend(entries);
    run_ends.sort_unstable();
    let search = Search { arch, code, memory, bans: SortedBans::of(code.bans()), run_ends };
    let places =
        movable.iter().flat_map(|ban| (0..ban.range.size()).map(|offset| ban.range.start.plus(offset)));
    places
        .filter(|&place| code.starts_instruction(place))
        .filter_map(|place| search.best_for(place))
        .collect()
}

impl Search<'_> {
    /// The nearest of those that lose the fewest values.
    fn best_for(&self, refused: Address) -> Option<StandIn> {
        let earlier = |at: Address| {
            let previous = self.code.instruction_before(at)?;
            Some((previous, self.passing(previous)?))
        };
        let later = |at: Address| Some((self.code.instruction_end(at), self.passing(at)?));
        let loss = |stand_in: &StandIn| {
            let distance = stand_in.address.offset_from(refused).unsigned_abs();
            (stand_in.changes.has_memory(), stand_in.changes.registers().count(), distance)
        };
        self.walk(refused, earlier).into_iter().chain(self.walk(refused, later)).min_by_key(loss)
    }

    /// The first instruction that takes a probe, going by `step`.
    fn walk(
        &self,
        refused: Address,
        step: impl Fn(Address) -> Option<(Address, Changes)>,
    ) -> Option<StandIn> {
        let mut stand_in = StandIn { refused, address: refused, changes: Changes::default() };
        for _ in 0..FARTHEST {
            let (address, changes) = step(stand_in.address)?;
            stand_in = StandIn { refused, address, changes: stand_in.changes.and(changes) };
            if self.code.refusal_among(self.bans.at(address).into_iter(), address) == self.code.refusal {
                return Some(stand_in);
            }
        }
        None
    }

    /// What the instruction at `start` changes, if it always leads to the next and nothing else does.
    fn passing(&self, start: Address) -> Option<Changes> {
        let end = self.code.instruction_end(start);
        // What the kernel patches may run as another instruction than the file has.
        let is_patched =
            || self.bans.overlapping(AddressRange { start, end }).any(|ban| !ban.refusal.allows_stand_in());
        if self.run_ends.binary_search(&end).is_ok() || is_patched() {
            return None;
        }
        x86::changes::changes(self.arch, self.memory.starting_at(start)?)
    }
}
