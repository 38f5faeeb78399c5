//! Picking the calls out of one stretch of code, while it is decoded.

use probedex_schema::{Address, AddressRange, CallKind};

use super::links::{Destination, Links};
use crate::code::arch::instruction::{Instruction, StackMove, Transfer, TransferTarget};
use crate::code::kernel::rules::Rules;
use crate::draft::{Callee, DraftCall};
use crate::input::symbols::{RawSymbol, Symbols};
use crate::sorted::within;

/// Few functions have more calls or stack moves than this.
const USUAL_MOST: usize = 32;

/// What one stretch has. Each list is in address order.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) calls: Vec<DraftCall>,
    /// The jumps through a register. Each is a tail call, or else leads to a case of a `switch`.
    pub(crate) computed_jumps: Vec<AddressRange>,
    /// Each with the address of its instruction.
    pub(crate) stack_moves: Vec<(Address, StackMove)>,
    /// The code that it names without calling it.
    pub(crate) taken: Vec<Callee>,
}

/// What the scans of one object share.
#[derive(Clone, Copy)]
pub(crate) struct CallContext<'a> {
    pub(crate) links: &'a Links,
    pub(crate) symbols: &'a Symbols,
    pub(crate) rules: Option<&'a Rules<'a>>,
    /// From the lowest address in code to the highest. It is empty in a module, where a constant is no address.
    pub(crate) code: AddressRange,
    /// Whether a function can have a second entry, as on POWER.
    pub(crate) has_local_entries: bool,
}

pub(crate) struct CallScan<'a> {
    context: CallContext<'a>,
    /// All the ranges of the stretch's function.
    function: &'a [AddressRange],
    /// Those of the stretch that lie ahead.
    relocations: &'a [(Address, Destination)],
    range: AddressRange,
    findings: Findings,
}

impl<'a> CallScan<'a> {
    pub(crate) fn new(context: CallContext<'a>, range: AddressRange, function: &'a [AddressRange]) -> Self {
        let relocations = within(&context.links.relocations, range, |relocation| relocation.0);
        let (calls, stack_moves) = (Vec::with_capacity(USUAL_MOST), Vec::with_capacity(USUAL_MOST));
        Self {
            context,
            function,
            relocations,
            range,
            findings: Findings { calls, stack_moves, ..Findings::default() },
        }
    }

    /// Takes in the next instruction, which lies at `place`.
    #[inline(always)]
    pub(crate) fn add(&mut self, instruction: &Instruction, place: AddressRange) {
        let mut relocated = None;
        while let [(at, destination), rest @ ..] = self.relocations
            && *at < place.end
        {
            (relocated, self.relocations) = (Some(*destination), rest);
        }
        if let Some(transfer) = instruction.transfer {
            self.add_transfer(transfer, place, relocated);
        } else if let Some(Destination::Function(callee)) = relocated {
            self.findings.taken.push(callee);
        } else if let Some(constant) = instruction.constant {
            self.add_constant(constant);
        }
        if let Some(change) = instruction.stack_move {
            self.findings.stack_moves.push((place.start, change));
        }
    }

    /// Takes in a number that the code computes.
    #[inline]
    pub(crate) fn add_constant(&mut self, constant: Address) {
        if self.context.code.contains(constant) {
            self.findings.taken.push(Callee::At(constant));
        }
    }

    fn add_transfer(&mut self, transfer: Transfer, place: AddressRange, relocated: Option<Destination>) {
        let Transfer { target, is_call, is_conditional } = transfer;
        let (links, computed) = (self.context.links, Destination::Function(Callee::Computed));
        let destination = match target {
            TransferTarget::Direct(target) => match relocated {
                Some(destination) => destination,
                // This is nearly every jump.
                None if !is_call
                    && (target == place.start || target > self.range.start && target < self.range.end) =>
                {
                    return;
                }
                None => links.follow(target),
            },
            TransferTarget::Slot(slot) => links.redirections.get(&slot).copied().unwrap_or(computed),
            TransferTarget::Computed if is_call => computed,
            TransferTarget::Computed => return self.findings.computed_jumps.push(place),
        };
        let callee = match destination {
            Destination::Return => return,
            Destination::Function(Callee::At(target)) => match self.entry_for(target) {
                Some(entry) if is_call || self.is_tail_call(entry) => Callee::At(entry),
                None if is_call => Callee::At(target),
                _ => return,
            },
            Destination::Function(callee) => callee,
        };
        let kind = CallKind { is_tail: !is_call, is_conditional, is_patched: false };
        self.findings.calls.push(DraftCall { address: place.start, callee, kind });
    }

    /// The function that a call to `target` enters. On POWER, most calls skip its first instructions.
    fn entry_for(&self, target: Address) -> Option<Address> {
        if !self.context.has_local_entries {
            return Some(target);
        }
        let function = self.context.symbols.function_around(target)?;
        [0, function.entry_offset.into()]
            .contains(&target.offset_from(function.address))
            .then_some(function.address)
    }

    /// Whether a jump to `target` starts a function, and does not just go on with this one.
    fn is_tail_call(&self, target: Address) -> bool {
        let starts_function = |symbol: &RawSymbol| symbol.is_code() && !symbol.name.contains(".cold");
        let is_own = self.function.iter().any(|range| range.contains(target));
        // A loop can lead back to the first instruction, but never to a kernel function's ftrace site.
        let recurses = || {
            self.function.first().is_some_and(|first| first.start == target)
                && self.context.rules.is_some_and(|rules| rules.has_ftrace_site(self.function[0]))
        };
        (!is_own || recurses()) && self.context.symbols.at(target).iter().any(starts_function)
    }

    pub(crate) fn finish(mut self) -> Findings {
        if let Some(rules) = self.context.rules.filter(|_| !self.findings.calls.is_empty()) {
            for patched in rules.patched_in(self.range) {
                let calls = &mut self.findings.calls;
                let first = calls.partition_point(|call| call.address < patched.start);
                for call in calls[first..].iter_mut().take_while(|call| call.address < patched.end) {
                    call.kind.is_patched = true;
                }
            }
        }
        // Those of all stretches are kept at once, when memory is at its peak, so they keep no spare room.
        Findings {
            calls: self.findings.calls.to_vec(),
            stack_moves: self.findings.stack_moves.to_vec(),
            ..self.findings
        }
    }
}
