//! The functions that a piece of code calls or jumps to.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Arch, FlowKind};

use super::arch::instruction::ProbeKind;
use super::arch::{self, arm64, x86};
use crate::input::memory::Memory;
use crate::input::symbols::Symbols;

/// The bytes of an entry of the procedure linkage table that hold its jump.
const STUB_SIZE: u64 = 16;

pub(crate) struct Destinations<'a> {
    pub(crate) arch: Arch,
    pub(crate) memory: &'a Memory<'a>,
    pub(crate) symbols: &'a Symbols,
    /// The function of this file that each slot of the global offset table is for.
    pub(crate) slots: &'a HashMap<Address, Address>,
}

impl Destinations<'_> {
    /// Whether [`Self::of`] knows this architecture's calls.
    pub(crate) fn sees_calls(&self) -> bool {
        matches!(self.arch, Arch::X86_64 | Arch::Arm64)
    }

    /// Where each call and jump in `range` leads, seen through the procedure linkage table.
    pub(crate) fn of(&self, range: AddressRange) -> Vec<Address> {
        let past_stub = |target: Address| {
            if range.contains(target) || !self.symbols.at(target).is_empty() {
                return target;
            }
            let stub = self.targets(AddressRange::sized(target, STUB_SIZE));
            stub.first().and_then(|slot| self.slots.get(slot)).copied().unwrap_or(target)
        };
        let targets = self.targets(range).into_iter();
        targets.map(|target| self.slots.get(&target).copied().unwrap_or_else(|| past_stub(target))).collect()
    }

    /// Where the code goes, if all that it does is jump there. A landing pad or ftrace's call may come first.
    pub(crate) fn sole_jump(&self, range: AddressRange) -> Option<Address> {
        let bytes = self.memory.bytes(range)?;
        let mut first = None;
        arch::decode(self.arch, ProbeKind::Uprobe, bytes, range.start, |instruction| {
            first = first.or(instruction.flow.map(|flow| (instruction.offset, flow)));
        });
        match first? {
            (offset, FlowKind::Jump(target)) if self.is_preamble(&bytes[..offset]) => Some(target),
            _ => None,
        }
    }

    fn is_preamble(&self, bytes: &[u8]) -> bool {
        match self.arch {
            Arch::X86_64 => {
                let rest = bytes.strip_prefix(x86::ENDBR64).unwrap_or(bytes);
                matches!(rest, [] | [x86::CALL, _, _, _, _])
            }
            _ => arch::is_patch_area(self.arch, bytes),
        }
    }

    /// The targets of direct calls and jumps, and the slots that indirect ones may read.
    fn targets(&self, range: AddressRange) -> Vec<Address> {
        let bytes = self.memory.bytes(range).unwrap_or_default();
        match self.arch {
            Arch::X86_64 => x86::targets_and_slots(bytes, range.start),
            Arch::Arm64 => {
                let mut targets = arch::addresses_used(self.arch, bytes, range.start);
                targets.retain(|address| self.slots.contains_key(address));
                targets.extend(arm64::direct_targets(bytes, range.start));
                targets
            }
            _ => Vec::new(),
        }
    }
}
