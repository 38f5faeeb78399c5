//! Joining the calls and the stack moves that each stretch of code has with the functions that they are in.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Arch, CallKind, Code, ObjectId};
use rayon::prelude::*;

use crate::code::calls::frames::{self, Frame};
use crate::code::calls::links::Links;
use crate::code::calls::scan::Findings;
use crate::draft::{
    Aliases, Callee, DraftCall, DraftCaller, DraftCalls, DraftUnit, Import, InstancePlace, part,
};
use crate::input::symbols::Symbols;
use crate::sources::symbols::functions::{draft_of_symbol, function_name};
use crate::timing;

/// Most functions are too short to be worth a parallel job of their own.
const FUNCTIONS_PER_JOB: usize = 256;

/// An object's stretches of code, each with its body and with what was found in it.
pub(super) struct Scanned<'a> {
    pub(super) arch: Arch,
    pub(super) code: &'a [(Code, Option<InstancePlace>)],
    pub(super) findings: Vec<Findings>,
}

impl Scanned<'_> {
    /// Gives each body in `units` the size of its frame, and adds the indirect tail calls to the findings.
    pub(super) fn follow_frames(&mut self, units: &mut [DraftUnit]) {
        let frame_from = |(code, body): &(Code, Option<InstancePlace>)| {
            let Some(body) = body else {
                return Some((code.address, self.frame(code.address, &[code.range()])));
            };
            let unit = &units[body.unit as usize];
            let body = &unit.instances[body.instance as usize];
            (body.address == code.address)
                .then(|| (code.address, self.frame(code.address, part(&unit.ranges, &body.ranges))))
        };
        let frames: Vec<_> = timing::parallel(|| {
            self.code.par_iter().with_min_len(FUNCTIONS_PER_JOB).filter_map(frame_from).collect()
        });
        for &end in frames.iter().flat_map(|(_, frame)| &frame.tail_jumps) {
            let holder = self.code.partition_point(|(code, _)| code.address < end).saturating_sub(1);
            let Findings { calls, computed_jumps, .. } = &mut self.findings[holder];
            let Ok(jump) = computed_jumps.binary_search_by_key(&end, |jump| jump.end) else { continue };
            let (address, kind) =
                (computed_jumps[jump].start, CallKind { is_tail: true, ..CallKind::default() });
            if let Err(position) = calls.binary_search_by_key(&address, |call| call.address) {
                calls.insert(position, DraftCall { address, callee: Callee::Computed, kind });
            }
        }
        if !matches!(self.arch, Arch::X86_64 | Arch::I386 | Arch::Arm64) {
            return;
        }
        // An x86 call pushes the return address, which counts as a part of the callee's frame.
        let pushed = self.arch.facts().first_stack_argument as u64;
        let sizes: HashMap<Address, u64> =
            frames.iter().filter_map(|(entry, frame)| Some((*entry, frame.depth? + pushed))).collect();
        for DraftUnit { bodies, instances, .. } in units {
            for body in bodies {
                body.frame_size = sizes.get(&instances[body.instances.start as usize].address).copied();
            }
        }
    }

    /// The frame of the function that starts at `entry` and lies in `ranges`.
    fn frame(&self, entry: Address, ranges: &[AddressRange]) -> Frame {
        let stretches_in = |&range: &AddressRange| {
            let first = self.code.partition_point(|(code, _)| code.address < range.start);
            (first..self.code.len()).take_while(move |&position| self.code[position].0.address < range.end)
        };
        let mut parts: smallvec::SmallVec<[usize; 2]> = ranges.iter().flat_map(stretches_in).collect();
        parts.sort_unstable();
        if parts.iter().any(|&part| !self.code[part].0.starts_instruction(self.code[part].0.address)) {
            return Frame::default();
        }
        let findings = || parts.iter().map(|&part| &self.findings[part]);
        let moves: Vec<_> = findings().flat_map(|found| &found.stack_moves).copied().collect();
        let flows = || parts.iter().flat_map(|&part| self.code[part].0.flows());
        frames::follow(entry, ranges, &moves, flows, findings().any(|found| !found.computed_jumps.is_empty()))
    }

    /// `sees_all_pointers` tells whether the findings and `links` have every address that is taken.
    pub(super) fn into_draft(
        self,
        object: ObjectId,
        units: &[DraftUnit],
        symbols: &Symbols,
        links: &Links,
        sees_all_pointers: bool,
    ) -> DraftCalls {
        let mut taken = links.taken.clone();
        let caller = |((code, body), found): (&(Code, Option<InstancePlace>), Findings)| {
            taken.extend(found.taken);
            // An assembler describes each alias as a function, and the symbols say which is the usual name.
            let has_own_name =
                body.is_none_or(|body| units[body.unit as usize].aliases == Aliases::Described);
            let symbol = has_own_name.then(|| symbols.at(code.address).first()).flatten();
            DraftCaller {
                name: symbol.map(|symbol| draft_of_symbol(object, symbol).name),
                calls: found.calls,
            }
        };
        let callers = self.code.iter().zip(self.findings).map(caller).collect();
        let import = |symbol: &String| Import { symbol: symbol.clone(), name: function_name(symbol).1 };
        let imports = links.imports.iter().map(import).collect();
        DraftCalls { callers, imports, taken, sees_all_pointers, exported: links.exported.clone() }
    }
}
