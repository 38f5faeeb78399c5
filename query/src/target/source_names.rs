//! The functions behind the names in an object's list of names.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{Declaration, split_scope};

use super::reader::Target;
use crate::error::Result;

type ByScope = HashMap<String, Vec<Arc<Declaration>>>;

/// Looks up many qualified names. The index finds functions without their scopes, and thousands of classes can
/// have a method of one name, so each such name is read once.
#[derive(Default)]
pub(crate) struct SourceNames(HashMap<String, ByScope>);

impl SourceNames {
    /// The functions of `target` that the source calls exactly `name`.
    pub(crate) fn functions(&mut self, target: &Target<'_>, name: &str) -> Result<Vec<Arc<Declaration>>> {
        let (scope, last) = split_scope(name);
        let namesakes = || {
            let found = target.index.declarations_named(last)?.into_iter();
            Result::Ok(found.filter(|found| found.object == target.object.id).map(Arc::new))
        };
        let Some(scope) = scope else {
            return Ok(namesakes()?.filter(|found| found.scope.is_none()).collect());
        };
        let by_scope = match self.0.entry(last.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let mut by_scope = ByScope::default();
                for found in namesakes()? {
                    by_scope.entry(found.scope.clone().unwrap_or_default()).or_default().push(found);
                }
                place.insert(by_scope)
            }
        };
        Ok(by_scope.get(scope).cloned().unwrap_or_default())
    }
}
