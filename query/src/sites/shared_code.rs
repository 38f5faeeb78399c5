//! Sites in a body that several functions of the source share.
//!
//! GCC's `-fipa-icf` and a linker's `--icf` *fold* functions that compile to the same instructions into one
//! body, with a symbol for each. A probe there fires for all of them, and the DWARF may describe only one.

use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{Address, Declaration, Instance, InstanceId, NameHash};

use crate::error::Result;
use crate::reason::SiteReason;
use crate::site::Site;
use crate::target::{Sharers, Target};

/// How far the DWARF at a site describes the function that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Description {
    /// It is that function's.
    Own,
    /// The function was folded into another, and at most its declaration is left.
    Folded,
    /// It may be another function's, so none of it is used.
    Doubtful,
}

/// Whether `symbol` is that of the function, or of a clone of it.
fn is_symbol_of(symbol: &str, declaration: &Declaration) -> bool {
    let mut stems = symbol.match_indices('.').map(|(at, _)| &symbol[..at]).chain([symbol]);
    stems.any(|stem| {
        stem == declaration.name || Some(NameHash::of(stem.as_bytes())) == declaration.linkage_name
    })
}

/// The function that `symbol` names among those entered at `address`, or else the first of them.
pub(crate) fn function_of_symbol(
    target: &Target<'_>,
    symbol: &str,
    address: Address,
) -> Result<Option<Arc<Instance>>> {
    let functions = target.functions_entered_at(address)?;
    for function in functions.iter().skip(1) {
        if is_symbol_of(symbol, &*target.declaration(function.declaration)?) {
            return Ok(Some(function.clone()));
        }
    }
    Ok(functions.into_iter().next())
}

/// The body or bare symbol that `site` is in, and all that share its code, if there are several.
fn sharing(target: &Target<'_>, site: &Site) -> Result<Option<(Arc<Instance>, Sharers)>> {
    let function = match &site.scope {
        Some(scope) if scope.declaration.shares_code != Some(true) => None,
        Some(scope) => Some(scope.instance.body.unwrap_or(scope.instance.id)),
        None => target.code_at(site.point.address)?.and_then(|code| code.body),
    };
    let Some(function) = function.map(|id| target.instance(id)).transpose()? else { return Ok(None) };
    if target.declaration(function.declaration)?.shares_code != Some(true) {
        return Ok(None);
    }
    let sharers = target.sharers_at(function.address)?;
    Ok((sharers.len() > 1).then_some((function, sharers)))
}

/// The body that the code of `instance` is recorded under, which for shared code can be another function's.
pub(crate) fn code_owner(
    target: &Target<'_>,
    declaration: &Declaration,
    instance: &Instance,
) -> Result<InstanceId> {
    let own = instance.body.unwrap_or(instance.id);
    if declaration.shares_code != Some(true) {
        return Ok(own);
    }
    Ok(target.code_at(target.instance(own)?.address)?.and_then(|code| code.body).unwrap_or(own))
}

/// How far the DWARF at `site` is that of the function that was asked for.
pub(crate) fn description_of(target: &Target<'_>, site: &Site) -> Result<Description> {
    let Some(scope) = &site.scope else { return Ok(Description::Own) };
    let other_name = site.alias.as_deref().filter(|alias| !is_symbol_of(alias, &scope.declaration));
    // Format 1 does not tell an alias that the source asked for from a function that was folded.
    if let Some(alias) = other_name.filter(|_| target.has_old_index() && scope.instance.body.is_some()) {
        let symbols = target.holders(scope.instance.address)?;
        if symbols.len() > 1 && symbols.iter().any(|symbol| symbol.name == alias) {
            return Ok(Description::Doubtful);
        }
    }
    Ok(match sharing(target, site)? {
        Some(_) if other_name.is_some() => Description::Doubtful,
        // gold keeps the whole DWARF of every function that it folds.
        Some((function, sharers))
            if function.id != sharers[0].id && function.locations().next().is_none() =>
        {
            Description::Folded
        }
        _ => Description::Own,
    })
}

/// The other functions that run the code of `site`, because a compiler or a linker folded them into one.
/// Their calls are hits too. If it is not known which function the site is in, this names them all.
pub fn shared_with(target: &Target<'_>, site: &Site) -> Result<Vec<String>> {
    let Some((function, sharers)) = sharing(target, site)? else { return Ok(Vec::new()) };
    let is_known = site.scope.is_some() && description_of(target, site)? != Description::Doubtful;
    let mut names = Vec::new();
    for other in sharers.iter().filter(|other| other.id != function.id || !is_known) {
        names.push(target.declaration(other.declaration)?.qualified_name().into_owned());
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// Where functions that share code each have one of `sites` at an address, one probe counts the
/// calls of all. This keeps the one that has the most to record.
pub(crate) fn keep_one_of_folded(target: &Target<'_>, sites: &mut [Site]) -> Result<()> {
    let mut shared = Vec::new();
    for (position, site) in sites.iter().enumerate().filter(|(_, site)| site.obstacle.is_none()) {
        if let Some((function, _)) = sharing(target, site)? {
            shared.push((description_of(target, site)?, position, function.id));
        }
    }
    shared.sort_unstable();
    let mut probed = HashMap::<Address, InstanceId>::default();
    for (_, position, function) in shared {
        if *probed.entry(sites[position].point.address).or_insert(function) != function {
            sites[position].obstacle = Some(SiteReason::Folded);
        }
    }
    Ok(())
}
