//! The single instructions that a kernel patches or keeps for itself.

use probedex_schema::{Address, AddressRange, Arch, Ban, Flow, FlowKind, Refusal};

use super::instruction::{self, Instruction, ProbeKind};
use super::memory::Memory;
use super::tables::{Row, Source, Tables};
use crate::error::Result;

const JUMP_LABELS: Source = Source {
    section: "__jump_table",
    bounds: ["__start___jump_table", "__stop___jump_table"],
    strides: &[12, 16, 24],
};
const STATIC_CALLS: Source = Source {
    section: ".static_call_sites",
    bounds: ["__start_static_call_sites", "__stop_static_call_sites"],
    strides: &[8],
};
const BUGS: Source = Source {
    section: "__bug_table",
    bounds: ["__start___bug_table", "__stop___bug_table"],
    strides: &[6, 8, 10, 12, 16, 20, 24],
};
const FIXUPS: Source =
    Source { section: "__ex_table", bounds: ["__start___ex_table", "__stop___ex_table"], strides: &[12, 8] };
const CFI_TRAPS: Source =
    Source { section: ".kcfi_traps", bounds: ["__start___kcfi_traps", "__stop___kcfi_traps"], strides: &[4] };
const ALTERNATIVES: Source = Source {
    section: ".altinstructions",
    bounds: ["__alt_instructions", "__alt_instructions_end"],
    strides: &[12, 13, 14],
};
const PARAVIRT_CALLS: Source = Source {
    section: ".parainstructions",
    bounds: ["__parainstructions", "__parainstructions_end"],
    strides: &[8, 16],
};

/// The longest `mov`, `add` and `je` before the trap of a kCFI check.
const CFI_CHECK_SIZE: u64 = 13;
/// In the high half of an x86 alternative's flags: its indirect call always becomes a direct one.
const DIRECT_CALL: u8 = 2;

/// Each list is in address order.
#[derive(Default)]
pub(super) struct Patches {
    pub(super) bans: Vec<Ban>,
    /// Instructions that can be probed although the file's version of them cannot.
    pub(super) always_replaced: Vec<Address>,
    /// Each jump label, and each instruction with an exception fixup, with where it can lead.
    pub(super) hidden_branches: Vec<(Address, Address)>,
    /// The jumps that an alternative may bring or take away.
    pub(super) optional_jumps: Vec<Flow>,
}

impl Patches {
    pub(super) fn read(tables: Tables<'_>, memory: &Memory<'_>) -> Result<Self> {
        let mut patches = Self::default();
        for source in [&JUMP_LABELS, &FIXUPS] {
            let table = tables.table(source)?;
            patches.hidden_branches.extend(table.rows().filter_map(|row| row.address(0).zip(row.address(1))));
        }
        let arch = tables.elf.arch;
        let is_x86 = matches!(arch, Arch::X86_64 | Arch::I386);
        let lists = [
            (&JUMP_LABELS, Refusal::JumpLabel, true),
            (&STATIC_CALLS, Refusal::StaticCall, true),
            (&BUGS, Refusal::BugTrap, true),
            (&FIXUPS, Refusal::ExceptionTable, arch == Arch::Arm64),
        ];
        for (source, refusal, _) in lists.into_iter().filter(|list| list.2) {
            let table = tables.table(source)?;
            table.rows().filter_map(|row| row.address(0)).for_each(|place| patches.ban(place, 1, refusal));
        }
        if is_x86 {
            for trap in tables.table(&CFI_TRAPS)?.rows().filter_map(|row| row.address(0)) {
                patches.ban(trap.plus(CFI_CHECK_SIZE.wrapping_neg()), CFI_CHECK_SIZE, Refusal::Instruction);
            }
            for row in tables.table(&PARAVIRT_CALLS)?.rows() {
                let length = row.bytes.get(usize::from(arch.facts().word_size) + 1);
                let (Some(place), Some(&length)) = (row.address(0), length) else { continue };
                patches.always_replaced.push(place);
                patches.ban(place.plus(1), length.saturating_sub(1).into(), Refusal::Alternative);
            }
        }
        if is_x86 || arch == Arch::Arm64 {
            for row in tables.table(&ALTERNATIVES)?.rows() {
                patches.add_alternative(row, arch, memory);
            }
        }
        patches.bans.sort_by_key(|ban| ban.range.start);
        patches.always_replaced.sort_unstable();
        patches.hidden_branches.sort_unstable();
        patches.optional_jumps.sort_by_key(|flow| flow.end);
        Ok(patches)
    }

    fn ban(&mut self, start: Address, size: u64, refusal: Refusal) {
        self.bans.extend((size > 0).then_some(Ban { range: AddressRange::sized(start, size), refusal }));
    }

    /// The kernel checks the bytes that it finds after patching, so a place is safe only if it is in
    /// every variant. On x86 only the first byte is a boundary in all of them.
    fn add_alternative(&mut self, row: Row<'_>, arch: Arch, memory: &Memory<'_>) {
        let (Some(place), Some(replacement)) = (row.address(0), row.address(1)) else { return };
        let (flags, size, replacement_size) = match *row.bytes {
            [_, _, _, _, _, _, _, _, _, _, flags, _, size, replacement_size] => {
                (flags, size, replacement_size)
            }
            _ => (0, row.bytes[10], row.bytes[11]),
        };
        let decode = |start: Address, size: u8| {
            let mut list = Vec::<Instruction>::new();
            let bytes = memory.bytes(AddressRange::sized(start, size.into())).unwrap_or_default();
            instruction::decode(arch, ProbeKind::Kprobe, bytes, start, |instruction| list.push(instruction));
            list
        };
        let (original, variant) = (decode(place, size), decode(replacement, replacement_size));
        if arch == Arch::Arm64 {
            // A callback writes the replacement. The one known is the one that removes a branch.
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
            self.always_replaced.extend((flags & DIRECT_CALL != 0).then_some(place));
        }
        for instruction in original.iter().chain(&variant) {
            if let Some(FlowKind::Jump(target)) = instruction.flow {
                self.optional_jumps
                    .push(Flow { end: place.plus(size.into()), kind: FlowKind::Branch(target) });
            }
        }
    }
}
