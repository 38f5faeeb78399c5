//! Sites in a body that several functions of the source share, because they compiled to the same code.

use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Declaration, Instance, InstanceId, NameHash};

use crate::error::Result;
use crate::sites::Candidate;
use crate::{SiteReason, Target};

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

impl Target<'_> {
    /// Every function whose entry is `address`. If several share the code, the one that it belongs to comes first.
    pub(crate) fn functions_entered_at(&self, address: Address) -> Result<Vec<Arc<Instance>>> {
        let instances = self.index.instances_entered_in(AddressRange::sized(address, 1))?.into_iter();
        let mut functions: Vec<_> =
            instances.filter(|instance| !instance.is_inlined()).map(Arc::new).collect();
        if functions.len() > 1 {
            let owner = self.code_at(address)?.and_then(|code| code.body);
            functions.sort_by_key(|function| Some(function.id) != owner);
        }
        Ok(functions)
    }

    /// The function that `symbol` names among those entered at `address`, or else the first of them.
    pub(crate) fn function_of_symbol(&self, symbol: &str, address: Address) -> Result<Option<Arc<Instance>>> {
        let functions = self.functions_entered_at(address)?;
        for function in functions.iter().skip(1) {
            if is_symbol_of(symbol, &*self.declaration(function.declaration)?) {
                return Ok(Some(function.clone()));
            }
        }
        Ok(functions.into_iter().next())
    }

    /// The body or bare symbol that `site` is in, and all that share its code, if there are several.
    fn sharing(&self, site: &Candidate) -> Result<Option<(Arc<Instance>, Sharers)>> {
        let function = match &site.scope {
            Some(scope) if scope.declaration.shares_code != Some(true) => None,
            Some(scope) => Some(scope.instance.body.unwrap_or(scope.instance.id)),
            None => self.code_at(site.point.address)?.and_then(|code| code.body),
        };
        let Some(function) = function.map(|id| self.instance(id)).transpose()? else { return Ok(None) };
        if self.declaration(function.declaration)?.shares_code != Some(true) {
            return Ok(None);
        }
        let entry = function.address;
        let sharers = self.caches.sharers.get(entry, || self.functions_entered_at(entry).map(Arc::from))?;
        Ok((sharers.len() > 1).then_some((function, sharers)))
    }

    /// The body that the code of `instance` is recorded under, which for shared code can be another function's.
    pub(crate) fn code_owner(&self, declaration: &Declaration, instance: &Instance) -> Result<InstanceId> {
        let own = instance.body.unwrap_or(instance.id);
        if declaration.shares_code != Some(true) {
            return Ok(own);
        }
        Ok(self.code_at(self.instance(own)?.address)?.and_then(|code| code.body).unwrap_or(own))
    }

    /// How far the DWARF at `site` is that of the function that was asked for.
    pub(crate) fn description(&self, site: &Candidate) -> Result<Description> {
        let Some(scope) = &site.scope else { return Ok(Description::Own) };
        let other_name = site.alias.as_deref().filter(|alias| !is_symbol_of(alias, &scope.declaration));
        // Format 1 does not tell an alias that the source asked for from a function that was folded.
        if let Some(alias) =
            other_name.filter(|_| self.index.format_version() < 2 && scope.instance.body.is_some())
        {
            let symbols = self.holders(scope.instance.address)?;
            if symbols.len() > 1 && symbols.iter().any(|symbol| symbol.name == alias) {
                return Ok(Description::Doubtful);
            }
        }
        Ok(match self.sharing(site)? {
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

    /// The names of the other functions that run the code of `site`, or of all if its own is not known.
    pub(crate) fn sharers_of(&self, site: &Candidate) -> Result<Vec<String>> {
        let Some((function, sharers)) = self.sharing(site)? else { return Ok(Vec::new()) };
        let is_known = site.scope.is_some() && self.description(site)? != Description::Doubtful;
        let mut names = Vec::new();
        for other in sharers.iter().filter(|other| other.id != function.id || !is_known) {
            names.push(self.declaration(other.declaration)?.qualified_name().into_owned());
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// Where functions that share code each have one of `candidates` at an address, one probe counts the
    /// calls of all. This keeps the one that has the most to record.
    pub(crate) fn keep_one_of_folded(&self, candidates: &mut [Candidate]) -> Result<()> {
        let mut shared = Vec::new();
        for (place, candidate) in candidates.iter().enumerate().filter(|(_, site)| site.obstacle.is_none()) {
            if let Some((function, _)) = self.sharing(candidate)? {
                shared.push((self.description(candidate)?, place, function.id));
            }
        }
        shared.sort_unstable();
        let mut probed = HashMap::<Address, InstanceId>::default();
        for (_, place, function) in shared {
            if *probed.entry(candidates[place].point.address).or_insert(function) != function {
                candidates[place].obstacle = Some(SiteReason::Folded);
            }
        }
        Ok(())
    }
}

/// The functions at one entry. A linker can fold thousands of empty ones together, so these are cached.
pub(crate) type Sharers = Arc<[Arc<Instance>]>;
