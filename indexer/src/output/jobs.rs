//! The jobs that encode the rows of each table. A job makes one batch, and the bounds of the batches do not
//! depend on the number of threads, so neither does the file.

use probedex_schema::{
    BodyPart, CallNode, Code, Declaration, Enumerator, File, FunctionNames, Global, Image, KeyedRows, Keys,
    LineBlock, LinePage, Marker, Member, Object, Record, Rows, SortedKeys, StoredLocation, Symbol, Type,
    Unit, VariableRows,
};

use super::{calls, names, records};
use crate::draft::{DraftObject, InstancePlace};
use crate::merge::{Function, Instances, Merged, MergedType, Overflow};

/// Records in one batch: few enough that its cells stay in a core's cache.
const BATCH: usize = 1024;
/// About how many instances optimised code has for each node of the call graph.
const INSTANCES_PER_NODE: usize = 6;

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

/// The jobs for records that the merge has finished.
fn as_they_are<R: Record + Sync>(records: &[R]) -> impl Iterator<Item = Job<'_>> {
    records.chunks(BATCH).map(|batch| job(move || vec![Rows::of::<R>(batch)]))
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

/// The jobs for the tables that have a SQLite index and need no instance, and for the small tables that go with those.
pub(super) fn merged_tables<'a>(
    image: &'a Image,
    objects: &'a [DraftObject],
    merged: &'a Merged,
) -> Vec<Job<'a>> {
    let Merged { files, locations, types, functions, lines, .. } = merged;
    let mut jobs = vec![job(move || {
        vec![
            Rows::of::<Image>([image]),
            Rows::of::<Object>(objects.iter().map(|object| &object.record)),
            Rows::of::<File>(&files.list),
            Rows::of::<Marker>(&objects[0].markers),
        ]
    })];
    let (mut next_global, mut next_variable) = (0, 0);
    for object in objects {
        let first_global = next_global;
        for (first, batch) in batches(&object.globals.list, &mut next_global) {
            jobs.push(job(move || vec![Rows::of::<Global>(records::globals(object, first, batch, merged))]));
        }
        jobs.push(job(move || vec![Rows::of::<Unit>(records::units(object, first_global))]));
    }
    jobs.extend(types.list.chunks(BATCH).map(|batch| job(move || type_rows(batch, merged))));
    jobs.extend(numbered::<StoredLocation>(&locations.list, &mut 0));
    for batch in functions.chunks(BATCH) {
        // A batch cannot know how many rows the earlier ones will share, so each variable reserves an id.
        let (first, count) =
            (next_variable, batch.iter().map(|function| function.draft.variables.len()).sum());
        next_variable += count as u32;
        jobs.push(Box::new(move || {
            function_rows(batch, VariableRows::new(first, count), merged).map(Batch::of)
        }));
    }
    jobs.extend(numbered::<LineBlock>(lines, &mut 0));
    jobs
}

pub(super) fn code_and_pages<'a>(objects: &'a [DraftObject], merged: &'a Merged) -> Vec<Job<'a>> {
    let mut by_address: Vec<_> = objects.iter().collect();
    by_address.sort_by_key(|object| object.record.start);
    let mut jobs = Vec::new();
    for batch in by_address.into_iter().flat_map(|object| object.code.chunks(BATCH)) {
        jobs.push(job(move || vec![Rows::of::<Code>(batch.iter().map(|(code, _)| code))]));
    }
    jobs.push(job(move || vec![Rows::of::<LinePage>(LinePage::of(&merged.lines))]));
    jobs
}

/// Calls take longer to encode than to write, and instances the other way round, so their jobs are mixed.
pub(super) fn instance_tables<'a>(
    objects: &'a [DraftObject],
    merged: &'a Merged,
    instances: &'a Instances,
) -> Vec<Job<'a>> {
    let mut calls = batches(&merged.calls.nodes, &mut 0).map(|(first, batch)| {
        job(move || vec![Rows::of::<CallNode>(calls::records(first, batch, objects, merged, instances))])
    });
    let mut jobs = Vec::new();
    for run in instances.places.chunks(BATCH * INSTANCES_PER_NODE) {
        jobs.extend(run.chunks(BATCH).map(|batch| job(move || vec![instance_rows(batch, instances)])));
        jobs.extend(calls.next());
    }
    jobs.extend(calls.chain(as_they_are::<BodyPart>(&instances.parts)));
    jobs
}

pub(super) fn function_names<'a>(
    objects: &'a [DraftObject],
    merged: &'a Merged,
    instances: &'a Instances,
) -> Vec<Job<'a>> {
    let names = |object| job(move || vec![Rows::of::<FunctionNames>(names::of(object, merged, instances))]);
    objects.iter().map(names).collect()
}

fn type_rows(batch: &[MergedType], merged: &Merged) -> Vec<Rows> {
    vec![
        Rows::of::<Type>(batch.iter().map(|owner| &owner.record)),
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

fn instance_rows(batch: &[InstancePlace], instances: &Instances) -> Rows {
    let records: Vec<_> = batch.iter().map(|&place| instances.at(place)).collect();
    Rows::of_scattered(&records)
}
