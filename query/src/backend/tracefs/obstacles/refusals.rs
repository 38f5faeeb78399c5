//! Why an instruction takes no probe.
//!
//! An index of format 2 simply says. Format 1 does not record the instructions that a kernel takes a probe on
//! and then runs wrongly. It does have the length of each instruction and the jumps, which rule those out at
//! most places of a kernel, and most of this file works that out.

use std::sync::Arc;

use probedex_schema::{
    Address, AddressRange, Arch, Ban, Code, Features, FlowKind, ImageKind, Refusal, SymbolKind,
    optimized_probe_bans,
};

use crate::backend::tracefs::anchors::is_init_memory;
use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::target::{Cache, Target};

/// The most bytes between an arm64 load-exclusive and its store.
const EXCLUSIVE_WINDOW: u64 = 32 * 4;

/// What is worked out once for a stretch of code.
#[derive(Default)]
struct Doubts {
    /// The end of each jump and return, in order, and whether it depends on a condition.
    flows: Vec<(Address, bool)>,
    bans: Vec<Ban>,
    /// Whether a kernel's function may wait for an interrupt, use AVX or end its module.
    is_special: bool,
}

/// What is worked out once for a kernel.
#[derive(Clone, Copy)]
struct KernelDoubts {
    idle_text: Option<AddressRange>,
    misruns_register_calls: bool,
    misruns_signed_branches: bool,
}

/// The refusals in one target.
pub(super) struct Refusals<'a> {
    pub(super) target: &'a Target<'a>,
    doubts: Cache<Address, Arc<Doubts>>,
    kernel_doubts: Cache<(), KernelDoubts>,
}

impl<'a> Refusals<'a> {
    pub(super) fn new(target: &'a Target<'a>) -> Self {
        Self { target, doubts: Cache::default(), kernel_doubts: Cache::default() }
    }

    /// Why `address` takes no probe. That includes what an old index cannot show to be safe.
    pub(super) fn at(&self, address: Address) -> Result<Option<Refusal>> {
        let Some(code) = self.target.code_at(address)? else { return Ok(Some(Refusal::OutsideText)) };
        let refusal = code.refusal_at(address);
        if self.target.has_old_index() && matches!(refusal, None | Some(Refusal::InitText)) {
            return Ok(self.unrecorded_refusal(&code, address)?.or(refusal));
        }
        Ok(refusal)
    }

    /// Leaves `site` out if the index is too old to show that it is safe.
    pub(super) fn doubt_if_old(&self, site: &mut Site) -> Result<()> {
        if !self.target.has_old_index() {
            return Ok(());
        }
        let refusal = match site.obstacle {
            // An entry's verdict comes from the index, and not from `Self::at`.
            None | Some(SiteReason::Refused(Refusal::InitText)) => self.at(site.address())?,
            Some(SiteReason::Refused(refusal)) => Some(refusal),
            Some(_) => None,
        };
        match refusal {
            // A marker is a one-byte `nop`.
            Some(Refusal::OldIndex) if site.marker.is_some() => site.obstacle = None,
            Some(Refusal::OldIndex) => site.obstacle = Some(SiteReason::OldIndex),
            Some(refusal @ Refusal::BeforeJumpTarget) => site.obstacle = Some(SiteReason::Refused(refusal)),
            _ => {}
        }
        Ok(())
    }

    /// Why the instruction at `address` may take no probe, although format 1 has nothing against it.
    fn unrecorded_refusal(&self, code: &Code, address: Address) -> Result<Option<Refusal>> {
        let is_program = self.target.kind() == ImageKind::Program;
        let is_doubtful = match self.target.index.image().arch {
            Arch::X86_64 | Arch::I386 => {
                let doubts = self.doubts(code)?;
                if let Some(ban) = doubts.bans.iter().find(|ban| ban.range.contains(address)) {
                    return Ok(Some(ban.refusal));
                }
                let end = code.instruction_end(address);
                let flow = doubts.flows.binary_search_by_key(&end, |flow| flow.0).ok();
                let is_conditional = flow.map(|flow| doubts.flows[flow].1);
                if is_program {
                    // `pushf`, `syscall`, `rep` and AVX between them have every length.
                    flow.is_none()
                } else {
                    doubts.is_special && address != code.address
                        || self.kprobes_may_misrun(end.offset_from(address), is_conditional)?
                }
            }
            Arch::Arm64 => is_program && may_be_in_exclusive_sequence(code, address),
            _ => false,
        };
        Ok(is_doubtful.then_some(Refusal::OldIndex))
    }

    /// `is_conditional` is `None` for an instruction that is no jump or return.
    fn kprobes_may_misrun(&self, length: i64, is_conditional: Option<bool>) -> Result<bool> {
        let kernel = self.kernel_doubts()?;
        Ok(match (is_conditional, length) {
            // `cs call`.
            (None, 6) => true,
            // Too long for the kernel's copy.
            (None, 14..) => true,
            // `call *%rax`, `call *%r8`.
            (None, 2 | 3) => kernel.misruns_register_calls,
            // `jle`, `jg`.
            (Some(true), 2 | 6) => kernel.misruns_signed_branches,
            _ => false,
        })
    }

    fn doubts(&self, code: &Code) -> Result<Arc<Doubts>> {
        self.doubts.get(code.address, || {
            let flows = code.flows().map(|flow| (flow.end, matches!(flow.kind, FlowKind::Branch(_))));
            let mut doubts = Doubts { flows: flows.collect(), ..Doubts::default() };
            if self.target.kind() != ImageKind::Program {
                doubts.bans = optimized_probe_bans(code, &self.jumps_from_other_parts(code)?);
                // The kernel is compiled without AVX. The few functions that have it, for RAID and the
                // like, say so in their names.
                let has_avx =
                    self.target.holders(code.address)?.iter().any(|symbol| symbol.name.contains("avx"));
                let idles = self.kernel_doubts()?.idle_text.is_some_and(|text| text.contains(code.address));
                doubts.is_special = has_avx || idles || self.ends_module(code)?;
            }
            Result::Ok(Arc::new(doubts))
        })
    }

    /// Whether `code` is the last that stays loaded, and so may be [`Refusal::EndOfModule`].
    fn ends_module(&self, code: &Code) -> Result<bool> {
        let end = code.range().end;
        if self.target.kind() != ImageKind::Module || self.target.code_at(end)?.is_some() {
            return Ok(false);
        }
        let mut is_last = true;
        self.target.index.symbols_downward(
            AddressRange { start: end, end: self.target.object.end },
            |symbol| {
                let stays =
                    symbol.address.is_some_and(|address| !is_init_memory(&self.target.object, address));
                is_last = !(stays && matches!(symbol.kind, SymbolKind::Function | SymbolKind::Label));
                is_last
            },
        )?;
        Ok(is_last)
    }

    /// Where the other parts of its function, such as `f.cold`, jump to.
    fn jumps_from_other_parts(&self, code: &Code) -> Result<Vec<Address>> {
        let mut targets = Vec::new();
        let Some(body) = code.body else { return Ok(targets) };
        for part in self.target.instance(body)?.ranges().filter(|part| !code.range().contains(part.start)) {
            if let Some(other) = self.target.code_at(part.start)? {
                targets.extend(other.flows().filter_map(|flow| flow.kind.target()));
            }
        }
        Ok(targets)
    }

    fn kernel_doubts(&self) -> Result<KernelDoubts> {
        self.kernel_doubts.get((), || {
            let kernel = self.target.kernel_index();
            let address =
                |name| Result::Ok(kernel.symbols_named(name)?.first().and_then(|symbol| symbol.address));
            let idle_text = address("__cpuidle_text_start")?.zip(address("__cpuidle_text_end")?);
            // A release that is not known is taken for an old one.
            let version = Features::version_of(kernel.image().release.as_deref()).unwrap_or_default();
            // A kernel with retpolines calls a thunk instead of a register.
            let has_retpolines = address("__x86_indirect_thunk_rax")?.is_some();
            Result::Ok(KernelDoubts {
                idle_text: idle_text.map(|(start, end)| AddressRange { start, end }),
                misruns_register_calls: version < (6, 7) && !has_retpolines,
                misruns_signed_branches: version < (6, 0),
            })
        })
    }
}

/// Format 1 refuses the load and the store of a sequence, as it does some other instructions.
fn may_be_in_exclusive_sequence(code: &Code, address: Address) -> bool {
    let is_near = |ban: &Ban| {
        let distance = |edge: Address| edge.offset_from(address).unsigned_abs();
        ban.refusal == Refusal::Instruction
            && distance(ban.range.start).min(distance(ban.range.end)) <= EXCLUSIVE_WINDOW
    };
    address != code.address && code.bans().filter(is_near).count() >= 2
}
