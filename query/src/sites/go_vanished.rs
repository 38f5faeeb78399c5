//! The calls of a Go function that no probe can see.
//!
//! Go's optimiser can merge all of an inlined call into the code around it. The test in `p.IsValid()` becomes the
//! caller's branch, and a second `lower(ch)` reuses the result of the first. Neither the DWARF nor the function table
//! then has any trace of the call, and with constant arguments this can happen to any function that is inlined.

use foldhash::HashSet;
use probedex_schema::GoConvention;

use super::calls::nodes_at;
use crate::error::Result;
use crate::languages::go::calls::call_around;
use crate::languages::go::names::is_exported;
use crate::reason::SiteReason;
use crate::site::{Scope, Site};
use crate::target::Target;

/// Adds a site that stands for the unseen calls of each function in `sites` that may have some. Unless the
/// spec `probes_copies`, those say themselves that inlined calls are missed.
pub(super) fn add_vanished_calls(
    target: &Target<'_>,
    sites: &mut Vec<Site>,
    probes_copies: bool,
) -> Result<()> {
    let (mut doubted, mut added) = (HashSet::default(), Vec::new());
    let in_go = || sites.iter().filter(|site| site.is_in_go());
    if !probes_copies {
        let copies = in_go().filter(|site| site.is_inlined()).filter_map(|site| site.scope.as_ref());
        doubted.extend(copies.map(|scope| scope.declaration.name.as_str()));
    }
    for site in in_go() {
        let Some(scope) = &site.scope else { continue };
        let name = scope.declaration.name.as_str();
        if !doubted.contains(name) && (site.is_inlined() || may_be_inlined(target, scope)?) {
            doubted.insert(name);
            added.push(Site { obstacle: Some(SiteReason::VanishedCalls), call: None, ..site.clone() });
        }
    }
    sites.extend(added);
    Ok(())
}

/// Whether the function of the body `scope` may be inlined somewhere, though the program has no copy of it.
///
/// The DWARF of a package says which of its functions it inlines itself. Of a call in another package nothing is left.
/// Only a function that calls nothing, and so has no stack check, can vanish from all of its callers, and one that some
/// instruction calls was too big to inline.
fn may_be_inlined(target: &Target<'_>, Scope { declaration, instance }: &Scope) -> Result<bool> {
    if let Some(was_inlined) = declaration.was_inlined {
        return Ok(was_inlined);
    }
    let is_leaf = call_around(target, instance.address)?
        .is_some_and(|call| call.stack_check == 0 && call.convention == GoConvention::Registers);
    let lacks_dwarf = || Result::Ok(target.unit(instance.unit())?.lacks_variables == Some(true));
    if !is_leaf || !(is_exported(&declaration.name) || lacks_dwarf()?) {
        return Ok(false);
    }
    for node in nodes_at(target, instance.address)? {
        let callers = target.index.possible_callers(&node)?;
        if callers.iter().any(|caller| caller.calls().any(|call| call.callee == node.id)) {
            return Ok(false);
        }
    }
    Ok(true)
}
