//! arm64: what kprobes and uprobes refuse.

use probedex_schema::Refusal;

use crate::code::instruction::ProbeKind;

/// How many instructions the kernel looks back for a load-exclusive.
const EXCLUSIVE_WINDOW: usize = 32;

/// Judges the instructions of a stretch, in order.
pub(super) struct Refusals {
    kind: ProbeKind,
    exclusive_load: Option<usize>,
}

impl Refusals {
    pub(super) fn new(kind: ProbeKind) -> Self {
        Self { kind, exclusive_load: None }
    }

    /// Why the instruction `word`, at `offset`, takes no probe.
    pub(super) fn next(&mut self, offset: usize, word: u32) -> Option<Refusal> {
        let is = |mask: u32, value: u32| word & mask == value;
        let in_sequence = self.kind == ProbeKind::Kprobe
            && self.exclusive_load.is_some_and(|load| offset - load <= EXCLUSIVE_WINDOW * 4);
        // The kernel's test also takes the acquiring loads and releasing stores of this class.
        if is(0x3f00_0000, 0x0800_0000) {
            self.exclusive_load = is(0x0040_0000, 0x0040_0000).then_some(offset);
        }
        let refusal = is_refused(word, self.kind).then_some(Refusal::Instruction);
        refusal.or(in_sequence.then_some(Refusal::ExclusiveSequence))
    }
}

fn is_refused(word: u32, kind: ProbeKind) -> bool {
    const DAIF: u32 = 0xda11;
    let is = |mask: u32, value: u32| word & mask == value;
    let is_plain_branch = [0xd61f_0000, 0xd63f_0000, 0xd65f_0000].contains(&(word & 0xffff_fc1f));
    // `nop`, `xpaclri`, `paci*` and `bti`.
    let is_steppable_hint = matches!(word >> 5 & 0x7f, 0 | 7 | 8 | 10 | 24..=27 | 32 | 34 | 36 | 38);
    let is_simulated_literal =
        kind == ProbeKind::Kprobe && (is(0xbf00_0000, 0x1800_0000) || is(0xff00_0000, 0x9800_0000));
    let refused = [
        is(0xffff_0000, 0),                                           // udf
        is(0xff00_0000, 0xd400_0000),                                 // svc, hvc, smc, brk
        is(0xfe00_0000, 0xd600_0000) && !is_plain_branch,             // eret, authenticated branches
        is(0xfff8_f01f, 0xd500_401f) || is(0xfff0_0000, 0xd510_0000), // msr
        is(0xfff0_0000, 0xd530_0000) && word >> 5 & 0xffff == DAIF,   // mrs
        is(0xffff_f01f, 0xd503_201f) && !is_steppable_hint,
        is(0x3f80_0000, 0x0800_0000), // exclusive loads and stores
        is(0x3b20_0c00, 0x1900_0400), // memory copy and set
        is(0x3b00_0000, 0x1800_0000) && !is_simulated_literal,
    ];
    refused.contains(&true)
}
