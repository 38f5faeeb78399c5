//! arm64: the instructions that take no probe.

use probedex_schema::{Address, FlowKind, Refusal};

use super::word::{Word, words};
use crate::code::arch::instruction::ProbeKind;

/// How many instructions the kernel looks back for a load-exclusive. The architecture promises progress
/// only to sequences that are no longer than this.
const EXCLUSIVE_WINDOW: usize = 32;

/// How many instructions are searched for the store, on all paths together.
const SEARCH_LIMIT: usize = 4 * EXCLUSIVE_WINDOW;

/// The masks by which older kernels and newer ones tell a load-exclusive or a store-exclusive. The older one also
/// takes the acquiring loads and releasing stores of that class.
const OLDER_MASK: u32 = 0x3f00_0000;
const NEWER_MASK: u32 = 0x3f80_0000;

/// Judges the instructions of a stretch, in order.
pub(crate) struct Refusals {
    kind: ProbeKind,
    /// The offsets of the instructions that run between a load-exclusive and its store, sorted.
    in_sequences: Vec<usize>,
    /// The last load that no store has followed, as older kernels see it and as newer ones do.
    open_loads: [Option<usize>; 2],
}

impl Refusals {
    pub(crate) fn new(kind: ProbeKind, code: &[u8]) -> Self {
        let loads = words(code).filter(|&(_, word)| is_exclusive(word) && is_load_in_class(word));
        let mut in_sequences: Vec<usize> = loads.flat_map(|(load, _)| sequence_after(code, load)).collect();
        in_sequences.sort_unstable();
        Self { kind, in_sequences, open_loads: [None; 2] }
    }

    /// Why the instruction `word`, at `offset`, takes no probe.
    pub(crate) fn next(&mut self, offset: usize, word: Word) -> Option<Refusal> {
        let kernel_sees_sequence = self.kind == ProbeKind::Kprobe
            && self.open_loads.iter().flatten().any(|load| offset - load <= EXCLUSIVE_WINDOW * Word::SIZE);
        for (open_load, mask) in self.open_loads.iter_mut().zip([OLDER_MASK, NEWER_MASK]) {
            if is_in_class(word, mask) {
                *open_load = is_load_in_class(word).then_some(offset);
            }
        }
        if is_refused(word, self.kind) {
            Some(Refusal::Instruction)
        } else if kernel_sees_sequence || self.in_sequences.binary_search(&offset).is_ok() {
            Some(Refusal::ExclusiveSequence)
        } else if depends_on_its_address(word) {
            Some(Refusal::Misrun)
        } else {
            None
        }
    }
}

/// Whether `code` has an instruction that some kernel takes for a load-exclusive or a store-exclusive.
pub(crate) fn has_exclusive_class(code: &[u8]) -> bool {
    words(code).any(|(_, word)| is_in_class(word, OLDER_MASK))
}

fn is_in_class(word: Word, mask: u32) -> bool {
    word.is(mask, 0x0800_0000)
}

/// `ldxr`, `stxr` and their kin, but not `casp`, which is encoded among them.
fn is_exclusive(word: Word) -> bool {
    is_in_class(word, NEWER_MASK) && !word.is(0x8020_0000, 0x0020_0000)
}

/// Tells the loads of that class from its stores.
fn is_load_in_class(word: Word) -> bool {
    word.field(22, 1) == 1
}

/// The offsets of the instructions on any path from the load-exclusive at `load` to a store-exclusive.
///
/// A trap on such a path makes the store fail, so the loop around it never ends. The kernel does not look
/// for this before it sets a uprobe, and for a kprobe it does not follow jumps.
fn sequence_after(code: &[u8], load: usize) -> Vec<usize> {
    let word_at = |offset: usize| Word::at(code, offset);
    let successors = |offset: usize| match word_at(offset).and_then(|word| word.flow(Address(offset as u64)))
    {
        None => [Some(offset + Word::SIZE), None],
        Some(FlowKind::Branch(target)) => [Some(offset + Word::SIZE), Some(target.0 as usize)],
        Some(FlowKind::Jump(target)) => [None, Some(target.0 as usize)],
        Some(_) => [None, None],
    };
    let (mut reached, mut leads_to_store) = (vec![load], Vec::new());
    let mut next = 0;
    while next < reached.len().min(SEARCH_LIMIT) {
        for successor in successors(reached[next]).into_iter().flatten() {
            match word_at(successor) {
                Some(word) if is_exclusive(word) && !is_load_in_class(word) => leads_to_store.push(successor),
                Some(word) if !is_exclusive(word) && !reached.contains(&successor) => reached.push(successor),
                _ => {}
            }
        }
        next += 1;
    }
    // A path that comes back to the load, as the loop around a lock does, starts a new sequence there.
    reached.swap_remove(0);
    while let Some(position) = reached
        .iter()
        .position(|&offset| successors(offset).iter().flatten().any(|next| leads_to_store.contains(next)))
    {
        leads_to_store.push(reached.swap_remove(position));
    }
    leads_to_store
}

/// Whether it reads the program counter, and is too new for some kernel to know. That kernel runs a copy
/// of it at another address.
fn depends_on_its_address(word: Word) -> bool {
    word.is(0xff00_0010, 0x5400_0010) // bc.cond
        || word.is(0x7e00_0000, 0x7400_0000) // cbgt and the other branches that compare
        || word.is(0xff00_0000, 0x5500_0000) // retaasppc
        || word.is(0xffc0_001f, 0xf380_001f) // autiasppc
        || word.is(0xffff_8000, 0xdac1_8000) // paciasppc
}

/// Whether the kernel will neither step nor simulate it.
fn is_refused(word: Word, kind: ProbeKind) -> bool {
    /// The system register that masks interrupts, which a single step changes.
    const DAIF: u32 = 0xda11;
    // `br`, `blr` and `ret`.
    let is_plain_branch = [0xd61f_0000, 0xd63f_0000, 0xd65f_0000].contains(&(word.0 & 0xffff_fc1f));
    // `nop`, `xpaclri`, `paci*` and `bti`.
    let is_steppable_hint = matches!(word.field(5, 7), 0 | 7 | 8 | 10 | 24..=27 | 32 | 34 | 36 | 38);
    let is_simulated_literal =
        kind == ProbeKind::Kprobe && (word.is(0xbf00_0000, 0x1800_0000) || word.is(0xff00_0000, 0x9800_0000));
    let refused = [
        word.is_trap(),
        word.is(0xfe00_0000, 0xd600_0000) && !is_plain_branch, // eret, authenticated branches
        word.is(0xfff8_f01f, 0xd500_401f) || word.is(0xfff0_0000, 0xd510_0000), // msr
        word.is(0xfff0_0000, 0xd530_0000) && word.field(5, 16) == DAIF, // mrs
        word.is(0xffff_f01f, 0xd503_201f) && !is_steppable_hint,
        word.is(0x3f80_0000, 0x0800_0000), // exclusive loads and stores
        word.is(0x3b20_0c00, 0x1900_0400), // memory copy and set
        word.is(0x3b00_0000, 0x1800_0000) && !is_simulated_literal,
    ];
    refused.contains(&true)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAKEN: Option<Refusal> = None;
    const REFUSED: Option<Refusal> = Some(Refusal::Instruction);
    const MISRUN: Option<Refusal> = Some(Refusal::Misrun);
    const IN_SEQUENCE: Option<Refusal> = Some(Refusal::ExclusiveSequence);

    /// Checks consecutive instructions, each with its verdicts for a kprobe and for a uprobe.
    #[track_caller]
    fn check(cases: &[(&str, u32, Option<Refusal>, Option<Refusal>)]) {
        let code: Vec<u8> = cases.iter().flat_map(|case| case.1.to_le_bytes()).collect();
        let [mut kprobes, mut uprobes] =
            [ProbeKind::Kprobe, ProbeKind::Uprobe].map(|kind| Refusals::new(kind, &code));
        for (offset, &(name, word, kprobe, uprobe)) in (0..).step_by(4).zip(cases) {
            assert_eq!(kprobes.next(offset, Word(word)), kprobe, "a kprobe on {name}");
            assert_eq!(uprobes.next(offset, Word(word)), uprobe, "a uprobe on {name}");
        }
    }

    #[test]
    fn each_form_has_its_verdict() {
        check(&[
            ("paciasp", 0xd503_233f, TAKEN, TAKEN),
            ("autiasp", 0xd503_23bf, REFUSED, REFUSED),
            ("retaa", 0xd65f_0bff, REFUSED, REFUSED),
            ("paciasppc", 0xdac1_a3fe, MISRUN, MISRUN),
            ("autiasppc", 0xf380_001f, MISRUN, MISRUN),
            ("b.eq", 0x5400_0020, TAKEN, TAKEN),
            ("bc.eq", 0x5400_0030, MISRUN, MISRUN),
            ("cbgt", 0x7401_0020, MISRUN, MISRUN),
            ("ldr x0, literal", 0x5800_0020, TAKEN, REFUSED),
            ("ldr d0, literal", 0x5c00_0020, REFUSED, REFUSED),
            ("svc", 0xd400_0001, REFUSED, REFUSED),
        ]);
    }

    #[test]
    fn an_exclusive_sequence_ends_at_its_store() {
        check(&[
            ("ldxr", 0x885f_7c01, REFUSED, REFUSED),
            ("add", 0x1100_0421, IN_SEQUENCE, IN_SEQUENCE),
            ("stxr", 0x8802_7c01, REFUSED, REFUSED),
            ("cbnz to the load", 0x35ff_ffa2, TAKEN, TAKEN),
        ]);
    }

    #[test]
    fn an_exclusive_sequence_is_followed_through_jumps() {
        check(&[
            ("add", 0x1100_0421, IN_SEQUENCE, IN_SEQUENCE),
            ("stxr", 0x8802_7c01, REFUSED, REFUSED),
            ("cbz to the end", 0x3400_0062, TAKEN, TAKEN),
            ("ldxr", 0x885f_7c01, REFUSED, REFUSED),
            ("cbnz to the start", 0x35ff_ff81, IN_SEQUENCE, IN_SEQUENCE),
            ("ret", 0xd65f_03c0, IN_SEQUENCE, TAKEN),
        ]);
    }

    #[test]
    fn a_loop_around_an_exclusive_sequence_is_no_part_of_it() {
        check(&[
            ("ldxr", 0x885f_7c01, REFUSED, REFUSED),
            ("cbnz past the store", 0x3500_0041, IN_SEQUENCE, IN_SEQUENCE),
            ("stxr", 0x8802_7c01, REFUSED, REFUSED),
            ("add", 0x1100_0421, TAKEN, TAKEN),
            ("b to the load", 0x17ff_fffc, TAKEN, TAKEN),
        ]);
    }

    #[test]
    fn only_kprobes_take_an_acquiring_load_for_an_exclusive_one() {
        check(&[("ldar", 0x88df_fc01, TAKEN, TAKEN), ("add", 0x1100_0421, IN_SEQUENCE, TAKEN)]);
    }
}
