//! `%return` in a program: a return probe where that is safe, and otherwise a probe on each return instruction.

use foldhash::HashSet;
use probedex_schema::{Exit, ExitKind, ReturnAddress};

use super::{Resolver, Spot};
use crate::arguments::Here;
use crate::definition::ProbeKind;
use crate::error::Result;
use crate::sites::Candidate;
use crate::{SiteReason, Unavailable};

/// The ways in which one function's returns can be seen.
struct Returns {
    exits: Vec<Exit>,
    return_address: ReturnAddress,
    /// Whether a return probe is safe, fires once for each call, and can read all that is asked for.
    suits_return_probe: bool,
}

/// Whether a value can be read at a return instruction, though a return probe lacks it for `reason`.
pub(crate) fn needs_return_instruction(reason: &Unavailable) -> bool {
    matches!(reason, Unavailable::NoLoadAddress(_))
}

/// Whoever asks for `r:` probes regardless has taken on more risk than an old index adds.
fn waive_old_index(entry: &mut Candidate) {
    if entry.obstacle == Some(SiteReason::OldIndex) && entry.is_function_start() {
        entry.obstacle =
            entry.scope.as_ref().and_then(|scope| scope.instance.refusal).map(SiteReason::Refused);
    }
}

impl Resolver<'_> {
    /// The candidates of the spec, for the arguments that it names.
    pub(super) fn candidates(&self) -> Result<Vec<Candidate>> {
        self.candidates_for(|here| {
            let omitted = here.arguments(&self.spec.arguments, 0)?.omitted;
            Ok(omitted.iter().any(|omission| needs_return_instruction(&omission.reason)))
        })
    }

    /// The candidates of the spec. `lacks_globals` tells whether a return probe would miss a global or a
    /// static that is wanted: only the program counter leads to those, and it is in the caller by then.
    pub(crate) fn candidates_for(
        &self,
        lacks_globals: impl Fn(&Here<'_>) -> Result<bool>,
    ) -> Result<Vec<Candidate>> {
        let mut entries = self.target.candidates(self.spec, self.options)?;
        if !self.mode.is_return || self.mode.kind != ProbeKind::Uprobe {
            return Ok(entries);
        }
        if self.options.uretprobes {
            entries.iter_mut().for_each(waive_old_index);
            return Ok(entries);
        }
        // The kernel does not let `r:` and `p:` share an event, so one function can decide for several.
        let (mut functions, mut events_on_instructions) = (Vec::new(), HashSet::default());
        for mut entry in entries {
            let returns = self.returns_of(&mut entry, &lacks_globals)?;
            let spot = Spot { address: entry.point.address, candidate: entry };
            let event = self.event_stem(&spot)?;
            if returns.as_ref().is_some_and(|returns| !returns.suits_return_probe && returns.has_return()) {
                events_on_instructions.insert(event.clone());
            }
            functions.push((spot.candidate, returns, event));
        }
        let mut candidates = Vec::with_capacity(functions.len());
        for (entry, returns, event) in functions {
            match returns {
                Some(returns) if !returns.suits_return_probe || events_on_instructions.contains(&event) => {
                    for &exit in &returns.exits {
                        candidates.push(self.at_exit(&entry, exit, returns.return_address)?);
                    }
                }
                _ => candidates.push(entry),
            }
        }
        Ok(candidates)
    }

    /// `None` if neither form can be had. Where `entry` does not show why yet, it gets an obstacle.
    fn returns_of(
        &self,
        entry: &mut Candidate,
        lacks_globals: impl Fn(&Here<'_>) -> Result<bool>,
    ) -> Result<Option<Returns>> {
        // That the first instruction takes no probe says nothing of the last.
        if !entry.is_function_start() || !matches!(entry.obstacle, None | Some(SiteReason::Refused(_))) {
            return Ok(None);
        }
        let (target, address) = (self.target, entry.point.address);
        let code = target.code_at(address)?.filter(|code| code.address == address);
        let Some((exits, return_address)) = code.and_then(|code| code.exits().zip(code.return_address))
        else {
            let is_old = target.index.format_version() < 2;
            entry.obstacle.get_or_insert(if is_old {
                SiteReason::OldIndex
            } else {
                SiteReason::UnknownReturns
            });
            return Ok(None);
        };
        if exits.is_empty() {
            entry.obstacle = Some(SiteReason::NeverReturns);
            return Ok(None);
        }
        let suits_return_probe = return_address == ReturnAddress::Replaceable
            && entry.obstacle.is_none()
            && !self.starts_with_loop(entry)?
            && !lacks_globals(&Here::new(target, entry, address, self.mode, self.wants_variables)?)?;
        Ok(Some(Returns { exits, return_address, suits_return_probe }))
    }

    fn at_exit(&self, entry: &Candidate, exit: Exit, return_address: ReturnAddress) -> Result<Candidate> {
        let obstacle = match exit.kind {
            ExitKind::Return => self.target.refusal_at(exit.address)?.map(SiteReason::Refused),
            ExitKind::ConditionalReturn => Some(SiteReason::ConditionalReturn),
            ExitKind::SharedReturn => Some(SiteReason::SharedReturn),
            ExitKind::TailCall => Some(SiteReason::TailCall(return_address)),
        };
        Ok(Candidate { return_instruction: Some(exit.address), obstacle, ..entry.clone() })
    }
}

impl Returns {
    fn has_return(&self) -> bool {
        self.exits.iter().any(|exit| exit.kind == ExitKind::Return)
    }
}
