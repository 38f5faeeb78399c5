//! What tells a C++ function from others of its name, beyond its variables.

use foldhash::HashMap;
use probedex_schema::RefQualifier;

use super::Walk;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::names::{lambdas, templates};
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::{Entry, EntryId, Units};
use crate::sources::dwarf::reader::type_entries::ref_qualifier;

/// All of it is empty for a function in another language.
#[derive(Clone, Copy, Default, Hash, PartialEq, Eq)]
pub(super) struct CxxFacts<'u> {
    pub(super) ref_qualifier: Option<RefQualifier>,
    pub(super) is_variadic: bool,
    /// The variable that holds the lambda whose body it is.
    pub(super) held_by: Option<&'u [u8]>,
}

/// For each scope that has been searched, its first variable of each type.
pub(super) type VariablesByType<'u> = HashMap<EntryId, HashMap<EntryId, Entry<'u>>>;

fn first_variables<'u>(scope: Entry<'u>, units: &'u dyn Units) -> Result<HashMap<EntryId, Entry<'u>>> {
    let (mut found, mut blocks) = (HashMap::<EntryId, Entry<'u>>::default(), vec![scope]);
    while let Some(block) = blocks.pop() {
        for child in block.children() {
            match child.tag() {
                gimli::DW_TAG_lexical_block => blocks.push(child),
                gimli::DW_TAG_variable if child.has(At::Name) && !child.flag(At::Artificial) => {
                    let mut own_type = child.type_(units)?;
                    if let Some(qualified) = own_type.filter(|own| own.tag() == gimli::DW_TAG_const_type) {
                        own_type = qualified.type_(units)?;
                    }
                    let Some(own_type) = own_type else { continue };
                    let first = found.entry(own_type.id()).or_insert(child);
                    if child.number(At::DeclLine) < first.number(At::DeclLine) {
                        *first = child;
                    }
                }
                _ => {}
            }
        }
    }
    Ok(found)
}

impl<'u> Walk<'u> {
    /// Whether `function` is written in C++. A unit that dwz has made names no language.
    pub(super) fn is_cxx(&self, function: Entry<'u>) -> bool {
        function.unit.language.or(self.unit.language).is_some_and(templates::is_cxx)
    }

    /// The class of the lambda whose body `function` is.
    pub(super) fn lambda_of(&self, function: Entry<'u>) -> Result<Option<Entry<'u>>> {
        if self.is_cxx(function) { lambdas::class_of(function, self.units) } else { Ok(None) }
    }

    pub(super) fn cxx_facts(&mut self, function: Entry<'u>) -> Result<CxxFacts<'u>> {
        if !self.is_cxx(function) {
            return Ok(CxxFacts::default());
        }
        let declared = function.declaration(self.units)?;
        let is_variadic =
            declared.children().any(|child| child.tag() == gimli::DW_TAG_unspecified_parameters);
        let held_by = self.lambda_of(function)?.map(|class| self.holder_of(class)).transpose()?.flatten();
        Ok(CxxFacts { ref_qualifier: ref_qualifier(declared), is_variadic, held_by })
    }

    /// The `add` of `auto add = [](int n) { … };`, where `class` is that of the lambda.
    fn holder_of(&mut self, class: Entry<'u>) -> Result<Option<&'u [u8]>> {
        let mut around = std::iter::successors(class.parent(), |entry| entry.parent());
        let scope =
            around.find(|entry| entry.tag() != gimli::DW_TAG_lexical_block).unwrap_or(class.unit.root());
        if !self.variables_by_type.contains_key(&scope.id()) {
            self.variables_by_type.insert(scope.id(), first_variables(scope, self.units)?);
        }
        // A variable that is declared further down has only a copy.
        let is_initialized_by_it =
            |variable: &&Entry<'u>| variable.number(At::DeclLine) <= class.number(At::DeclLine);
        let variable = self.variables_by_type[&scope.id()].get(&class.id()).filter(is_initialized_by_it);
        variable.map_or(Ok(None), |variable| variable.string(At::Name))
    }
}
