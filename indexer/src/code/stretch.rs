//! Cutting an object's code into stretches, and decoding each.
//!
//! A stretch runs from the start of a function, or of a part of one such as `f.cold`, to the next.

use probedex_schema::{Address, AddressRange, Arch, Ban, Code, Flow, FlowKind, Refusal, SymbolKind};

use super::arch::instruction::ProbeKind;
use super::arch::{self, x86};
use super::body_range::BodyRange;
use super::calls::scan::{CallContext, CallScan, Findings};
use super::kernel::patches::Patches;
use super::kernel::rules::Rules;
use super::program::labels;
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::input::symbols::{RawSymbol, Symbols};
use crate::sorted::{covering, within};

/// A rough average, to size a list by.
const BYTES_PER_JUMP: usize = 16;

pub(crate) struct Stretches<'a, B> {
    pub(crate) space: &'a Space,
    pub(crate) symbols: &'a Symbols,
    pub(crate) memory: &'a Memory<'a>,
    /// For a kernel or a module.
    pub(crate) rules: Option<&'a Rules<'a>>,
    /// In address order.
    pub(crate) bodies: &'a [BodyRange<'a, B>],
    pub(crate) calls: CallContext<'a>,
}

impl<B: Copy> Stretches<'_, B> {
    /// The kernel decodes from the start of a symbol, so only symbols start its stretches. A
    /// program has a boundary wherever a function or a part of one starts.
    pub(crate) fn ranges(&self) -> Vec<AddressRange> {
        let is_start = |symbol: &&RawSymbol| {
            symbol.is_code() && (self.rules.is_some() || symbol.kind != SymbolKind::Label)
        };
        let mut starts: Vec<Address> =
            self.symbols.list.iter().filter(is_start).map(|symbol| symbol.address).collect();
        if self.rules.is_none() {
            starts.extend(self.bodies.iter().map(|body| body.range.start));
            starts.extend(labels::outside_functions(self.symbols, |label| self.body_at(label).is_some()));
            starts.sort_unstable();
        }
        starts.dedup();
        let range = |(position, &start): (usize, &Address)| {
            let section = self.space.code_around(start)?;
            Some(AddressRange {
                start,
                end: starts.get(position + 1).map_or(section.end, |&next| section.end.min(next)),
            })
        };
        starts.iter().enumerate().filter_map(range).collect()
    }

    fn body_at(&self, address: Address) -> Option<&BodyRange<'_, B>> {
        covering(self.bodies, address, |body| body.range)
    }

    /// Decodes one of `ranges`, and names the body that it belongs to.
    pub(crate) fn decode(&self, range: AddressRange) -> ((Code, Option<B>), Findings) {
        let body = self.body_at(range.start);
        let aliases = self.symbols.at(range.start);
        let mut code = Code::new(range, self.space.arch);
        code.entry_offset = aliases.first().map_or(0, |symbol| symbol.entry_offset.into());
        code.refusal = self.rules.zip(aliases.first()).and_then(|(rules, symbol)| rules.refusal(symbol));
        if aliases.iter().any(|symbol| symbol.thumb) {
            code.refusal = Some(Refusal::Instruction);
        }
        let ends = aliases
            .iter()
            .filter(|symbol| symbol.size > 0)
            .map(|symbol| AddressRange::sized(range.start, symbol.size).end);
        let end =
            ends.chain(body.map(|body| body.range.end)).max().map_or(range.end, |end| end.min(range.end));
        code.has_ftrace_site = self.rules.map(|rules| rules.has_ftrace_site(AddressRange { end, ..range }));
        let is_bare_label = self.rules.is_none()
            && body.is_none()
            && aliases.iter().all(|alias| alias.kind == SymbolKind::Label);
        let is_table = |bytes| {
            aliases.iter().any(|alias| alias.is_object)
                || !labels::looks_like_code(self.space.arch, bytes, range.start)
        };
        let mut findings = Findings::default();
        match self.memory.bytes(AddressRange { end, ..range }) {
            Some(bytes) if is_bare_label && is_table(bytes) => code.padding = code.size,
            Some(bytes) => {
                let bytes = arch::without_alignment(self.space.arch, bytes);
                findings = self.scan(&mut code, bytes, body.map_or(&[range], |body| body.siblings));
            }
            None => code.refusal = Some(Refusal::NoCode),
        }
        ((code, body.map(|body| body.body)), findings)
    }

    /// Marks the instructions, jumps and bans of `bytes` in `code`, and returns its calls.
    /// `function` is all the ranges of its body.
    fn scan(&self, code: &mut Code, bytes: &[u8], function: &[AddressRange]) -> Findings {
        let (arch, range, start) = (self.space.arch, code.range(), code.address);
        let kind = if self.rules.is_some() { ProbeKind::Kprobe } else { ProbeKind::Uprobe };
        let patches = self.rules.map(|rules| &rules.patches);
        let mut bans = patches
            .map_or(Vec::new(), |patches| within(&patches.bans, range, |ban| ban.range.start).to_vec());
        let replaced = patches.map_or(&[][..], |patches| within(&patches.always_replaced, range, |&at| at));
        let mut flows = Vec::with_capacity(bytes.len() / BYTES_PER_JUMP);
        let mut calls = CallScan::new(self.calls, range, function);
        let mut decoded = 0;
        arch::decode(arch, kind, bytes, start, |instruction| {
            code.mark_instruction(instruction.offset);
            decoded = instruction.offset + instruction.length;
            let place = instruction.place(start);
            calls.add(&instruction, place);
            if let Some(kind) = instruction.flow {
                let is_inside = |target| function.iter().any(|range| range.contains(target));
                let leaves = matches!(kind, FlowKind::Jump(target) if !is_inside(target));
                flows.push(Flow { end: place.end, kind: if leaves { FlowKind::Leave } else { kind } });
            }
            if let Some(refusal) = instruction.refusal {
                match bans.last_mut() {
                    _ if replaced.binary_search(&place.start).is_ok() => {}
                    Some(last) if last.refusal == refusal && last.range.end == place.start => {
                        last.range.end = place.end
                    }
                    _ => bans.push(Ban { range: place, refusal }),
                }
            }
        });
        if arch == Arch::X86_64 {
            add_calls_after_mode_switch(&bytes[decoded..], start.plus(decoded as u64), &mut calls);
        }
        if let Some(patches) = patches {
            add_patched_flows(code, patches, &mut flows);
            bans.extend(patches.sequences_after_patching(start, bytes));
            if arch == Arch::X86_64 && bytes.starts_with(x86::ENDBR64) {
                extend_ban_to_endbr(start, &mut bans);
            }
        }
        code.padding = code.size - bytes.len() as u64;
        code.set_flows(&flows);
        code.set_bans(&bans);
        if arch == Arch::Arm64 {
            arch::addresses_used(arch, bytes, start).into_iter().for_each(|used| calls.add_constant(used));
        }
        calls.finish()
    }
}

/// Adds the calls in `rest`, at `start`, if decoding has stopped there at a switch from 32-bit code. No instruction
/// is marked, so none takes a probe: the kernel decodes from the symbol in one mode, and loses its place here.
fn add_calls_after_mode_switch(rest: &[u8], start: Address, calls: &mut CallScan<'_>) {
    let Some(length) = x86::switch_to_64_bits(rest, start) else { return };
    let start = start.plus(length as u64);
    arch::decode(Arch::X86_64, ProbeKind::Kprobe, &rest[length..], start, |instruction| {
        calls.add(&instruction, instruction.place(start));
    });
}

/// Adds the jumps that the file's instructions do not show, because the kernel patches them in or takes
/// them on a fault. Each replaces the flow that the file has at the same place.
fn add_patched_flows(code: &Code, patches: &Patches, flows: &mut Vec<Flow>) {
    let range = code.range();
    let end_of = |start: Address| {
        (1..=x86::LONGEST_INSTRUCTION as u64)
            .map(|n| start.plus(n))
            .find(|&next| code.starts_instruction(next))
    };
    let hidden = within(&patches.hidden_branches, range, |branch| branch.0).iter();
    let hidden = hidden
        .filter_map(|&(start, target)| Some(Flow { end: end_of(start)?, kind: FlowKind::Branch(target) }));
    let ends = AddressRange { start: range.start.plus(1), ..range };
    let added: Vec<Flow> =
        hidden.chain(within(&patches.optional_jumps, ends, |flow| flow.end).iter().copied()).collect();
    if !added.is_empty() {
        flows.retain(|flow| !added.iter().any(|other| other.end == flow.end));
        flows.extend(added);
        flows.sort_by_key(|flow| flow.end);
    }
}

/// The kernel moves a probe from a function's `endbr64`, at `start`, to the next instruction. So a ban on
/// that one holds for the `endbr64` too.
fn extend_ban_to_endbr(start: Address, bans: &mut Vec<Ban>) {
    let next = start.plus(x86::ENDBR64.len() as u64);
    if let Some(&Ban { refusal, .. }) = bans.iter().find(|ban| ban.range.contains(next)) {
        bans.push(Ban { range: AddressRange::sized(start, 1), refusal });
    }
}
