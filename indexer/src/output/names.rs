//! The list of every name that a function of an object goes by.

use std::borrow::Cow;

use foldhash::HashMap;
use probedex_schema::{FunctionNames, Instance, InstanceId, NameUses, Refusal, Role, SymbolKind};

use crate::draft::DraftObject;
use crate::merge::Merged;

fn with_entry(uses: NameUses, entry: &Instance) -> NameUses {
    let is_call = entry.role != Role::Continuation;
    NameUses {
        probeable: uses.probeable || is_call && entry.refusal.is_none(),
        probeable_at_boot: uses.probeable_at_boot || is_call && entry.refusal == Some(Refusal::InitText),
        ..uses
    }
}

pub(super) fn of(object: &DraftObject, merged: &Merged) -> Vec<FunctionNames> {
    let (id, all) = (object.record.id, &merged.declarations);
    let rest = &all[all.partition_point(|draft| draft.head.record.object < id)..];
    let mut names: Vec<(Cow<'_, str>, NameUses)> = Vec::new();
    let mut entries = HashMap::default();
    for declaration in rest.iter().map(|draft| &draft.head.record).take_while(|record| record.object == id) {
        let mut uses = NameUses { source: true, ..NameUses::default() };
        for id in (declaration.first_instance.0..).take(declaration.bodies as usize) {
            let entry = merged.instances.by_id(InstanceId(id));
            entries.entry(entry.address).or_insert((declaration, entry));
            uses = with_entry(uses, entry);
        }
        names.push((declaration.qualified_name(), uses));
    }
    for symbol in &object.symbols {
        let found = symbol.address.and_then(|address| entries.get(&address));
        let is_function = matches!(symbol.kind, SymbolKind::Function | SymbolKind::Implementation);
        if let Some((declaration, entry)) = found.filter(|_| is_function)
            && (declaration.name != symbol.name || declaration.scope.is_some())
        {
            names.push((
                symbol.name.as_str().into(),
                with_entry(NameUses { symbol: true, ..NameUses::default() }, entry),
            ));
        }
    }
    FunctionNames::of(id, names)
}
