//! Finding the static or global variable that a name means.

use std::sync::Arc;

use probedex_schema::{
    AddressOwner, AddressRange, Chain, Expr, Global, ImageKind, Location, ObjectId, Opaque, SymbolKind,
    Uniqueness, split_scope,
};

use super::context::SiteContext;
use super::outcome::{Outcome, answer};
use super::preemption::live_address;
use super::storage::Storage;
use super::types::type_size;
use super::value::Value;
use crate::error::Result;
use crate::reason::{Unavailable, shortlist};
use crate::target::scope_matches;

/// Where a global was found, the farthest from the site first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Nearness {
    Kernel,
    Object,
    Unit,
}

/// The globals and statics that the site's unit defines or declares.
pub(crate) fn unit_globals(context: &SiteContext<'_>) -> Result<Arc<[Global]>> {
    let scope = context.site.scope.as_ref().filter(|_| context.has_dwarf());
    scope.map_or(Ok(Arc::default()), |scope| context.target.unit_globals(scope.instance.unit()))
}

/// The global that `path`, such as `jiffies` or `ns::count`, means at the site. The innermost namespace around
/// the site's function wins, and then the site's own unit, its object and the kernel, in that order.
pub(crate) fn find_global(context: &SiteContext<'_>, path: &str) -> Outcome<Option<Value>> {
    let (wanted_scope, name) = split_scope(path);
    let all = context.target.globals_named(name)?;
    let scope = context.site.scope.as_ref().filter(|_| context.has_dwarf() && !all.is_empty());
    let of_unit = scope.map(|scope| context.target.global_ids(scope.instance.unit())).transpose()?;
    let function_scope = scope.and_then(|scope| scope.declaration.scope.as_deref()).unwrap_or_default();
    let rank = |global: &Global| {
        let is_mentioned = of_unit.as_ref().is_some_and(|ids| ids.binary_search(&global.id).is_ok());
        // rustc puts a static in whichever unit it likes, and its path tells it from others.
        let is_shared = global.external || global.scope.is_some();
        let nearness = if is_mentioned {
            Nearness::Unit
        } else if is_shared && global.object == context.target.object.id {
            Nearness::Object
        } else if is_shared && global.object == ObjectId(0) {
            Nearness::Kernel
        } else {
            return None;
        };
        let scope = global.scope.as_deref().unwrap_or_default();
        let encloses = scope.is_empty()
            || function_scope
                .strip_prefix(scope)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
        scope_matches(global.scope.as_deref(), wanted_scope)
            .then_some((encloses.then_some(scope.len()), nearness))
    };
    let Some(best) = all.iter().filter_map(rank).max() else { return Ok(None) };
    let mut found: Vec<&Global> = all.iter().filter(|global| rank(global) == Some(best)).collect();
    found.dedup_by_key(|global| (global.address, global.location));
    let [global] = found[..] else {
        let names =
            found.iter().map(|global| format!("{}::{name}", global.scope.as_deref().unwrap_or_default()));
        return Err(Unavailable::Ambiguous(format!(
            "several variables have that name: {}",
            shortlist(&names.collect::<Vec<_>>(), 4)
        ))
        .into());
    };
    // An `extern` declaration stands for the definition in the vmlinux, or else for the only one there is.
    let is_definition = |other: &&Global| other.defined && other.external && other.scope == global.scope;
    let mut definitions = all.iter().filter(is_definition);
    let definition = definitions
        .clone()
        .find(|other| other.object == ObjectId(0))
        .or(definitions.next().filter(|_| definitions.next().is_none()));
    global_value(context, definition.filter(|_| !global.defined).unwrap_or(global)).map(Some)
}

fn global_value(context: &SiteContext<'_>, global: &Global) -> Outcome<Value> {
    // With `-g1`, GCC lists the external variables without their types.
    if global.type_id.is_none() && !context.has_dwarf() {
        return Err(context.no_debug_info().into());
    }
    let owner = AddressOwner::Object(global.object);
    let storage = match (global.address, global.location) {
        (Some(address), _) if context.target.kind() == ImageKind::Program => {
            answer(live_address(context.target, address, Some(&global.name)))?
                .map(|live| Storage::new(Location::Memory(live), AddressOwner::Bound))
        }
        (Some(address), _) => Ok(Storage::new(Location::Memory(Chain::address(address)), owner)),
        (None, Some(location)) => {
            let storage = Storage::new(Location::clone(&*context.target.location(location)?), owner);
            if let Ok(Expr::ThisCpu(pointer)) = storage.address()
                && let Expr::PerCpuAddress(start, _) = *pointer
            {
                let size = answer(type_size(context.target, global.type_id, global.unit))?.ok().flatten();
                context
                    .target
                    .note_per_cpu_variable(&global.name, AddressRange::sized(start, size.unwrap_or(1)))?;
            }
            Ok(storage)
        }
        _ if global.defined => Err(Unavailable::OptimizedOut),
        _ => in_kernel(context, &global.name)?.ok_or(Unavailable::External),
    };
    Ok(Value::new(storage, global.type_id, global.unit))
}

/// A lone module only declares the kernel's variables, and the kernel's index has their addresses.
fn in_kernel(context: &SiteContext<'_>, name: &str) -> Result<Option<Storage>> {
    let Some(kernel) = context.target.kernel.filter(|_| context.target.kind() == ImageKind::Module) else {
        return Ok(None);
    };
    let symbols = kernel.symbols_named(name)?;
    let symbol = symbols.iter().find(|symbol| {
        symbol.external && symbol.object == ObjectId(0) && symbol.uniqueness != Uniqueness::Ambiguous
    });
    Ok(symbol.and_then(|symbol| match (symbol.address, symbol.kind) {
        (Some(address), _) => {
            Some(Storage::new(Location::Memory(Chain::address(address)), AddressOwner::Kernel))
        }
        (None, SymbolKind::PerCpu) => {
            Some(Storage::new(Location::Opaque(Opaque::PerCpu), AddressOwner::Target))
        }
        _ => None,
    }))
}
