//! `FUNC%call`: the instructions that call a function.
//!
//! Such a site is the function's entry, seen one instruction early. So it keeps the point and the scope of
//! that entry, and its variables are the function's own parameters.

use compact_str::CompactString;
use probedex_schema::{Address, Call, CallNode, ImageKind, ObjectId, Point, SymbolKind};

use super::entries::entry_sites;
use super::rules::Finder;
use super::shared_code::function_of_symbol;
use crate::error::{Error, Result};
use crate::reason::SiteReason;
use crate::site::{CallInstruction, Placement, Site};
use crate::spec::FunctionSpec;
use crate::target::Target;

/// The direct calls that the target makes of the functions that `spec` names. The calls that these cannot
/// show are given as sites with an obstacle.
pub(crate) fn call_sites(finder: Finder<'_>, spec: &FunctionSpec, inlines: bool) -> Result<Vec<Site>> {
    let target = finder.target;
    if !target.index.has_calls()? {
        return Err(Error::NoCallGraph { is_old: target.has_old_index() });
    }
    let entries = match entry_sites(finder, spec, inlines) {
        Err(error @ (Error::NoSuchFunction { .. } | Error::InAnotherObject { .. })) => {
            let sites = calls_to_other_files(finder, spec)?;
            return if sites.iter().any(|site| site.call.is_some()) { Ok(sites) } else { Err(error) };
        }
        other => other?,
    };
    let mut sites = Vec::new();
    for entry in entries {
        match entry.obstacle {
            // A call of `f.part.0` is the second half of one that began elsewhere.
            Some(SiteReason::Continuation | SiteReason::Wrapper | SiteReason::Resolver) => sites.push(entry),
            _ if entry.is_inlined() => sites.push(Site { obstacle: Some(SiteReason::InlinedCall), ..entry }),
            _ => sites.extend(calls_of(finder, &entry)?),
        }
    }
    if sites.is_empty() { Err(Error::NeverCalled(spec.text.clone())) } else { Ok(sites) }
}

/// The same for the one body whose site is `entry`.
pub(crate) fn calls_of(finder: Finder<'_>, entry: &Site) -> Result<Vec<Site>> {
    let mut sites = Vec::new();
    add_calls(finder, entry, &nodes_at(finder.target, entry.point.address)?, &mut sites)?;
    Ok(sites)
}

/// The calls of a function that the target only imports. Its parameters are known if the index has its file.
fn calls_to_other_files(finder: Finder<'_>, spec: &FunctionSpec) -> Result<Vec<Site>> {
    let (target, mut sites) = (finder.target, Vec::new());
    let Some(name) = spec.name.as_literal().filter(|_| spec.file.is_none()) else { return Ok(sites) };
    let entry = |address, scope| Site {
        is_entry: true,
        alias: Some(CompactString::from(name)),
        ..Site::at(Point::first(address), scope, None)
    };
    for symbol in target.index.symbols_named(name)? {
        if let Some(address) = symbol.address.filter(|_| symbol.external && symbol.kind != SymbolKind::Data) {
            let scope =
                function_of_symbol(target, name, address)?.map(|body| target.scope_of(body)).transpose()?;
            add_calls(finder, &entry(address, scope), &nodes_at(target, address)?, &mut sites)?;
        }
    }
    let mut imports = target.index.call_nodes_named(name)?;
    imports.retain(|node| node.address.is_none());
    add_calls(finder, &entry(Address(0), None), &imports, &mut sites)?;
    Ok(sites)
}

/// The nodes of the function that starts at `entry`. They go by one of the names that it has.
pub(crate) fn nodes_at(target: &Target<'_>, entry: Address) -> Result<Vec<CallNode>> {
    let mut names = Vec::new();
    for function in target.functions_entered_at(entry)? {
        names.push(target.declaration(function.declaration)?.name.clone());
    }
    for symbol in target.index.symbol_names_in(probedex_schema::AddressRange::sized(entry, 1))? {
        names.extend(symbol.split('.').next().map(String::from));
    }
    // A label inside a function goes by that function's name.
    if let Some(body) = target.code_at(entry)?.and_then(|code| code.body) {
        names.push(target.declaration(target.instance(body)?.declaration)?.name.clone());
    }
    for name in names {
        let mut nodes = target.index.call_nodes_named(&name)?;
        nodes.retain(|node| node.address == Some(entry));
        if !nodes.is_empty() {
            return Ok(nodes);
        }
    }
    Ok(Vec::new())
}

/// Adds the target's calls of `nodes`, which all stand for the function at `entry`.
fn add_calls(finder: Finder<'_>, entry: &Site, nodes: &[CallNode], sites: &mut Vec<Site>) -> Result<()> {
    let (target, mut has_other_callers) = (finder.target, false);
    for node in nodes {
        for caller in target.index.possible_callers(node)? {
            for call in caller.calls().filter(|call| call.callee == node.id) {
                if caller.object == Some(target.object.id) {
                    sites.push(site_at_call(finder, entry, call)?);
                } else {
                    has_other_callers = true;
                }
            }
        }
    }
    let Some(node) = nodes.first() else { return Ok(()) };
    let mut miss = |reason| sites.push(Site { obstacle: Some(reason), ..entry.clone() });
    match node.address_taken {
        Some(true) => miss(SiteReason::AddressTaken),
        None => miss(SiteReason::AddressMayBeTaken),
        Some(false) => {}
    }
    // Whoever names a module and a function of the kernel wants that module's calls alone.
    let is_own = node.object == Some(target.object.id);
    if is_own && (has_other_callers || node.exported && !has_modules(target)?) {
        miss(SiteReason::CalledElsewhere);
    }
    Ok(())
}

/// Whether the index has a kernel with its modules, and so every caller that is known to exist.
fn has_modules(target: &Target<'_>) -> Result<bool> {
    Ok(target.index.image().kind == ImageKind::Kernel && target.index.has_object(ObjectId(1))?)
}

fn site_at_call(finder: Finder<'_>, entry: &Site, call: Call) -> Result<Site> {
    let obstacle = if call.kind.is_patched {
        Some(SiteReason::PatchedCall)
    } else if call.kind.is_conditional {
        Some(SiteReason::ConditionalCall)
    } else {
        finder.rules.refusal_at(call.address)?.map(SiteReason::Refused)
    };
    let call = Some(CallInstruction { address: call.address, is_tail: call.kind.is_tail, line: call.line });
    Ok(Site { call, obstacle, placement: Placement::AtPoint, ..entry.clone() })
}
