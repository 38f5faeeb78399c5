//! A function as the source declares it: its name, and its variables in order.

use std::rc::Rc;

use probedex_schema::{Language, NameHash, SignatureItem};
use smallvec::SmallVec;

use super::Walk;
use super::results::is_result;
use crate::draft::{BeyondC, DraftDeclaration, DraftVariable, DraftVariables, Key};
use crate::input::{mangling, text};
use crate::languages::go;
use crate::sources::dwarf::Result;
use crate::sources::dwarf::names::{self, lambdas, templates};
use crate::sources::dwarf::reader::attribute::At;
use crate::sources::dwarf::reader::entry::Entry;

#[derive(Clone, Copy)]
pub(super) struct DeclaredVariable<'u> {
    pub(super) entry: Entry<'u>,
    /// Whether it is in an inner block.
    pub(super) nested: bool,
}

pub(super) struct Signature<'u> {
    pub(super) key: Key,
    /// The entry that every copy of the function refers to.
    pub(super) origin: Entry<'u>,
    /// In the order of their entries.
    pub(super) variables: SmallVec<[DeclaredVariable<'u>; 6]>,
    /// The positions of the outermost variables that have a location here.
    pub(super) located: Vec<u32>,
    /// The lines of its labels.
    labels: Vec<u32>,
    pub(super) file: Option<Key>,
    pub(super) line: u32,
    pub(super) column: Option<u64>,
    /// Whether it is the body of a lambda that is no template, and so cannot name itself.
    pub(super) is_plain_lambda: bool,
}

impl Signature<'_> {
    pub(super) fn position_of(&self, variable: Entry<'_>) -> Option<usize> {
        self.variables.binary_search_by_key(&variable.id(), |declared| declared.entry.id()).ok()
    }
}

/// Whether `entry` is a variable of the function's own that a user could name. Compilers add
/// others, such as `__func__`.
pub(super) fn is_own_variable(entry: Entry<'_>) -> bool {
    match entry.tag() {
        gimli::DW_TAG_formal_parameter => true,
        gimli::DW_TAG_variable => {
            entry.has(At::Name) && !entry.has(At::Declaration) && !entry.flag(At::Artificial)
        }
        _ => false,
    }
}

/// Adds the variables and the labels in `scope` to `signature`.
fn gather<'u>(scope: Entry<'u>, nested: bool, signature: &mut Signature<'u>) {
    for entry in scope.children() {
        match entry.tag() {
            gimli::DW_TAG_lexical_block => gather(entry, true, signature),
            gimli::DW_TAG_GNU_formal_parameter_pack => gather(entry, nested, signature),
            gimli::DW_TAG_label => {
                signature.labels.extend(entry.number(At::DeclLine).map(|line| line as u32))
            }
            _ if is_own_variable(entry) && !entry.has(At::AbstractOrigin) => {
                signature.variables.push(DeclaredVariable { entry, nested })
            }
            _ => {}
        }
    }
}

/// GCC 12 names neither a pack nor its parameters, so they become `pack1`, `pack2` and so on.
fn name_in_pack(parameter: Entry<'_>) -> Option<String> {
    let pack = parameter.parent().filter(|parent| parent.tag() == gimli::DW_TAG_GNU_formal_parameter_pack)?;
    Some(format!("pack{}", parameter.index - pack.index))
}

impl<'u> Walk<'u> {
    /// The signature of the function that `instance` is code of.
    pub(super) fn signature(&mut self, instance: Entry<'u>) -> Result<Rc<Signature<'u>>> {
        let origin = instance.origin(self.units)?;
        if let Some(known) = self.signatures.get(&origin.id()) {
            return Ok(known.clone());
        }
        // GCC says where a lambda is only for its class.
        let lambda = self.lambda_of(origin)?;
        let has_line = origin.giver_of(At::DeclLine, self.units)?.has(At::DeclLine);
        let written = lambda.filter(|_| !has_line).unwrap_or(origin);
        let mut signature = Signature {
            key: Key::NONE,
            origin,
            variables: SmallVec::new(),
            located: Vec::new(),
            labels: Vec::new(),
            file: self.declaring_file(written)?,
            line: self.declared_line(written)?,
            is_plain_lambda: lambda.is_some()
                && self.inherited_string(origin, At::Name)? == Some(b"operator()")
                && !templates::has_arguments(origin),
            column: origin.giver_of(At::DeclColumn, self.units)?.number(At::DeclColumn),
        };
        gather(origin, false, &mut signature);
        let is_located = |v: &DeclaredVariable<'_>| {
            !v.nested && (v.entry.has(At::Location) || v.entry.has(At::ConstValue))
        };
        signature.located =
            (0..).zip(&signature.variables).filter(|(_, v)| is_located(v)).map(|(n, _)| n).collect();
        signature.key = self.declare(&signature, &[], Vec::new())?;
        Ok(self.signatures.entry(origin.id()).or_insert(Rc::new(signature)).clone())
    }

    /// See [`Declaration::was_inlined`](probedex_schema::Declaration::was_inlined).
    fn was_inlined(&self, origin: Entry<'u>) -> Result<Option<bool>> {
        if self.draft.language != Some(Language::Go) {
            return Ok(None);
        } else if origin.has(At::Inline) {
            return Ok(Some(true));
        }
        let producer = self.unit.root().string(At::Producer)?.unwrap_or_default();
        Ok((!go::inlines(producer)).then_some(false))
    }

    /// The file in which `entry` is declared.
    pub(super) fn declaring_file(&mut self, entry: Entry<'u>) -> Result<Option<Key>> {
        self.file(entry.giver_of(At::DeclFile, self.units)?, At::DeclFile)
    }

    /// The file that an attribute of `entry` names.
    pub(super) fn file(&mut self, entry: Entry<'u>, at: At) -> Result<Option<Key>> {
        entry.number(at).map_or(Ok(None), |number| self.files.key(entry.unit, number, &mut self.pool.files))
    }

    pub(super) fn declared_line(&self, entry: Entry<'u>) -> Result<u32> {
        Ok(entry.giver_of(At::DeclLine, self.units)?.number(At::DeclLine).unwrap_or(0) as u32)
    }

    pub(super) fn inherited_string(&self, entry: Entry<'u>, at: At) -> Result<Option<&'u [u8]>> {
        entry.giver_of(at, self.units)?.string(at)
    }

    /// Makes sure that the pool has the function, with `extra` variables that one copy adds. `items` are
    /// its parameters and results, where the order of its variables does not show them.
    pub(super) fn declare(
        &mut self,
        signature: &Signature<'u>,
        extra: &[DeclaredVariable<'u>],
        items: Vec<SignatureItem>,
    ) -> Result<Key> {
        let (origin, units) = (signature.origin, self.units);
        let linkage_name = self.inherited_string(origin, At::LinkageName)?;
        let name = templates::whole_name(origin.giver_of(At::Name, units)?, units)?;
        let name = name.as_deref().or(linkage_name).unwrap_or_default();
        let scope = if self.is_cxx(origin) {
            lambdas::scope_of_function(origin, units)?
        } else {
            names::scope(origin, units)?
        };
        let (returns, cxx) = (origin.giver_of(At::Type, units)?, self.cxx_facts(origin)?);
        let external = origin.giver_of(At::External, units)?.flag(At::External);
        let variables = || signature.variables.iter().chain(extra);

        let mut key = Key::of((
            self.object.id,
            name,
            linkage_name,
            &scope,
            signature.file,
            external,
            &signature.labels,
        ));
        key = key.and(self.types.key_for(returns)?, signature.line.into());
        for &DeclaredVariable { entry, nested } in variables() {
            key = key.and(entry.name_key()?, entry.number(At::DeclLine).unwrap_or(0));
            key = key.and(self.types.key_for(entry)?, u64::from(entry.tag().0) << 1 | u64::from(nested));
        }
        if cxx != Default::default() {
            key = key.and(Key::of(cxx), 0);
        }
        if !items.is_empty() {
            key = key.and(Key::of(&items), 0);
        } else if self.draft.lacks_variables && signature.file.is_none() {
            // Nothing else tells apart the static functions, or the methods, that have one name.
            key = key.and(Key::of(origin.id()), self.draft.number.0.into());
        }
        let was_inlined = self.was_inlined(origin)?;
        if let Some(was_inlined) = was_inlined {
            key = key.and(Key::NONE, was_inlined.into());
        }
        if self.pool.declarations.has(key) {
            return Ok(key);
        }

        let mut draft = DraftDeclaration::bare(self.object.id, scope, text(name));
        // rustc calls an impl block `{impl#3}`, and only the mangled name says whose it is. With `-g1`, GCC
        // describes no namespace or class.
        let is_thin_cxx = self.draft.lacks_variables && self.is_cxx(origin);
        if draft.scope.as_ref().map_or(is_thin_cxx, |scope| scope.contains("{impl#"))
            && let Some((scope, _)) = linkage_name.and_then(|mangled| mangling::demangle(&text(mangled)))
        {
            draft.scope = scope;
        }
        (draft.line, draft.external, draft.file) = (signature.line, external, signature.file.into());
        (draft.ref_qualifier, draft.is_variadic) = (cxx.ref_qualifier, cxx.is_variadic);
        draft.was_inlined = was_inlined;
        draft.label_lines = signature.labels[..].into();
        draft.is_local = names::surroundings(origin, units)?.function.is_some();
        draft.returns = self.types.draft_for(returns)?.into();
        let mut drafts = Vec::with_capacity(signature.variables.len() + extra.len());
        let is_go = self.draft.language == Some(Language::Go);
        for &DeclaredVariable { entry, nested } in variables() {
            let name = match entry.string(At::Name)? {
                Some(name) if is_go => go::variables::source_name(name),
                Some(name) => name.into(),
                None => name_in_pack(entry).unwrap_or_default().into_bytes().into(),
            };
            drafts.push((
                name,
                DraftVariable {
                    type_key: self.types.draft_for(entry)?.into(),
                    line: entry.number(At::DeclLine).unwrap_or(0) as u32,
                    parameter: entry.tag() == gimli::DW_TAG_formal_parameter && !(is_go && is_result(entry)),
                    nested,
                },
            ));
        }
        if let Some(first) = items.iter().find(|item| item.is_result) {
            draft.returns = drafts[first.position as usize].1.type_key;
        }
        (draft.language, draft.variables) = (self.draft.language, DraftVariables::new(&drafts));
        let beyond_c = BeyondC {
            linkage_name: linkage_name.filter(|&linkage| linkage != name).map(NameHash::of),
            held_by: cxx.held_by.map(|name| text(name).into()),
            signature: items.into(),
        };
        draft.beyond_c = (beyond_c != BeyondC::default()).then(|| beyond_c.into());
        self.pool.declarations.insert(key, draft);
        Ok(key)
    }
}
