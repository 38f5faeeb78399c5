//! `%return` in a program: a return probe where that is safe, and otherwise a probe on each return instruction.

use foldhash::HashSet;
use probedex_schema::{Exit, ExitKind, ReturnAddress};

use super::function_starts::starts_with_loop;
use crate::backend::tracefs::setup::Setup;
use crate::error::Result;
use crate::reason::{SiteReason, Unavailable};
use crate::site::{Placement, Site};
use crate::sites::ProbeRules;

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
fn waive_old_index(entry: &mut Site) {
    if entry.obstacle == Some(SiteReason::OldIndex) && entry.is_function_start() {
        entry.obstacle =
            entry.scope.as_ref().and_then(|scope| scope.instance.refusal).map(SiteReason::Refused);
    }
}

/// The sites for the returns of the functions that start at `entries`.
///
/// `lacks_globals` tells whether a return probe would miss a global or a
/// static that is wanted: only the program counter leads to those, and it is in the caller by then.
pub(super) fn choose_returns(
    setup: &Setup<'_>,
    mut entries: Vec<Site>,
    lacks_globals: impl Fn(&Site) -> Result<bool>,
) -> Result<Vec<Site>> {
    if setup.options.uretprobes {
        entries.iter_mut().for_each(waive_old_index);
        return Ok(entries);
    }
    // The kernel does not let `r:` and `p:` share an event, so one function can decide for several.
    let (mut functions, mut events_on_instructions) = (Vec::new(), HashSet::default());
    for mut entry in entries {
        let returns = returns_of(setup, &mut entry, &lacks_globals)?;
        let event = setup.event_stem(&entry)?;
        if returns.as_ref().is_some_and(|returns| !returns.suits_return_probe && returns.has_return()) {
            events_on_instructions.insert(event.clone());
        }
        functions.push((entry, returns, event));
    }
    let mut sites = Vec::with_capacity(functions.len());
    for (entry, returns, event) in functions {
        match returns {
            Some(returns) if !returns.suits_return_probe || events_on_instructions.contains(&event) => {
                for &exit in &returns.exits {
                    sites.push(at_exit(setup, &entry, exit, returns.return_address)?);
                }
            }
            _ => sites.push(entry),
        }
    }
    Ok(sites)
}

/// `None` if neither form can be had. Where `entry` does not show why yet, it gets an obstacle.
fn returns_of(
    setup: &Setup<'_>,
    entry: &mut Site,
    lacks_globals: impl Fn(&Site) -> Result<bool>,
) -> Result<Option<Returns>> {
    // That the first instruction takes no probe says nothing of the last.
    if !entry.is_function_start() || !matches!(entry.obstacle, None | Some(SiteReason::Refused(_))) {
        return Ok(None);
    }
    let (target, address) = (setup.target, entry.point.address);
    let code = target.code_at(address)?.filter(|code| code.address == address);
    let Some((exits, return_address)) = code.and_then(|code| code.exits().zip(code.return_address)) else {
        let is_old = target.has_old_index();
        entry.obstacle.get_or_insert(if is_old { SiteReason::OldIndex } else { SiteReason::UnknownReturns });
        return Ok(None);
    };
    if exits.is_empty() {
        entry.obstacle = Some(SiteReason::NeverReturns);
        return Ok(None);
    }
    let suits_return_probe = return_address == ReturnAddress::Replaceable
        && entry.obstacle.is_none()
        && !starts_with_loop(setup, entry)?
        && !lacks_globals(entry)?;
    Ok(Some(Returns { exits, return_address, suits_return_probe }))
}

fn at_exit(setup: &Setup<'_>, entry: &Site, exit: Exit, return_address: ReturnAddress) -> Result<Site> {
    let obstacle = match exit.kind {
        ExitKind::Return => setup.rules.refusal_at(exit.address)?.map(SiteReason::Refused),
        ExitKind::ConditionalReturn => Some(SiteReason::ConditionalReturn),
        ExitKind::SharedReturn => Some(SiteReason::SharedReturn),
        ExitKind::TailCall => Some(SiteReason::TailCall(return_address)),
    };
    Ok(Site { placement: Placement::ReturnInstruction(exit.address), obstacle, ..entry.clone() })
}

impl Returns {
    fn has_return(&self) -> bool {
        self.exits.iter().any(|exit| exit.kind == ExitKind::Return)
    }
}
