//! The single instructions that a kernel patches or keeps for itself.

use probedex_schema::{Address, AddressRange, Arch, Ban, Flow, FlowKind, Refusal};

use super::layouts::{
    ALTERNATIVES, Alternative, BUGS, CFI_TRAPS, FIXUPS, JUMP_LABELS, PARAVIRT_CALLS, ParavirtCall,
    STATIC_CALLS,
};
use super::tables::{KernelTables, TableLayout};
use crate::code::arch;
use crate::code::arch::instruction::{Instruction, ProbeKind};
use crate::error::Result;
use crate::input::memory::Memory;

/// The longest `mov`, `add` and `je` before the trap of a kCFI check.
const CFI_CHECK_SIZE: u64 = 13;
/// The trap and the first byte of the call after it. FineIBT's paranoid mode rewrites those too.
const CFI_CALL_SIZE: u64 = 3;

/// Each list is in address order.
#[derive(Default)]
pub(crate) struct Patches {
    pub(crate) bans: Vec<Ban>,
    /// Instructions that can be probed although the file's version of them cannot.
    pub(crate) always_replaced: Vec<Address>,
    /// Each jump label, and each instruction with an exception fixup, with where it can lead.
    pub(crate) hidden_branches: Vec<(Address, Address)>,
    /// The jumps that an alternative may bring or take away.
    pub(crate) optional_jumps: Vec<Flow>,
}

impl Patches {
    pub(crate) fn read(tables: KernelTables<'_>, memory: &Memory<'_>) -> Result<Self> {
        let mut patches = Self::default();
        for layout in [&JUMP_LABELS, &FIXUPS] {
            let table = tables.table(layout)?;
            patches.hidden_branches.extend(table.rows().filter_map(|row| row.address(0).zip(row.address(1))));
        }
        let arch = tables.elf.arch;
        let is_x86 = arch::is_x86(arch);
        patches.ban_listed(tables, &JUMP_LABELS, Refusal::JumpLabel)?;
        patches.ban_listed(tables, &STATIC_CALLS, Refusal::StaticCall)?;
        patches.ban_listed(tables, &BUGS, Refusal::BugTrap)?;
        if arch == Arch::Arm64 {
            patches.ban_listed(tables, &FIXUPS, Refusal::ExceptionTable)?;
        }
        if is_x86 {
            // After a page fault, x86 starts again at the probe, which is then hit twice.
            patches.ban_listed(tables, &FIXUPS, Refusal::Misrun)?;
            for trap in tables.table(&CFI_TRAPS)?.rows().filter_map(|row| row.address(0)) {
                patches.ban(trap.plus(CFI_CHECK_SIZE.wrapping_neg()), CFI_CHECK_SIZE, Refusal::Instruction);
                patches.ban(trap, CFI_CALL_SIZE, Refusal::Alternative);
            }
            for call in tables.table(&PARAVIRT_CALLS)?.rows().filter_map(|row| ParavirtCall::of(row, arch)) {
                patches.always_replaced.push(call.place);
                patches.ban(call.place.plus(1), call.size.saturating_sub(1).into(), Refusal::Alternative);
            }
        }
        if is_x86 || arch == Arch::Arm64 {
            for alternative in tables.table(&ALTERNATIVES)?.rows().filter_map(Alternative::of) {
                patches.add_alternative(alternative, arch, memory);
            }
        }
        patches.bans.sort_by_key(|ban| ban.range.start);
        patches.always_replaced.sort_unstable();
        patches.hidden_branches.sort_unstable();
        patches.optional_jumps.sort_by_key(|flow| flow.end);
        Ok(patches)
    }

    /// Bans the instruction that each entry of a table names.
    fn ban_listed(&mut self, tables: KernelTables<'_>, layout: &TableLayout, refusal: Refusal) -> Result<()> {
        for place in tables.table(layout)?.rows().filter_map(|row| row.address(0)) {
            self.ban(place, 1, refusal);
        }
        Ok(())
    }

    fn ban(&mut self, start: Address, size: u64, refusal: Refusal) {
        if size > 0 {
            self.bans.push(Ban { range: AddressRange::sized(start, size), refusal });
        }
    }

    /// The kernel checks the bytes that it finds after patching, so a place is safe only if it is in
    /// every variant. On x86 only the first byte is a boundary in all of them.
    fn add_alternative(&mut self, alternative: Alternative, arch: Arch, memory: &Memory<'_>) {
        let Alternative { place, size, replacement, replacement_size, becomes_direct_call } = alternative;
        let decode = |start: Address, size: u8| {
            let mut list = Vec::<Instruction>::new();
            let bytes = memory.bytes(AddressRange::sized(start, size.into())).unwrap_or_default();
            arch::decode(arch, ProbeKind::Kprobe, bytes, start, |instruction| list.push(instruction));
            list
        };
        let (original, variant) = (decode(place, size), decode(replacement, replacement_size));
        if arch == Arch::Arm64 {
            // With no replacement, a callback writes the code at boot. The only callback whose result is known
            // here is the one that turns a branch into a no-op, so any other instruction is banned.
            if replacement_size == 0 && original.iter().any(|instruction| instruction.flow.is_none()) {
                self.ban(place, size.into(), Refusal::Alternative);
            }
            for instruction in variant.iter().filter(|instruction| instruction.refusal.is_some()) {
                self.ban(place.plus(instruction.offset as u64), 1, Refusal::Alternative);
            }
        } else {
            let first_is_safe =
                variant.first().map_or(replacement_size == 0, |first| first.refusal.is_none());
            let safe = u8::from(first_is_safe);
            self.ban(place.plus(safe.into()), size.saturating_sub(safe).into(), Refusal::Alternative);
            if becomes_direct_call {
                self.always_replaced.push(place);
            }
        }
        for instruction in original.iter().chain(&variant) {
            if let Some(FlowKind::Jump(target)) = instruction.flow {
                self.optional_jumps
                    .push(Flow { end: place.plus(size.into()), kind: FlowKind::Branch(target) });
            }
        }
    }
}
