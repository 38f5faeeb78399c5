//! Finding the static or global variable that a name means.

use std::sync::Arc;

use probedex_schema::{Chain, Global, Location, ObjectId, Opaque, SymbolKind, Uniqueness, split_scope};

use super::operand::Origin;
use super::value::Value;
use super::{Here, Outcome, answer};
use crate::error::Result;
use crate::functions::scope_matches;
use crate::{ProbeKind, Target, Unavailable};

impl Target<'_> {
    fn globals_named(&self, name: &str) -> Result<Arc<[Global]>> {
        self.caches.globals.get(name.into(), || self.index.globals_named(name).map(Arc::from))
    }
}

impl Here<'_> {
    /// The globals and statics that the site's unit defines or declares.
    pub(crate) fn unit_globals(&self) -> Result<Vec<Global>> {
        let Some(scope) = self.site.scope.as_ref().filter(|_| self.has_dwarf()) else {
            return Ok(Vec::new());
        };
        self.target
            .unit(scope.instance.unit())?
            .globals
            .iter()
            .map(|&id| Ok(self.target.index.global(id)?))
            .collect()
    }

    /// Looks in the site's own unit, then in its object, then in the kernel.
    pub(crate) fn global(&self, path: &str) -> Outcome<Option<Value>> {
        let (wanted_scope, name) = split_scope(path);
        let all = self.target.globals_named(name)?;
        let scope = self.site.scope.as_ref().filter(|_| self.has_dwarf() && !all.is_empty());
        let unit = scope.map(|scope| self.target.unit(scope.instance.unit())).transpose()?;
        let function_scope = scope.and_then(|scope| scope.declaration.scope.as_deref()).unwrap_or_default();
        let rank = |global: &Global| {
            let is_mentioned =
                unit.as_ref().is_some_and(|unit| unit.globals.binary_search(&global.id).is_ok());
            // rustc puts a static in whichever unit it likes, and its path tells it from others.
            let is_shared = global.external || global.scope.is_some();
            let nearness = match () {
                () if is_mentioned => 3,
                () if is_shared && global.object == self.target.object.id => 2,
                () if is_shared && global.object == ObjectId(0) => 1,
                () => return None,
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
            let names = found
                .iter()
                .take(4)
                .map(|global| format!("{}::{name}", global.scope.as_deref().unwrap_or_default()));
            return Err(Unavailable::Ambiguous(format!(
                "several variables have that name: {}",
                names.collect::<Vec<_>>().join(", ")
            ))
            .into());
        };
        let is_definition = |other: &&Global| other.defined && other.external && other.scope == global.scope;
        let mut definitions = all.iter().filter(is_definition);
        let definition = definitions
            .clone()
            .find(|other| other.object == ObjectId(0))
            .or(definitions.next().filter(|_| definitions.next().is_none()));
        self.global_value(definition.filter(|_| !global.defined).unwrap_or(global)).map(Some)
    }

    fn global_value(&self, global: &Global) -> Outcome<Value> {
        let owner = Some(Origin::Object(global.object));
        let place = match (global.address, global.location) {
            (Some(address), _) if self.mode.kind == ProbeKind::Uprobe => {
                answer(self.live_address(address, Some(&global.name)))?
                    .map(|live| self.place_of(Location::Memory(live), Some(Origin::Bound)))
            }
            (Some(address), _) => Ok(self.place_of(Location::Memory(Chain::address(address)), owner)),
            (None, Some(location)) => {
                Ok(self.place_of(Location::clone(&*self.target.location(location)?), owner))
            }
            _ if global.defined => Err(Unavailable::OptimizedOut),
            _ => self.in_kernel(&global.name)?.ok_or(Unavailable::External),
        };
        Ok(Value { place, type_id: global.type_id, unit: global.unit, bit_size: None, local: None })
    }

    /// A lone module only declares the kernel's variables, and the kernel's index has their addresses.
    fn in_kernel(&self, name: &str) -> Result<Option<super::operand::Place>> {
        let Some(kernel) =
            self.target.kernel.filter(|_| self.target.kind() == probedex_schema::ImageKind::Module)
        else {
            return Ok(None);
        };
        let symbols = kernel.symbols_named(name)?;
        let symbol = symbols.iter().find(|symbol| {
            symbol.external && symbol.object == ObjectId(0) && symbol.uniqueness != Uniqueness::Ambiguous
        });
        Ok(symbol.and_then(|symbol| match (symbol.address, symbol.kind) {
            (Some(address), _) => {
                Some(self.place_of(Location::Memory(Chain::address(address)), Some(Origin::Kernel)))
            }
            (None, SymbolKind::PerCpu) => Some(self.place_of(Location::Opaque(Opaque::PerCpu), None)),
            _ => None,
        }))
    }
}
