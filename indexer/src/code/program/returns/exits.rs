//! The instructions at which a function ends: its returns and its tail calls.

use std::cell::LazyCell;

use probedex_schema::{Address, AddressRange, Arch, Code, Exit, ExitKind, Flow, FlowKind};

use super::call_frames::{is_frameless, row_at};
use super::findings::{Encoded, JumpSource};
use super::{Program, arm64, is_empty_cold_part, other, x86};
use crate::code::arch;
use crate::code::arch::instruction::{Instruction, ProbeKind};

/// How many instructions before a jump are searched for the ones that prepare it.
const LOOK_BACK: usize = 12;

#[derive(Default)]
pub(super) struct Exits {
    /// In address order.
    pub(super) list: Vec<Exit>,
    /// Where each tail call leads. `None` stands for a call through a pointer.
    pub(super) tail_callees: Vec<Option<Address>>,
}

/// What a jump or a return does, for the function that it is in.
enum Outcome {
    Stays,
    Returns(ExitKind),
    TailCall(Option<Address>),
}

impl Program<'_> {
    /// The exits of the function that has `parts`, or `None` if some of its code is not decoded.
    pub(super) fn exits_of(&self, parts: &[&Code]) -> Option<Exits> {
        let is_inside = |address| parts.iter().any(|part| part.unpadded().contains(address));
        let mut exits = Exits::default();
        for &part in parts {
            let range = part.unpadded();
            let last = self.backwards_from(part, range.end).next().filter(|_| part.refusal.is_none())?;
            // Decoding stops at bytes that are no instruction, and what follows could hold anything.
            self.decode_one(last).filter(|decoded| decoded.length == last.bytes.len())?;

            let rows = LazyCell::new(|| self.frames.rows(range));
            let keeps_frame =
                |address| row_at(&rows, address).is_some_and(|row| !is_frameless(row, self.space.arch));
            for flow in part.flows() {
                if !matches!(flow.kind, FlowKind::Branch(to) | FlowKind::Jump(to) if is_inside(to)) {
                    let run = self.run_up_to(part, flow.end);
                    exits.add(run.first()?.address, self.outcome(flow, &run, range, is_inside, keeps_frame));
                }
            }
            if !is_inside(range.end) && self.runs_off_the_end(&self.run_up_to(part, range.end)) {
                exits.add(last.address, Outcome::TailCall(Some(range.end)));
            }
        }
        exits.list.sort_by_key(|exit| exit.address);
        exits.list.dedup();
        Some(exits)
    }

    /// The targets of the direct jumps that leave `code`.
    pub(super) fn targets_outside<'c>(&'c self, code: &'c Code) -> impl Iterator<Item = Address> {
        let target = |flow: Flow| {
            let kind = match flow.kind {
                FlowKind::Leave => self.decode_one(self.backwards_from(code, flow.end).next()?)?.flow?,
                kind => kind,
            };
            if let FlowKind::Branch(target) | FlowKind::Jump(target) = kind { Some(target) } else { None }
        };
        code.flows().filter_map(target).filter(|&target| !code.unpadded().contains(target))
    }

    /// `run` is the instruction of `flow` and those before it, in the part of the function at `range`.
    fn outcome(
        &self,
        flow: Flow,
        run: &[Encoded<'_>],
        range: AddressRange,
        is_inside: impl Fn(Address) -> bool,
        keeps_frame: impl Fn(Address) -> bool,
    ) -> Outcome {
        let (arch, jump) = (self.space.arch, run[0]);
        // A stored flow does not tell a return from a jump out of the function.
        match self.decode_one(jump).and_then(|decoded| decoded.flow).unwrap_or(flow.kind) {
            FlowKind::Leave if other::is_endless_loop(arch, jump.bytes) => Outcome::Stays,
            FlowKind::Leave => self.outcome_of_return(run),
            FlowKind::Branch(target) if target == arch::other::conditional_return(jump.address) => {
                Outcome::Returns(ExitKind::ConditionalReturn)
            }
            FlowKind::Branch(target) | FlowKind::Jump(target) if is_inside(target) => Outcome::Stays,
            FlowKind::Branch(target) if self.is_unreachable_case(target, range) => Outcome::Stays,
            // With `-mfunction-return=thunk`, every `ret` becomes this jump.
            FlowKind::Jump(target) if self.has_name(target, "__x86_return_thunk") => {
                Outcome::Returns(ExitKind::Return)
            }
            FlowKind::Branch(target) | FlowKind::Jump(target) => Outcome::TailCall(Some(target)),
            FlowKind::Indirect => {
                let is_jump_table = match self.jump_source(run) {
                    JumpSource::Sum => true,
                    JumpSource::Table(table) => self.pointer_at(table).is_some_and(is_inside),
                    JumpSource::Unknown => false,
                };
                // A tail call needs the frame gone, so a jump that keeps it is a computed `goto`.
                if is_jump_table || keeps_frame(jump.address) && !self.follows_epilogue(run) {
                    Outcome::Stays
                } else {
                    Outcome::TailCall(None)
                }
            }
        }
    }

    /// Whether a branch from the code at `range` to `target` is for a case that cannot happen, as after
    /// `__builtin_unreachable`. Such a case has no code, so the branch only seems to leave the function:
    ///
    /// ```text
    /// ja  .Lend        LLVM: the address just past the function, where no symbol is
    /// ja  f.cold       GCC: a cold part of size 0
    /// ```
    fn is_unreachable_case(&self, target: Address, range: AddressRange) -> bool {
        let symbols = self.symbols.at(target);
        target == range.end && symbols.is_empty() || symbols.iter().any(is_empty_cold_part)
    }

    fn outcome_of_return(&self, run: &[Encoded<'_>]) -> Outcome {
        let arch = self.space.arch;
        let (Arch::X86_64 | Arch::I386, Some(&previous)) = (arch, run.get(1)) else {
            return Outcome::Returns(ExitKind::Return);
        };
        if x86::replaces_top_of_stack(arch, previous) {
            return Outcome::TailCall(None);
        }
        // With `-fsplit-stack`, `__morestack` calls the rest of the function on a new stack and then comes
        // back to this `ret`. The call has been seen to return already.
        let splits_stack =
            |callee| ["__morestack", "__morestack_non_split"].iter().any(|name| self.has_name(callee, name));
        if x86::callee(arch, previous).is_some_and(splits_stack) {
            return Outcome::Stays;
        }
        Outcome::Returns(ExitKind::Return)
    }

    pub(super) fn has_name(&self, address: Address, name: &str) -> bool {
        self.symbols.at(address).iter().any(|symbol| symbol.name == name)
    }

    fn jump_source(&self, run: &[Encoded<'_>]) -> JumpSource {
        match self.space.arch {
            arch @ (Arch::X86_64 | Arch::I386) => x86::jump_source(arch, run),
            Arch::Arm64 => arm64::jump_source(run),
            arch => other::jump_source(arch, run),
        }
    }

    /// Before LLVM 15, arm64's call-frame information says that the frame lasts through the epilogue.
    fn follows_epilogue(&self, run: &[Encoded<'_>]) -> bool {
        self.space.arch == Arch::Arm64 && arm64::releases_frame(run)
    }

    /// Hand-written assembly can run on into the next function, as glibc's `__memcpy_chk` does.
    fn runs_off_the_end(&self, run: &[Encoded<'_>]) -> bool {
        match self.space.arch {
            arch @ (Arch::X86_64 | Arch::I386) => x86::goes_on_after(arch, run),
            Arch::Arm64 => arm64::goes_on_after(run),
            // These end their functions with data, which looks like instructions.
            _ => false,
        }
    }

    fn pointer_at(&self, address: Address) -> Option<Address> {
        let size = self.space.arch.facts().word_size;
        let bytes = self.memory.bytes(AddressRange::sized(address, size.into()))?;
        Some(Address(gimli::Endianity::read_uint(&mut gimli::LittleEndian, bytes)))
    }

    /// The instruction that ends at `end`, then the few before it.
    fn run_up_to<'c>(&'c self, code: &'c Code, end: Address) -> Vec<Encoded<'c>> {
        self.backwards_from(code, end).take(1 + LOOK_BACK).collect()
    }

    fn backwards_from<'c>(&'c self, code: &'c Code, mut end: Address) -> impl Iterator<Item = Encoded<'c>> {
        let bytes = self.memory.bytes(code.unpadded()).unwrap_or_default();
        std::iter::from_fn(move || {
            let before = bytes.get(..usize::try_from(end.offset_from(code.address)).ok()?)?;
            let start =
                (0..before.len()).rfind(|&at| code.starts_instruction(code.address.plus(at as u64)))?;
            end = code.address.plus(start as u64);
            Some(Encoded { address: end, bytes: &before[start..] })
        })
    }

    fn decode_one(&self, encoded: Encoded<'_>) -> Option<Instruction> {
        let mut first = None;
        arch::decode(self.space.arch, ProbeKind::Uprobe, encoded.bytes, encoded.address, |decoded| {
            first.get_or_insert(decoded);
        });
        first
    }
}

impl Exits {
    fn add(&mut self, address: Address, outcome: Outcome) {
        match outcome {
            Outcome::Stays => {}
            Outcome::Returns(kind) => self.list.push(Exit { address, kind }),
            Outcome::TailCall(callee) => {
                self.list.push(Exit { address, kind: ExitKind::TailCall });
                self.tail_callees.push(callee);
            }
        }
    }
}
