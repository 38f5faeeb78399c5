//! The list of every name that a function of an object goes by, which globs search.

use std::borrow::Cow;

use foldhash::HashMap;
use probedex_schema::{FunctionNames, NameUses, Refusal, Role, SymbolKind, join_scope};

use crate::draft::{DraftInstance, DraftObject};
use crate::merge::{Instances, Merged};

/// Adds to the `uses` of a name that it has `body`.
fn with_body(uses: NameUses, body: &DraftInstance) -> NameUses {
    let is_call = body.role != Role::Continuation;
    NameUses {
        probeable: uses.probeable || is_call && body.refusal.is_none(),
        probeable_at_boot: uses.probeable_at_boot || is_call && body.refusal == Some(Refusal::InitText),
        ..uses
    }
}

/// The names that the source gives to the functions of `object`, and the symbols that give them other names.
pub(super) fn of(object: &DraftObject, merged: &Merged, instances: &Instances) -> Vec<FunctionNames> {
    let (id, all) = (object.record.id, &merged.functions);
    let rest = &all[all.partition_point(|function| function.draft.object < id)..];
    let mut names: Vec<(Cow<'_, str>, NameUses)> = Vec::new();
    let mut bodies_by_address = HashMap::default();
    for function in rest.iter().take_while(|function| function.draft.object == id) {
        let mut uses = NameUses { source: true, ..NameUses::default() };
        for body in function.body_ids().map(|id| instances.draft(id)) {
            bodies_by_address.entry(body.address).or_insert((&*function.draft, body));
            uses = with_body(uses, body);
        }
        names.push((join_scope(function.draft.scope.as_deref(), &function.draft.name), uses));
    }
    for symbol in &object.symbols {
        let found = symbol.address.and_then(|address| bodies_by_address.get(&address));
        if let Some((function, body)) = found
            && matches!(symbol.kind, SymbolKind::Function | SymbolKind::Implementation)
            && (function.name != symbol.name || function.scope.is_some())
        {
            let uses = with_body(NameUses { symbol: true, ..NameUses::default() }, body);
            names.push((symbol.name.as_str().into(), uses));
        }
    }
    FunctionNames::of(id, names)
}
