//! From a name or a glob to the functions that it means.

use std::sync::Arc;

use foldhash::HashSet;
use probedex_schema::{
    AddressRange, Declaration, ImageKind, NameClues, NameUses, ObjectId, Symbol, SymbolKind, is_mangled,
    split_scope,
};

use super::rules::Finder;
use crate::error::{Error, Home, Result};
use crate::languages::{cxx, go, rust};
use crate::spec::{FunctionSpec, Glob};
use crate::target::{SourceNames, Target, files_matching, glob_matches, path_matches, scope_matches};

/// Up to this many names are looked up sooner than the functions of a file are listed.
const FEW_NAMES: usize = 200;

/// What a name or a glob matches.
#[derive(Default)]
pub(crate) struct Functions {
    pub(crate) declarations: Vec<Arc<Declaration>>,
    /// Symbols in code, which may or may not belong to those declarations.
    pub(crate) symbols: Vec<Symbol>,
}

impl Functions {
    fn is_empty(&self) -> bool {
        self.declarations.is_empty() && self.symbols.is_empty()
    }

    /// Keeps the declarations for which `keeps` holds, and the symbols whose function it holds for.
    fn retain(
        &mut self,
        target: &Target<'_>,
        mut keeps: impl FnMut(&Declaration) -> Result<bool>,
    ) -> Result<()> {
        let all = std::mem::take(self);
        for declaration in all.declarations {
            if keeps(&declaration)? {
                self.declarations.push(declaration);
            }
        }
        for symbol in all.symbols {
            if let Some(body) =
                symbol.address.map(|address| target.function_entered_at(address)).transpose()?.flatten()
                && keeps(&*target.declaration(body.declaration)?)?
            {
                self.symbols.push(symbol);
            }
        }
        Ok(())
    }
}

fn is_in_code(symbol: &Symbol) -> bool {
    matches!(
        symbol.kind,
        SymbolKind::Function | SymbolKind::Label | SymbolKind::Resolver | SymbolKind::Implementation
    )
}

/// The functions of this object that `spec` names. Finding none is an error.
pub(crate) fn find_functions(finder: Finder<'_>, spec: &FunctionSpec) -> Result<Functions> {
    let target = finder.target;
    let mut matches = functions_meant(finder, spec)?;
    if matches.is_empty() {
        return Err(not_found(target, spec)?);
    }
    if let Some(file) = &spec.file {
        keep_those_in(target, file, &spec.text, &mut matches)?;
    }
    if let Some(keeps) = finder.keeps {
        matches.retain(target, keeps)?;
        if matches.is_empty() {
            return Err(Error::NoSuchParameter(spec.text.clone()));
        }
    }
    Ok(matches)
}

/// What the name in `spec` means. The name that the index has comes first, and each language then has its own ways
/// to write one.
fn functions_meant(Finder { target, hosted, .. }: Finder<'_>, spec: &FunctionSpec) -> Result<Functions> {
    let literal = spec.name.as_literal();
    let mut matches = match literal {
        Some(name) if !cxx::names::is_operator(name) => named(target, name, Some(target.object.id))?,
        _ => Functions::default(),
    };
    let is_settled = !spec.text.contains('[') && !matches.is_empty();
    if !is_settled && go::names::is_go_program(target)? {
        matches = candidates(target, spec, go::names::functions_meant(target, &spec.name)?)?;
    } else if literal.is_none() {
        let everywhere = || names_matching(target, &spec.name, target.object.id);
        matches =
            candidates(target, spec, hosted.map_or_else(everywhere, |hosted| Ok(hosted.names.clone()))?)?;
    }
    if let Some(name) = literal.filter(|_| matches.is_empty()) {
        let cxx::names::Meant { declarations, symbols } = cxx::names::functions_meant(target, name)?;
        matches = Functions { declarations: declarations.into_iter().map(Arc::new).collect(), symbols };
    }
    // The brackets and the star of `<&[u8] as Read>::read` or `<*const T>::add` make it look like a glob.
    if literal.is_some() || matches.is_empty() {
        let mut more = rust::names::functions_meant(target, &spec.text)?;
        more.retain(|function| matches.declarations.iter().all(|known| known.id != function.id));
        matches.declarations.extend(more.into_iter().map(Arc::new));
    }
    Ok(matches)
}

/// The functions called `text`, in `object` or else in any. `memcpy@GLIBC_2.14` names one version of a symbol,
/// which the DWARF knows nothing of.
fn named(target: &Target<'_>, text: &str, object: Option<ObjectId>) -> Result<Functions> {
    let is_wanted = |id| object.is_none_or(|object| object == id);
    let (name, version) = text
        .split_once('@')
        .map_or((text, None), |(name, version)| (name, Some(version.trim_start_matches('@'))));
    let mut symbols = target.index.symbols_named(name)?;
    symbols.retain(|symbol| {
        is_wanted(symbol.object)
            && is_in_code(symbol)
            && version.is_none_or(|v| symbol.version.as_deref() == Some(v))
    });
    let (scope, last) = split_scope(name);
    let mut declarations = if version.is_some() {
        Vec::new()
    } else if is_mangled(name) {
        target.index.declarations_linked_as(name)?
    } else {
        target.index.declarations_with_generics(last)?
    };
    declarations.retain(|found| is_wanted(found.object) && scope_matches(found.scope.as_deref(), scope));
    declarations.retain(|found| {
        !found.scope.as_deref().is_some_and(cxx::names::is_thunk) || cxx::names::is_thunk(name)
    });
    Ok(Functions { declarations: declarations.into_iter().map(Arc::new).collect(), symbols })
}

/// The names of the functions of `object` that `glob` matches, in order, each with whether it is a symbol's,
/// the source's or both.
pub(super) fn names_matching(
    target: &Target<'_>,
    glob: &Glob,
    object: ObjectId,
) -> Result<Vec<(String, NameUses)>> {
    let mut names = Vec::new();
    target.index.each_function_name(
        object,
        NameClues { in_any_scope: true, ..glob.clues() },
        |name, uses| {
            if glob_matches(glob, name) {
                names.push((name.into(), uses));
            }
        },
    )?;
    names.sort_by(|a: &(String, _), b| a.0.cmp(&b.0));
    Ok(names)
}

/// The functions of the target that have the `names` which `glob` matches.
pub(super) fn with_names(
    target: &Target<'_>,
    glob: &Glob,
    names: Vec<(String, NameUses)>,
) -> Result<Functions> {
    let mut matches = Functions::default();
    let mut source_names = SourceNames::default();
    // A mangled name holds the names of its parameters' types too, so only a glob that looks
    // mangled is tried on one.
    let wants_mangled = ["_Z", "_R"].iter().any(|start| glob.clues().prefix.starts_with(start));
    for (name, uses) in names {
        if uses.source {
            matches.declarations.extend(source_names.functions(target, &name)?);
        }
        if uses.symbol && (wants_mangled || !is_mangled(&name)) {
            let found = target.index.symbols_named(&name)?.into_iter();
            matches
                .symbols
                .extend(found.filter(|symbol| symbol.object == target.object.id && is_in_code(symbol)));
        }
    }
    Ok(matches)
}

/// Like [`with_names`], but it may leave out functions that the `@FILE` of `spec` rules out.
fn candidates(target: &Target<'_>, spec: &FunctionSpec, names: Vec<(String, NameUses)>) -> Result<Functions> {
    if let Some(file) = spec.file.as_ref().filter(|_| names.len() > FEW_NAMES) {
        let in_file = names_in(target, file)?;
        let likely = names.iter().filter(|(name, _)| in_file.contains(name)).cloned().collect();
        let matches = with_names(target, &spec.name, likely)?;
        // If the file has none of them, the error says where they are.
        if !matches.is_empty() {
            return Ok(matches);
        }
    }
    with_names(target, &spec.name, names)
}

/// The names that the source and the symbol table have for the functions of the files that `suffix` names.
fn names_in(target: &Target<'_>, suffix: &str) -> Result<HashSet<String>> {
    let mut names = HashSet::default();
    for file in files_matching(target, suffix)? {
        for declaration in target.file_contents.declarations(file.id)?.iter() {
            names.insert(declaration.qualified_name().into());
            for body in target.index.instances_of(declaration, false)? {
                names.extend(target.index.symbol_names_in(AddressRange::sized(body.address, 1))?);
            }
        }
    }
    Ok(names)
}

/// Applies the `@FILE` of a spec. If nothing is left, the error names the files that do have `name`.
fn keep_those_in(target: &Target<'_>, file: &str, name: &str, matches: &mut Functions) -> Result<()> {
    let mut elsewhere = Vec::new();
    let is_in_file = |declaration: &Declaration| {
        let Some(found) = declaration.file.map(|id| target.file(id)).transpose()? else { return Ok(false) };
        elsewhere.push(found.path.clone());
        Result::Ok(path_matches(&found, file))
    };
    matches.retain(target, is_in_file)?;
    elsewhere.sort_unstable();
    elsewhere.dedup();
    if !matches.is_empty() {
        Ok(())
    } else if elsewhere.is_empty() {
        Err(Error::NoLines(name.into()))
    } else {
        Err(Error::InAnotherFile { name: name.into(), file: file.into(), files: elsewhere })
    }
}

/// The error for a name that matches nothing, with the modules that have it. It suggests no other name yet.
fn not_found(target: &Target<'_>, spec: &FunctionSpec) -> Result<Error> {
    let (name, object) = (spec.text.clone(), target.object.name.clone());
    let mut homes = Vec::new();
    if let Some(literal) = spec.name.as_literal() {
        let all = named(target, literal, None)?;
        homes.extend(
            all.declarations
                .iter()
                .map(|found| found.object)
                .chain(all.symbols.iter().map(|found| found.object)),
        );
    } else if target.index.image().kind == ImageKind::Kernel {
        for other in target.index.objects()? {
            homes.extend(names_matching(target, &spec.name, other.id)?.first().map(|_| other.id));
        }
    }
    homes.sort_unstable();
    homes.dedup();
    homes.retain(|&home| home != target.object.id);
    if !homes.is_empty() {
        let describe = |&id: &ObjectId| {
            let name = &target.other_object(id)?.name;
            Ok(if id == ObjectId(0) { Home::Vmlinux } else { Home::Module(name.clone()) })
        };
        return Ok(Error::InAnotherObject {
            name,
            object,
            homes: homes.iter().map(describe).collect::<Result<_>>()?,
        });
    }
    Ok(Error::NoSuchFunction { name, object, similar: Vec::new(), note: String::new() })
}
