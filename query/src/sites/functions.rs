//! From a name or a glob to the functions that it means.

use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{
    Declaration, ImageKind, NameClues, NameUses, ObjectId, Symbol, SymbolKind, split_scope,
};

use crate::error::{Error, Result};
use crate::reason::similar;
use crate::spec::FunctionSpec;
use crate::{Glob, Target, source};

/// What a name or a glob matches.
#[derive(Default)]
pub(crate) struct Matches {
    pub(crate) declarations: Vec<Arc<Declaration>>,
    /// Symbols in code, which may or may not belong to those declarations.
    pub(crate) symbols: Vec<Symbol>,
}

pub(crate) fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R") && name[2..].starts_with(['N', 'I'])
}

/// A path without its generic arguments, and with the type in place of Rust's `<Type as Trait>`.
fn simplified(path: &str) -> String {
    let path = path.strip_prefix('<').and_then(|inner| inner.split(" as ").next()).unwrap_or(path);
    let mut depth = 0u32;
    let outside = |&character: &char| {
        depth += u32::from(character == '<');
        let is_outside = depth == 0 && character != '>';
        depth = depth.saturating_sub((character == '>').into());
        is_outside
    };
    path.chars().filter(outside).collect()
}

/// Whether a thing in the scope `actual` is meant by a name that has the scope `wanted`. Outer
/// namespaces can be left out, unless the name starts with `::`.
pub(crate) fn scope_matches(actual: Option<&str>, wanted: Option<&str>) -> bool {
    let (Some(wanted), actual) = (wanted, actual.unwrap_or_default()) else { return true };
    let fits = |actual: &str| match wanted.strip_prefix("::") {
        Some(whole) => actual == whole,
        None => actual.strip_suffix(wanted).is_some_and(|outer| outer.is_empty() || outer.ends_with("::")),
    };
    fits(actual) || fits(&simplified(actual))
}

/// Whether `glob` matches a qualified name, with or without its outer namespaces.
pub(crate) fn glob_matches(glob: &Glob, name: &str) -> bool {
    let mut scope = split_scope(name).0;
    let inner_parts = std::iter::from_fn(|| {
        let outer = scope?;
        scope = split_scope(outer).0;
        Some(&name[outer.len() + 2..])
    });
    glob.matches(name) || inner_parts.into_iter().any(|part| glob.matches(part))
}

fn is_in_code(symbol: &Symbol) -> bool {
    matches!(
        symbol.kind,
        SymbolKind::Function | SymbolKind::Label | SymbolKind::Resolver | SymbolKind::Implementation
    )
}

impl Target<'_> {
    /// The functions of this object that `spec` names. Finding none is an error.
    pub(crate) fn functions(&self, spec: &FunctionSpec) -> Result<Matches> {
        let mut matches = match spec.name.as_literal() {
            Some(name) => self.named(name, Some(self.object.id))?,
            None => self.matching(&spec.name)?,
        };
        if matches.declarations.is_empty() && matches.symbols.is_empty() {
            return Err(self.not_found(spec)?);
        }
        if let Some(file) = &spec.file {
            self.keep_those_in(file, &spec.text, &mut matches)?;
        }
        Ok(matches)
    }

    fn named(&self, text: &str, object: Option<ObjectId>) -> Result<Matches> {
        let is_wanted = |id| object.is_none_or(|object| object == id);
        let (name, version) = text
            .split_once('@')
            .map_or((text, None), |(name, version)| (name, Some(version.trim_start_matches('@'))));
        let mut symbols = self.index.symbols_named(name)?;
        symbols.retain(|symbol| {
            is_wanted(symbol.object)
                && is_in_code(symbol)
                && version.is_none_or(|v| symbol.version.as_deref() == Some(v))
        });
        let (scope, last) = split_scope(name);
        let mut declarations = match () {
            () if version.is_some() => Vec::new(),
            () if is_mangled(name) => self.index.declarations_linked_as(name)?,
            () => self.index.declarations_with_generics(last)?,
        };
        declarations.retain(|found| is_wanted(found.object) && scope_matches(found.scope.as_deref(), scope));
        Ok(Matches { declarations: declarations.into_iter().map(Arc::new).collect(), symbols })
    }

    fn names_matching(&self, glob: &Glob, object: ObjectId) -> Result<Vec<(String, NameUses)>> {
        let mut names = Vec::new();
        self.index.each_function_name(
            object,
            NameClues { in_any_scope: true, ..glob.clues() },
            |name, uses| {
                names.extend(glob_matches(glob, name).then(|| (name.into(), uses)));
            },
        )?;
        names.sort_by(|a: &(String, _), b| a.0.cmp(&b.0));
        Ok(names)
    }

    fn matching(&self, glob: &Glob) -> Result<Matches> {
        let mut matches = Matches::default();
        // Thousands of classes can have a method of one name, so each such name is read once.
        let mut scoped = HashMap::default();
        // A mangled name holds the names of its parameters' types too, so only a glob that looks
        // mangled is tried on one.
        let wants_mangled = ["_Z", "_R"].iter().any(|start| glob.clues().prefix.starts_with(start));
        for (name, uses) in self.names_matching(glob, self.object.id)? {
            let own = |last| {
                let found = self.index.declarations_named(last)?.into_iter();
                Result::Ok(found.filter(|found| found.object == self.object.id).map(Arc::new))
            };
            match split_scope(&name) {
                _ if !uses.source => {}
                (None, last) => matches.declarations.extend(own(last)?.filter(|found| found.scope.is_none())),
                (Some(scope), last) => {
                    if !scoped.contains_key(last) {
                        let by_scope: &mut HashMap<_, Vec<_>> = scoped.entry(last.to_owned()).or_default();
                        for found in own(last)? {
                            by_scope.entry(found.scope.clone().unwrap_or_default()).or_default().push(found);
                        }
                    }
                    let found = scoped.get_mut(last).and_then(|by_scope| by_scope.remove(scope));
                    matches.declarations.extend(found.unwrap_or_default());
                }
            }
            if uses.symbol && (wants_mangled || !is_mangled(&name)) {
                let found = self.index.symbols_named(&name)?.into_iter();
                matches
                    .symbols
                    .extend(found.filter(|symbol| symbol.object == self.object.id && is_in_code(symbol)));
            }
        }
        Ok(matches)
    }

    fn keep_those_in(&self, file: &str, name: &str, matches: &mut Matches) -> Result<()> {
        let mut elsewhere = Vec::new();
        let mut is_in_file = |declaration: &Declaration| {
            let Some(found) = declaration.file.map(|id| self.file(id)).transpose()? else { return Ok(false) };
            elsewhere.push(found.path.clone());
            Result::Ok(source::path_matches(&found, file))
        };
        let all = std::mem::take(matches);
        for declaration in all.declarations {
            matches.declarations.extend(is_in_file(&declaration)?.then_some(declaration));
        }
        for symbol in all.symbols {
            if let Some(body) =
                symbol.address.map(|address| self.function_entered_at(address)).transpose()?.flatten()
            {
                matches.symbols.extend(is_in_file(&*self.declaration(body.declaration)?)?.then_some(symbol));
            }
        }
        elsewhere.sort_unstable();
        elsewhere.dedup();
        elsewhere.truncate(8);
        match matches.declarations.is_empty() && matches.symbols.is_empty() {
            true if elsewhere.is_empty() => Err(Error::NoLines(name.into())),
            true => Err(Error::InAnotherFile { name: name.into(), file: file.into(), files: elsewhere }),
            false => Ok(()),
        }
    }

    fn not_found(&self, spec: &FunctionSpec) -> Result<Error> {
        let (name, object) = (spec.text.clone(), self.object.name.clone());
        let mut homes = Vec::new();
        if let Some(literal) = spec.name.as_literal() {
            let all = self.named(literal, None)?;
            homes.extend(
                all.declarations
                    .iter()
                    .map(|found| found.object)
                    .chain(all.symbols.iter().map(|found| found.object)),
            );
        } else if self.index.image().kind == ImageKind::Kernel {
            for other in self.index.objects()? {
                homes.extend(self.names_matching(&spec.name, other.id)?.first().map(|_| other.id));
            }
        }
        homes.sort_unstable();
        homes.dedup();
        homes.retain(|&home| home != self.object.id);
        if !homes.is_empty() {
            let describe = |&id: &ObjectId| {
                let name = &self.other_object(id)?.name;
                Ok(if id == ObjectId(0) {
                    "vmlinux (leave out -m)".into()
                } else {
                    format!("module {name} (add -m {name})")
                })
            };
            return Ok(Error::InAnotherObject {
                name,
                object,
                homes: homes.iter().take(5).map(describe).collect::<Result<_>>()?,
            });
        }
        let mut close = Vec::new();
        self.index.each_function_name(self.object.id, NameClues::default(), |known, _| {
            let known = if name.contains("::") { known } else { split_scope(known).1 };
            close.extend(similar(&name, [known]));
        })?;
        let unreadable: Vec<String> =
            self.index.unreadable_objects()?.into_iter().map(|object| object.name).collect();
        let note = match () {
            () if !self.index.symbols_named(&name)?.is_empty() => "; it is a variable".into(),
            () if name.ends_with(".c") || name.contains('/') => {
                "; a file needs a line, as in FILE:LINE".into()
            }
            () if !unreadable.is_empty() => {
                format!("; these modules could not be indexed: {}", unreadable.join(", "))
            }
            () => String::new(),
        };
        Ok(Error::NoSuchFunction {
            similar: similar(&name, close.iter().map(String::as_str)),
            name,
            object,
            note,
        })
    }
}
