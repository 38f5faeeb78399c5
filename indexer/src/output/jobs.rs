//! The jobs that encode the rows of each table. A job makes one batch, and the bounds of the batches do not
//! depend on the number of threads, so neither does the file.

use probedex_schema::{
    BodyPart, CallNode, Code, Declaration, Enumerator, File, FunctionNames, Global, Image, KeyedRows, Keys,
    LineBlock, LinePage, Marker, Member, Object, Record, Rows, SortedKeys, StoredLocation, Symbol, Type,
    Unit, VariableRows,
};

use super::instances::{self, Overflow};
use super::{calls, names, records};
use crate::draft::DraftObject;
use crate::merge::{Function, Instances, Merged, MergedType};

/// Records in one batch: few enough that its cells stay in a core's cache.
const BATCH: usize = 1024;

/// What a job hands to the writer.
pub(super) enum Batch {
    /// Rows of one or more tables.
    Rows(Vec<KeyedRows>),
    /// All the entries of one SQLite index.
    Keys(SortedKeys),
}

impl Batch {
    fn of(tables: Vec<Rows>) -> Self {
        Self::Rows(tables.into_iter().map(Rows::with_keys).collect())
    }
}

pub(super) type Job<'a> = Box<dyn FnOnce() -> Result<Batch, Overflow> + Send + 'a>;

/// The jobs for some whole tables. The keys for their indexes are all in memory at once, so a large table has a group
/// to itself.
pub(super) type Group<'a> = Vec<Job<'a>>;

/// The job that sorts the entries of one SQLite index.
pub(super) fn sorting<'a>(keys: Keys) -> Job<'a> {
    Box::new(|| Ok(Batch::Keys(keys.sorted())))
}

fn job<'a>(encode: impl FnOnce() -> Vec<Rows> + Send + 'a) -> Job<'a> {
    Box::new(|| Ok(Batch::of(encode())))
}

/// The batches of `items`, each with the number of its first, counted on from `next`.
fn batches<'a, T>(items: &'a [T], next: &mut u32) -> impl Iterator<Item = (u32, &'a [T])> + use<'a, T> {
    let first = std::mem::replace(next, *next + items.len() as u32);
    (first..).step_by(BATCH).zip(items.chunks(BATCH))
}

/// The jobs for finished records that have no ids. Their rows are numbered on from `next`.
fn numbered<'a, R: Record + Sync>(
    records: &'a [R],
    next: &mut u32,
) -> impl Iterator<Item = Job<'a>> + use<'a, R> {
    batches(records, next).map(|(first, batch)| job(move || vec![Rows::numbered::<R>(first, batch)]))
}

pub(super) fn symbols<'a>(of_objects: &[&'a [Symbol]]) -> Vec<Job<'a>> {
    let mut next = 0;
    of_objects.iter().flat_map(|symbols| numbered::<Symbol>(symbols, &mut next)).collect()
}

/// The jobs for the tables that are made from the instances.
pub(super) fn with_instances<'a>(
    objects: &'a [DraftObject],
    merged: &'a Merged,
    instances: &'a Instances,
) -> [Group<'a>; 2] {
    let calls = batches(&merged.calls.nodes, &mut 0).map(|(first, batch)| {
        job(move || vec![Rows::of::<CallNode>(calls::records(first, batch, objects, merged, instances))])
    });
    let bodies = (merged.functions.chunks(BATCH))
        .map(|batch| job(move || vec![Rows::of::<BodyPart>(instances::body_parts(batch, instances))]));
    let names = |object| job(move || vec![Rows::of::<FunctionNames>(names::of(object, merged, instances))]);
    let count = instances.len() as u32;
    let own = (0..count).step_by(BATCH).map(|first| -> Job<'a> {
        let ids = first..count.min(first + BATCH as u32);
        Box::new(move || Ok(Batch::of(vec![instances::rows(ids, merged, instances)?])))
    });
    [bodies.chain(calls).collect(), objects.iter().map(names).chain(own).collect()]
}

/// The jobs for all other tables but the symbols.
pub(super) fn rest<'a>(image: &'a Image, objects: &'a [DraftObject], merged: &'a Merged) -> [Group<'a>; 3] {
    let types = merged.types.list.chunks(BATCH).map(|batch| job(move || type_rows(batch, merged)));
    let lines = numbered::<LineBlock>(&merged.lines, &mut 0);
    [
        functions(merged).collect(),
        of_objects(image, objects, merged).into_iter().chain(types).chain(lines).collect(),
        unindexed(objects, merged),
    ]
}

/// The objects themselves, with their files, units and globals.
fn of_objects<'a>(image: &'a Image, objects: &'a [DraftObject], merged: &'a Merged) -> Vec<Job<'a>> {
    let mut jobs = vec![job(move || {
        vec![
            Rows::of::<Image>([image]),
            Rows::of::<Object>(objects.iter().map(|object| &object.record)),
            Rows::of::<File>(&merged.files.list),
            Rows::of::<Marker>(&objects[0].markers),
        ]
    })];
    let mut next_global = 0;
    for object in objects {
        let first_global = next_global;
        for (first, batch) in batches(&object.globals.list, &mut next_global) {
            jobs.push(job(move || vec![Rows::of::<Global>(records::globals(object, first, batch, merged))]));
        }
        jobs.push(job(move || vec![Rows::of::<Unit>(records::units(object, first_global))]));
    }
    jobs
}

fn functions(merged: &Merged) -> impl Iterator<Item = Job<'_>> {
    let mut next_variable = 0;
    merged.functions.chunks(BATCH).map(move |batch| -> Job<'_> {
        // A batch cannot know how many rows the earlier ones will share, so each variable reserves an id.
        let (first, count) =
            (next_variable, batch.iter().map(|function| function.draft.variables.list().len()).sum());
        next_variable += count as u32;
        Box::new(move || function_rows(batch, VariableRows::new(first, count), merged).map(Batch::of))
    })
}

fn unindexed<'a>(objects: &'a [DraftObject], merged: &'a Merged) -> Vec<Job<'a>> {
    let mut jobs: Vec<_> = numbered::<StoredLocation>(&merged.locations.list, &mut 0).collect();
    let mut by_address: Vec<_> = objects.iter().collect();
    by_address.sort_by_key(|object| object.record.start);
    for batch in by_address.into_iter().flat_map(|object| object.code.chunks(BATCH)) {
        jobs.push(job(move || vec![Rows::of::<Code>(batch.iter().map(|(code, _)| code))]));
    }
    jobs.push(job(move || vec![Rows::of::<LinePage>(LinePage::of(&merged.lines))]));
    jobs
}

fn type_rows(batch: &[MergedType], merged: &Merged) -> Vec<Rows> {
    vec![
        Rows::of::<Type>(batch.iter().map(records::type_)),
        Rows::of::<Member>(batch.iter().flat_map(|owner| records::members(owner, merged))),
        Rows::of::<Enumerator>(batch.iter().flat_map(records::enumerators)),
    ]
}

fn function_rows(
    batch: &[Function],
    mut variables: VariableRows,
    merged: &Merged,
) -> Result<Vec<Rows>, Overflow> {
    let mut declarations = Rows::with_capacity::<Declaration>(batch.len());
    for function in batch {
        let overflow = |cause| (function.address, cause);
        declarations.push(&records::declaration(function, &mut variables, merged).map_err(overflow)?);
    }
    Ok(vec![declarations, variables.finish()])
}
