//! The single instructions that a kernel patches or keeps for itself.

use probedex_schema::{Address, AddressRange, Arch, Ban, Flow, FlowKind, Refusal};

use super::layouts::{
    ALTERNATIVES, Alternative, BUGS, CFI_TRAPS, FIXUPS, JUMP_LABELS, PARAVIRT_CALLS, ParavirtCall,
    STATIC_CALLS,
};
use super::tables::{KernelTables, TableLayout};
use crate::code::arch::instruction::{Instruction, ProbeKind, TransferTarget};
use crate::code::arch::{self, arm64};
use crate::error::Result;
use crate::input::memory::Memory;
use crate::sorted::within;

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
    /// On arm64, the places and replacements of the alternatives that can open or close an exclusive sequence.
    pub(crate) atomic_variants: Vec<(Address, Vec<u8>)>,
    /// The code that an alternative may replace.
    pub(crate) replaceable: Vec<AddressRange>,
    /// Where the replacements call or jump to, in no order.
    pub(crate) replacement_targets: Vec<Address>,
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
        patches.atomic_variants.sort_unstable();
        patches.replaceable.sort_unstable();
        Ok(patches)
    }

    /// The instructions of `code`, at `start`, that the kernel takes for part of an exclusive sequence only
    /// once it has patched the code for some CPU.
    ///
    /// It looks back from a probe for a load-exclusive, and older kernels take `casa` and `ldar` for one. LSE
    /// atomics patch away the store-exclusive that would end the search, and the workaround for a Cortex-A57
    /// erratum turns each read of a device into an `ldar`.
    pub(crate) fn sequences_after_patching(&self, start: Address, code: &[u8]) -> Vec<Ban> {
        let range = AddressRange::sized(start, code.len() as u64);
        let variants = within(&self.atomic_variants, range, |variant| variant.0);
        if variants.is_empty() {
            return Vec::new();
        }
        let mut patched = code.to_vec();
        for (place, replacement) in variants {
            let old = patched.iter_mut().skip(place.offset_from(start) as usize);
            old.zip(replacement).for_each(|(old, &new)| *old = new);
        }
        let in_sequences = |code: &[u8]| {
            let mut offsets = Vec::new();
            arch::decode(Arch::Arm64, ProbeKind::Kprobe, code, start, |instruction| {
                if instruction.refusal == Some(Refusal::ExclusiveSequence) {
                    offsets.push(instruction.offset as u64);
                }
            });
            offsets
        };
        let already_banned = in_sequences(code);
        let added = in_sequences(&patched).into_iter().filter(|offset| !already_banned.contains(offset));
        let ban =
            |offset| Ban { range: AddressRange::sized(start.plus(offset), 1), refusal: Refusal::Alternative };
        added.map(ban).collect()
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
        let [old_code, new_code] = [(place, size), (replacement, replacement_size)]
            .map(|(start, size)| memory.bytes(AddressRange::sized(start, size.into())).unwrap_or_default());
        let decode = |bytes, start| {
            let mut list = Vec::<Instruction>::new();
            arch::decode(arch, ProbeKind::Kprobe, bytes, start, |instruction| list.push(instruction));
            list
        };
        let (original, variant) = (decode(old_code, place), decode(new_code, replacement));
        self.replaceable.push(AddressRange::sized(place, size.into()));
        for transfer in variant.iter().filter_map(|instruction| instruction.transfer) {
            if let TransferTarget::Direct(target) = transfer.target {
                self.replacement_targets.push(target);
            }
        }
        if arch == Arch::Arm64 {
            // With no replacement, a callback writes the code at boot. The only callback whose result is known
            // here is the one that turns a branch into a no-op, so any other instruction is banned.
            if replacement_size == 0 && original.iter().any(|instruction| instruction.flow.is_none()) {
                self.ban(place, size.into(), Refusal::Alternative);
            }
            for instruction in variant.iter().filter(|instruction| instruction.refusal.is_some()) {
                self.ban(place.plus(instruction.offset as u64), 1, Refusal::Alternative);
            }
            if [old_code, new_code].into_iter().any(arm64::has_exclusive_class) {
                self.atomic_variants.push((place, new_code.to_vec()));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_that_lse_patches_away_does_not_end_the_kernels_search() {
        let assemble = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
        let (casa, ldxr, stxr, swp) = (0x88e0_7c41, 0x885f_7c01, 0x8802_7c01, 0xb821_8001);
        let (add, nop) = (0x1100_0421, 0xd503_201f);
        let start = Address(0x1000);
        let patches =
            Patches { atomic_variants: vec![(start.plus(4), assemble(&[swp, nop]))], ..Patches::default() };
        let banned = |first| {
            let bans = patches.sequences_after_patching(start, &assemble(&[first, ldxr, stxr, add]));
            bans.iter().map(|ban| ban.range.start.offset_from(start)).collect::<Vec<_>>()
        };
        assert_eq!(banned(casa), [4, 8, 12]);
        assert_eq!(banned(nop), [0; 0]);
    }
}
