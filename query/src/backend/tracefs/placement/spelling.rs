//! Where exactly the probe for a candidate goes, and how a definition writes that place.

use compact_str::CompactString;
use probedex_schema::{Arch, Codegen, Feature, Point, Refusal};

use super::{Resolver, Spot};
use crate::SiteReason;
use crate::arguments::Mode;
use crate::definition::ProbeKind;
use crate::error::Result;
use crate::sites::Candidate;
use crate::spec::{PlaceSpec, Position};

impl Resolver<'_> {
    /// Moves a probe on a function's entry to where it belongs.
    pub(crate) fn spot(&self, mut candidate: Candidate) -> Result<Spot> {
        if let Some(address) = candidate.return_instruction {
            return Ok(Spot { address, candidate });
        }
        let mut address = candidate.stand_in.unwrap_or(candidate.point.address);
        let scope = candidate
            .scope
            .as_ref()
            .filter(|_| candidate.is_function_start() && candidate.obstacle.is_none());
        let is_exact = matches!(
            self.spec.place,
            PlaceSpec::Address { .. } | PlaceSpec::Function(_, Position::Offset(_))
        );
        let Some(scope) = scope.filter(|_| !is_exact) else { return Ok(Spot { address, candidate }) };
        let target = self.target;
        if self.starts_with_loop(&candidate)? {
            candidate.obstacle = Some(SiteReason::StartsWithLoop);
            return Ok(Spot { address, candidate });
        }
        if target.index.image().arch == Arch::Ppc64le {
            address = address.plus(target.code_at(address)?.map_or(0, |code| code.entry_offset.into()));
        }
        let reads_frame = self.wants_variables && !self.mode.is_return && self.mode.kind != ProbeKind::Fprobe;
        if reads_frame
            && scope.instance.in_fixed_slots().next().is_some()
            && target.codegen(&scope.instance)? == Codegen::Unoptimized
            && let Some(end) = target.prologue_end(&scope.instance)?
            // A function that starts with a loop would fire on every round.
            && !target.graph(scope.instance.id)?.is_jump_target(end)
            && target.refusal_at(end)?.is_none()
        {
            (address, candidate.point) = (end, Point::first(end));
        }
        Ok(Spot { address, candidate })
    }

    /// Whether a jump leads back to `entry`. A kernel function starts with its ftrace site, which no loop includes.
    pub(super) fn starts_with_loop(&self, entry: &Candidate) -> Result<bool> {
        let Some(scope) = entry.scope.as_ref().filter(|_| self.mode.kind == ProbeKind::Uprobe) else {
            return Ok(false);
        };
        Ok(self.target.graph(scope.instance.id)?.is_jump_target(entry.point.address))
    }

    /// The place as the definition writes it.
    pub(crate) fn place(&self, spot: &Spot) -> Result<std::result::Result<CompactString, SiteReason>> {
        let (target, candidate, Mode { kind, is_return, .. }) = (self.target, &spot.candidate, self.mode);
        let needs_entry = is_return || kind == ProbeKind::Fprobe;
        let name = candidate.scope.as_ref().map_or("", |scope| &scope.declaration.name);
        let name = candidate.alias.as_deref().unwrap_or(name);
        let obstacle = match candidate.obstacle {
            Some(SiteReason::Continuation | SiteReason::Wrapper | SiteReason::Folded) => candidate.obstacle,
            _ if needs_entry && spot.is_inlined() => Some(SiteReason::Inlined),
            None if needs_entry && !candidate.is_function_start() => Some(SiteReason::NotAnEntry),
            None if is_return && kind != ProbeKind::Uprobe => {
                target.kernel_return_obstacle(candidate, name)?
            }
            obstacle => obstacle,
        };
        if let Some(obstacle) = obstacle {
            return Ok(Err(obstacle));
        }
        if kind == ProbeKind::Uprobe {
            let semaphore = candidate
                .marker
                .as_ref()
                .and_then(|marker| marker.semaphore)
                .map(|address| target.file_offset(address));
            return Ok(match (target.file_offset(spot.address), semaphore) {
                (_, Some(_)) if !target.has(Feature::Semaphores) => {
                    Err(SiteReason::Lacks(Feature::Semaphores))
                }
                (None, _) | (_, Some(None)) => Err(SiteReason::Refused(Refusal::NoCode)),
                (Some(offset), semaphore) => Ok(target.program_place(offset, semaphore.flatten())?),
            });
        }
        if kind == ProbeKind::Fprobe {
            return Ok(target.fprobe_place(candidate.point.address)?.ok_or(SiteReason::NoAnchor));
        }
        // At an offset from another symbol, the kernel does not ask what the function returns.
        let may_be_void = self.reads_return_value && target.may_refuse_return_value(candidate)?;
        let anchor = target.code_anchor(spot.address, name, self.options.clash_proof || may_be_void)?;
        Ok(match anchor {
            None => Err(SiteReason::NoAnchor),
            Some(anchor) if is_return && anchor.offset != 0 && !target.has(Feature::ReturnAtOffset) => {
                Err(SiteReason::Lacks(Feature::ReturnAtOffset))
            }
            Some(anchor) => Ok(target.kernel_place(&anchor)?),
        })
    }
}
