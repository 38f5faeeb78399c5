//! The last step in judging code, once every stretch is decoded.
//!
//! It bans a program's restartable sequences. On x86 it also collects the jumps from one stretch into
//! another, which decide where a kprobe may become a jump and where a stand-in is safe.

use std::hash::Hash;

use foldhash::HashSet;
use probedex_schema::{Address, Arch, Ban, Code, FlowKind, Refusal, optimized_probe_bans};
use rayon::prelude::*;

use super::arch::instruction::ProbeKind;
use super::{arch, stand_ins};
use crate::input::memory::Memory;

/// How many stretches make one parallel job.
const BATCH: usize = 256;

pub(crate) struct Review<'a> {
    pub(crate) arch: Arch,
    pub(crate) is_kernel: bool,
    pub(crate) memory: &'a Memory<'a>,
    /// In address order.
    pub(crate) restartable_sequences: &'a [Ban],
}

impl Review<'_> {
    /// Adds bans and stand-ins to `stretches`, which are in address order, each with its body.
    pub(crate) fn apply<B: Copy + Eq + Hash + Send + Sync>(&self, stretches: &mut [(Code, Option<B>)]) {
        for ban in self.restartable_sequences {
            let first = stretches.partition_point(|(code, _)| code.range().end <= ban.range.start);
            for (code, _) in
                stretches[first..].iter_mut().take_while(|(code, _)| code.address < ban.range.end)
            {
                // Listed first, so that no other reason lets a probe move about within the sequence.
                code.set_bans(&[*ban].into_iter().chain(code.bans()).collect::<Vec<_>>());
            }
        }
        if !arch::is_x86(self.arch) {
            return;
        }
        let each = || stretches.par_iter().with_min_len(BATCH);
        let mut entries: Vec<Address> =
            each().flat_map_iter(|(code, body)| self.exits(code, body.is_some())).collect();
        entries.par_sort_unstable();
        // A jump table can lead to any instruction, in any part of the function.
        let with_tables: HashSet<B> =
            each().filter(|(code, _)| has_indirect_jump(code)).filter_map(|&(_, body)| body).collect();
        stretches.par_iter_mut().with_min_len(BATCH).for_each(|(code, body)| {
            if code.refusal.is_some_and(|refusal| refusal != Refusal::InitText) {
                return;
            }
            let entries = &entries[entries.partition_point(|&entry| entry <= code.address)..];
            let entries = &entries[..entries.partition_point(|&entry| entry < code.range().end)];
            if self.is_kernel {
                let bans = optimized_probe_bans(code, entries);
                if !bans.is_empty() {
                    code.set_bans(&code.bans().chain(bans).collect::<Vec<_>>());
                }
            }
            if body.is_some_and(|body| !with_tables.contains(&body)) {
                code.set_stand_ins(&stand_ins::find(self.arch, code, entries, self.memory));
            }
        });
    }

    /// Where the jumps of `code` lead outside it.
    fn exits(&self, code: &Code, has_body: bool) -> Vec<Address> {
        let is_outside = |target: &Address| !code.range().contains(*target);
        let mut exits: Vec<Address> =
            code.flows().filter_map(|flow| flow.kind.target()).filter(is_outside).collect();
        // Without DWARF, a jump from `f.cold` back into `f` is stored as if it were a tail call.
        if self.is_kernel && !has_body {
            let bytes =
                arch::without_alignment(self.arch, self.memory.bytes(code.range()).unwrap_or_default());
            arch::decode(self.arch, ProbeKind::Kprobe, bytes, code.address, |instruction| {
                exits.extend(instruction.flow.and_then(FlowKind::target).filter(is_outside));
            });
        }
        exits
    }
}

fn has_indirect_jump(code: &Code) -> bool {
    code.flows().any(|flow| flow.kind == FlowKind::Indirect)
}
