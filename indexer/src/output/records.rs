//! Turning the remaining drafts into records, by putting ids in place of their keys. This is left until a
//! batch is encoded, so that it runs on every thread and the records need not be kept.

use std::sync::Arc;

use probedex_schema::{
    Codegen, Declaration, Enumerator, Global, GlobalId, InstanceId, Member, PackedGlobals, TooWide, Type,
    Unit, Variable, VariableRows,
};

use super::qualifiers::without_qualifiers;
use crate::draft::{DraftGlobal, DraftObject, UnitNumber};
use crate::merge::{Function, Merged, MergedType};

/// The record of `function`. The rows of its variables are added to `variable_rows`.
pub(super) fn declaration(
    function: &Function,
    variable_rows: &mut VariableRows,
    merged: &Merged,
) -> Result<Declaration, TooWide> {
    let Function { id, first_instance, bodies, inlines, shares_code, ref draft, .. } = *function;
    let instances = first_instance..InstanceId(first_instance.0 + bodies + inlines);
    let variables = (0..).zip(draft.variables.with_names()).map(|(position, (name, variable))| Variable {
        position,
        name: name.into(),
        type_id: merged.types.id(variable.type_key.get()),
        line: variable.line,
        parameter: variable.parameter,
        nested: variable.nested,
    });
    let beyond_c = draft.beyond_c.as_deref();
    Ok(Declaration {
        id,
        object: draft.object,
        name: draft.name.clone(),
        scope: draft.scope.clone(),
        linkage_name: beyond_c.and_then(|facts| facts.linkage_name),
        file: merged.files.id(draft.file.get()),
        line: draft.line,
        returns: merged.types.id(draft.returns.get()),
        external: draft.external,
        first_instance,
        bodies,
        inlines,
        shares_code: shares_code.then_some(true),
        is_local: draft.is_local.then_some(true),
        language: draft.language,
        is_line_inferred: draft.is_line_inferred.then_some(true),
        ref_qualifier: draft.ref_qualifier,
        is_variadic: draft.is_variadic.then_some(true),
        held_by: beyond_c.and_then(|facts| facts.held_by.as_deref()).map(Into::into),
        was_inlined: draft.was_inlined,
        locals: variable_rows
            .pack(id, instances, variables, &draft.label_lines)?
            .with_signature(beyond_c.map_or(&[], |facts| &facts.signature)),
    })
}

pub(super) fn type_(
    &MergedType { id, ref draft, size, target, record, ref units, file, line }: &MergedType,
) -> Type {
    Type {
        id,
        kind: draft.kind,
        name: draft.name.clone(),
        spelling: draft.spelling.clone(),
        unqualified: without_qualifiers(&draft.spelling),
        size,
        target,
        count: draft.count,
        signed: draft.signed,
        declared: draft.declared,
        units: units.to_vec(),
        first_index: draft.first_index,
        stride: draft.stride,
        irregular: draft.irregular.then_some(true),
        address_space: draft.address_space,
        file,
        line: Some(line).filter(|&line| line > 0),
        record,
    }
}

pub(super) fn members(owner: &MergedType, merged: &Merged) -> impl Iterator<Item = Member> {
    (0..).zip(&owner.draft.members).map(|(position, member)| Member {
        owner: owner.id,
        position,
        name: member.name.clone(),
        type_id: merged.types.id(member.type_key),
        bit_offset: member.bit_offset,
        bit_size: member.bit_size,
        size: member.size,
        is_embedded: member.is_embedded.then_some(true),
    })
}

pub(super) fn enumerators(owner: &MergedType) -> impl Iterator<Item = Enumerator> {
    (0..).zip(&owner.draft.enumerators).map(|(position, (name, value))| Enumerator {
        owner: owner.id,
        position,
        name: name.clone(),
        value: *value,
    })
}

/// Some globals of `object`, with ids from `first` on.
pub(super) fn globals(
    object: &DraftObject,
    first: u32,
    drafts: &[(UnitNumber, Arc<DraftGlobal>)],
    merged: &Merged,
) -> impl Iterator<Item = Global> {
    (first..).zip(drafts).map(|(id, (home, global))| Global {
        id: GlobalId(id),
        object: object.record.id,
        unit: object.unit_id(*home),
        name: global.name.clone(),
        scope: global.scope.clone(),
        file: merged.files.id(global.file),
        line: global.line,
        type_id: merged.types.id(global.type_key),
        external: global.external,
        defined: global.defined,
        address: global.address(),
        location: merged.locations.of_global(global),
    })
}

/// The compile units of `object`, whose globals have ids from `first_global` on.
pub(super) fn units(object: &DraftObject, first_global: u32) -> impl Iterator<Item = Unit> {
    let mut compiled: Vec<(_, Codegen, bool)> = object
        .units
        .iter()
        .filter_map(|unit| Some((unit.number, unit.codegen?, unit.lacks_variables)))
        .collect();
    compiled.sort_unstable();
    compiled.dedup();
    // Pairs of a unit and the position of a global that it names, sorted.
    let mentions = &object.globals.mentions;
    compiled.into_iter().map(move |(number, codegen, lacks_variables)| {
        let rest = &mentions[mentions.partition_point(|&(unit, _)| unit < number)..];
        let own = rest.iter().take_while(|&&(unit, _)| unit == number);
        let globals = PackedGlobals::new(own.map(|&(_, position)| GlobalId(first_global + position)));
        let lacks_variables = lacks_variables.then_some(true);
        Unit { id: object.unit_id(number), object: object.record.id, codegen, globals, lacks_variables }
    })
}
