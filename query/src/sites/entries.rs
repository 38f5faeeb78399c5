//! The sites at which calls of a function start: one for each body and each inlined copy.

use foldhash::HashSet;
use probedex_schema::{Address, Point, Role, Symbol, SymbolKind, is_mangled};

use super::functions::find_functions;
use super::go_copies::find_start_of_copy;
use super::rules::Finder;
use super::shared_code::function_of_symbol;
use super::stack_checks::avoid_stack_checks;
use crate::error::{Error, Result};
use crate::reason::SiteReason;
use crate::site::{Scope, Site};
use crate::spec::FunctionSpec;
use crate::target::{CallsBegin, Target, innermost_at, line_at, where_calls_begin};

/// The entries of the functions that `spec` names, first from the DWARF and then from the symbol table.
pub(crate) fn entry_sites(finder: Finder<'_>, spec: &FunctionSpec, inlines: bool) -> Result<Vec<Site>> {
    let functions = find_functions(finder, spec)?;
    let mut sites = Vec::new();
    for declaration in &functions.declarations {
        let instances = finder.instances_of(declaration, inlines)?.into_iter();
        sites.extend(
            instances.map(|instance| entry_of(finder, Scope { declaration: declaration.clone(), instance })),
        );
    }
    add_symbols(finder, &functions.symbols, spec.name.as_literal().is_some(), &mut sites)?;

    // Whoever names `_ZN4ItemD0Ev` itself wants that variant of the destructor.
    let names_one_variant = spec.name.as_literal().is_some_and(is_mangled);
    for site in &mut sites {
        find_start_of_copy(finder, site)?;
        move_into_callers_loop(finder, site)?;
        let Some(scope) = &site.scope else { continue };
        if names_one_variant && scope.instance.role == Role::Wrapper {
            site.obstacle = finder.rules.refusal_at_entry(&scope.instance).map(SiteReason::Refused);
        } else if !names_one_variant && may_be_wrapper_in_old_index(finder.target, scope)? {
            site.obstacle = Some(SiteReason::OldIndex);
        }
    }
    if sites.is_empty() {
        Err(Error::OnlyInlined { name: spec.text.clone() })
    } else {
        avoid_stack_checks(finder, sites)
    }
}

/// Moves `entry`, if it is that of an inlined copy and lies outside the loop that makes the calls.
fn move_into_callers_loop(finder: Finder<'_>, entry: &mut Site) -> Result<()> {
    let Some(scope) = entry.scope.as_ref().filter(|_| entry.is_inlined() && !entry.is_in_go()) else {
        return Ok(());
    };
    match where_calls_begin(finder.target, &scope.instance)? {
        CallsBegin::AtEntry => {}
        CallsBegin::InLoop(start) => {
            entry.point = Point::first(start);
            entry.obstacle = finder.rules.refusal_at(start)?.map(SiteReason::Refused);
        }
        CallsBegin::InSeveralPlaces => entry.obstacle = Some(SiteReason::NoSingleStart),
    }
    Ok(())
}

/// The site at the entry of `scope`.
///
/// One call has to be one hit. GCC can split `foo` into a head and `foo.part.0`, and a C++ destructor has
/// variants that call each other. Only the piece where a call is counted is probed.
pub(crate) fn entry_of(finder: Finder<'_>, scope: Scope) -> Site {
    let Scope { declaration, instance } = &scope;
    let obstacle = match instance.role {
        Role::Continuation => Some(SiteReason::Continuation),
        Role::Wrapper => Some(SiteReason::Wrapper),
        Role::Call | Role::CallWithoutResult => {
            finder.rules.refusal_at_entry(instance).map(SiteReason::Refused)
        }
    };
    let (point, line) = (instance.entry(), declaration.file.map(|file| (file, declaration.line)));
    Site { is_entry: true, line, obstacle, ..Site::at(point, Some(scope), None) }
}

/// Adds a site for each of `symbols` whose address has none yet: an alias, or a function without DWARF.
/// `is_named` tells that the spec has no wildcard.
fn add_symbols(finder: Finder<'_>, symbols: &[Symbol], is_named: bool, sites: &mut Vec<Site>) -> Result<()> {
    let bodies = sites.iter().filter(|site| site.is_function_start());
    let mut seen: HashSet<Address> = bodies.map(|body| body.point.address).collect();
    for symbol in symbols {
        let Some(address) = symbol.address else { continue };
        if symbol.kind == SymbolKind::Resolver {
            // The symbol of an indirect function (IFUNC), such as glibc's `memcpy`, points to a resolver that
            // runs once, to pick an implementation. The DWARF can give the resolver that name too.
            sites.retain(|site| site.point.address != address);
            let implements =
                |other: &Symbol| other.kind == SymbolKind::Implementation && other.name == symbol.name;
            let resolver = site_at_symbol(finder, symbol, address, false)?;
            if !symbols.iter().any(implements) {
                sites.push(Site { obstacle: Some(SiteReason::Resolver), ..resolver });
            }
        } else if seen.insert(address) {
            sites.push(site_at_symbol(finder, symbol, address, is_named)?);
        }
    }
    Ok(())
}

/// The site at `symbol`, which is at `address`. `is_named` tells that it was asked for by its own name.
pub(crate) fn site_at_symbol(
    finder: Finder<'_>,
    symbol: &Symbol,
    address: Address,
    is_named: bool,
) -> Result<Site> {
    let mut site = match function_of_symbol(finder.target, &symbol.name, address)? {
        Some(instance) => entry_of(finder, finder.target.scope_of(instance)?),
        None => site_at_address(finder, address)?,
    };
    // Whoever names `f.part.0` itself wants that code.
    if is_named && site.obstacle == Some(SiteReason::Continuation) {
        site.obstacle = finder.rules.refusal_at(address)?.map(SiteReason::Refused);
        site.is_entry = !symbol.name.contains(".cold");
    }
    Ok(Site { alias: Some(symbol.name.as_str().into()), ..site })
}

/// The site at the instruction at `address`: a function's entry, or else a point in the innermost function there.
pub(super) fn site_at_address(finder: Finder<'_>, address: Address) -> Result<Site> {
    let Finder { target, rules, .. } = finder;
    if let Some(function) = target.function_entered_at(address)? {
        let obstacle = rules.refusal_at_entry(&function).map(SiteReason::Refused);
        return Ok(Site { obstacle, ..entry_of(finder, target.scope_of(function)?) });
    }
    let scope = innermost_at(target, address)?.map(|instance| target.scope_of(instance)).transpose()?;
    Ok(Site {
        line: line_at(target, address)?,
        ..Site::at(Point::last(address), scope, rules.refusal_at(address)?)
    })
}

/// Format 1 does not mark a deleting destructor, which mostly goes on to the plain one. Its symbol shows
/// which body that is. An inlined copy can be either.
fn may_be_wrapper_in_old_index(target: &Target<'_>, scope: &Scope) -> Result<bool> {
    if !target.has_old_index() || !scope.declaration.name.starts_with('~') {
        return Ok(false);
    }
    let is_deleting = |symbol: &Symbol| symbol.name.ends_with("D0Ev");
    if !scope.instance.is_inlined() {
        return Ok(target.holders(scope.instance.address)?.iter().any(is_deleting));
    }
    for body in target.index.instances_of(&scope.declaration, false)? {
        if target.holders(body.address)?.iter().any(is_deleting) {
            return Ok(true);
        }
    }
    Ok(false)
}
