//! What a function that is gone is likely called now.
//!
//! Its name alone gives some guesses. Another build that has the function gives better ones, since a renamed
//! function is new in its file, and mostly keeps its types.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use probedex_schema::{Declaration, FileId, ObjectId};

use super::objects::{Build, Objects};
use super::prototypes::Prototype;
use super::syscalls;
use crate::error::{Error, Result};
use crate::reason::{Likeness, Renames, closest};
use crate::sites::{each_name_to_suggest, misspelt_functions};
use crate::target::{Cache, Target, source_file};

/// A name that no build has may be misspelt. Each takes a search of its own, so only this many are tried.
const MISSPELT_NAMES: usize = 2;

/// What is known of a function from a build that has it.
pub(super) struct Identity {
    module: Option<String>,
    file: Option<String>,
    prototype: Prototype,
    /// The names of all the functions of its file.
    neighbours: Arc<HashSet<String>>,
}

/// A function that a build lacks.
pub(super) struct LostFunction {
    /// The position of the subject that names it.
    pub(super) row: usize,
    pub(super) name: String,
    pub(super) identity: Option<Arc<Identity>>,
}

/// The identities of the functions of one build.
pub(super) struct Identities<'a> {
    objects: Objects<'a>,
    by_name: Cache<String, Option<Arc<Identity>>>,
    names_in_files: Cache<(ObjectId, FileId), Arc<HashSet<String>>>,
}

impl<'a> Identities<'a> {
    pub(super) fn new(build: &'a Build) -> Result<Self> {
        Ok(Self {
            objects: Objects::new(build)?,
            by_name: Cache::default(),
            names_in_files: Cache::default(),
        })
    }

    pub(super) fn of(&self, name: &str) -> Result<Option<Arc<Identity>>> {
        self.by_name.get(name.into(), || {
            let declarations = self.objects.index.declarations_named(name)?;
            declarations.first().map(|declaration| self.describe(declaration).map(Arc::new)).transpose()
        })
    }

    fn describe(&self, declaration: &Declaration) -> Result<Identity> {
        let target = self.objects.target_of(declaration.object)?;
        let names_in = |file| {
            self.names_in_files.get((declaration.object, file), || {
                let all = target.index.declarations_in(file, declaration.object)?;
                Result::Ok(Arc::new(all.into_iter().map(|other| other.name).collect()))
            })
        };
        Ok(Identity {
            module: self.objects.module_name(declaration.object)?,
            file: declaration.file.map(|file| target.file(file)).transpose()?.map(|file| file.path.clone()),
            prototype: Prototype::of(&target, declaration)?,
            neighbours: declaration.file.map(names_in).transpose()?.unwrap_or_default(),
        })
    }
}

/// Why a name is taken for the new one, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It has the same words, or it is new in the file and has both a like name and the same types.
    Strong,
    /// It is new in the file, and has a like name.
    NewAndAlike,
    /// It has the same words, but stood beside the function already, as `__foo` does beside `foo`.
    Neighbour,
    /// It has one more word, and its types are not known to differ.
    Longer,
    /// It is new in the file, and the only function there that has the same types. Callbacks of one kind all do.
    SameTypes,
}

/// For each of `lost`, the few names that it likely has in the build of `objects`.
pub(super) fn likely_names(objects: &Objects<'_>, lost: &[LostFunction]) -> Result<Vec<Vec<String>>> {
    let mut by_module = BTreeMap::<Option<&str>, Vec<usize>>::new();
    for (position, function) in lost.iter().enumerate() {
        let module =
            function.identity.as_ref().map_or(objects.chosen_module(), |known| known.module.as_deref());
        let is_there = objects.target(module).is_ok();
        by_module.entry(module.filter(|_| is_there)).or_default().push(position);
    }
    let (mut likely, mut misspelt_tried) = (vec![Vec::new(); lost.len()], 0);
    for (module, positions) in by_module {
        let target = objects.target(module)?;
        let mut renames =
            Renames::of(&Vec::from_iter(positions.iter().map(|&position| lost[position].name.as_str())));
        each_name_to_suggest(&target, false, |name| renames.consider(name))?;
        for (position, alike) in positions.into_iter().zip(renames.finish()) {
            let LostFunction { name, identity, .. } = &lost[position];
            likely[position] = match syscalls::own_symbol(objects, name)? {
                Some(symbol) => vec![symbol],
                None => best_names(&target, identity.as_deref(), alike)?,
            };
            if likely[position].is_empty() && identity.is_none() && misspelt_tried < MISSPELT_NAMES {
                misspelt_tried += 1;
                likely[position] = misspelt_functions(&target, name)?;
            }
        }
    }
    Ok(likely)
}

/// The functions that the file of `identity` has in `target`.
fn functions_in_file(target: &Target<'_>, identity: &Identity) -> Result<Arc<[Arc<Declaration>]>> {
    match identity.file.as_ref().map(|path| source_file(target, path)) {
        Some(Ok(file)) => target.file_contents.declarations(file.id),
        Some(Err(error @ Error::Index(_))) => Err(error),
        _ => Ok(Arc::default()),
    }
}

/// Chooses among the names that are `alike`, and the new functions in the file.
fn best_names(
    target: &Target<'_>,
    identity: Option<&Identity>,
    alike: Vec<(Likeness, String)>,
) -> Result<Vec<String>> {
    let in_file =
        identity.map(|identity| functions_in_file(target, identity)).transpose()?.unwrap_or_default();
    let was_there = |name: &String| identity.is_some_and(|identity| identity.neighbours.contains(name));
    let (older, newcomers): (Vec<_>, Vec<_>) = in_file.iter().partition(|found| was_there(&found.name));
    let has_same_types = |declaration: &Declaration| {
        identity.map_or(Ok(true), |identity| {
            Result::Ok(Prototype::of(target, declaration)?.is_like(&identity.prototype))
        })
    };
    let mut ranked = Vec::new();
    for (place, (likeness, name)) in alike.into_iter().enumerate() {
        let is_neighbour = was_there(&name);
        let evidence = match (likeness, newcomers.iter().find(|found| found.name == name)) {
            (Likeness::SameWords, _) if is_neighbour => Evidence::Neighbour,
            (Likeness::SameWords, _) => Evidence::Strong,
            (_, Some(newcomer)) if has_same_types(newcomer)? => Evidence::Strong,
            (Likeness::WordAdded | Likeness::WordDropped, Some(_)) => Evidence::NewAndAlike,
            (Likeness::WordAdded, None) if !is_neighbour => {
                match target.index.declarations_named(&name)?.first() {
                    Some(elsewhere) if has_same_types(elsewhere)? => Evidence::Longer,
                    _ => continue,
                }
            }
            _ => continue,
        };
        ranked.push(((evidence, place), name));
    }
    if ranked.is_empty() && identity.is_some_and(|identity| identity.prototype.parameters.len() > 1) {
        let with_same_types = |functions: &[&Arc<Declaration>]| {
            let name = |found: &&Arc<Declaration>| Ok(has_same_types(found)?.then(|| found.name.clone()));
            functions.iter().map(name).filter_map(Result::transpose).take(2).collect::<Result<Vec<_>>>()
        };
        if let [only] = &with_same_types(&newcomers)?[..]
            && with_same_types(&older)?.is_empty()
        {
            ranked.push(((Evidence::SameTypes, 0), only.clone()));
        }
    }
    let best = ranked.iter().map(|((evidence, _), _)| *evidence).min();
    ranked.retain(|((evidence, _), _)| Some(*evidence) == best);
    Ok(closest(ranked))
}
