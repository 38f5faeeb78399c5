//! The jobs that encode the rows of each table. A job makes one batch, and the bounds of the batches do not
//! depend on the number of threads, so neither does the file.

use probedex_schema::{
    Body, BodyPart, CallNode, Code, Declaration, Enumerator, File, FunctionNames, Global, Image, Instance,
    KeyedRows, Keys, LineBlock, LinePage, Marker, Member, Object, Record, Rows, SortedKeys, StoredLocation,
    Symbol, Type, Unit, VariableRows,
};

use super::{calls, names, records};
use crate::draft::{DraftObject, InstancePlace};
use crate::merge::{Function, Merged, MergedType, Overflow};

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

/// The jobs for every table that has a SQLite index, and for the small tables that go with those.
pub(super) fn indexed_tables<'a>(
    image: &'a Image,
    objects: &'a [DraftObject],
    merged: &'a Merged,
) -> Vec<Job<'a>> {
    let Merged { files, locations, types, functions, instances, lines, .. } = merged;
    let mut jobs = vec![job(move || {
        vec![
            Rows::of::<Image>([image]),
            Rows::of::<Object>(objects.iter().map(|object| &object.record)),
            Rows::of::<File>(&files.list),
            Rows::of::<Marker>(&objects[0].markers),
        ]
    })];
    let (mut next_symbol, mut next_global, mut next_variable) = (0, 0, 0);
    for object in objects {
        jobs.extend(numbered::<Symbol>(&object.symbols, &mut next_symbol));
        let first_global = next_global;
        for (first, batch) in batches(&object.globals.list, &mut next_global) {
            jobs.push(job(move || vec![Rows::of::<Global>(records::globals(object, first, batch, merged))]));
        }
        jobs.push(job(move || vec![Rows::of::<Unit>(records::units(object, first_global))]));
    }
    jobs.extend(types.list.chunks(BATCH).map(|batch| job(move || type_rows(batch, merged))));
    for (first, batch) in batches(&locations.list, &mut 0) {
        let stored = batch.iter().map(move |location| StoredLocation::new(location, image.arch));
        jobs.push(job(move || vec![Rows::numbered::<StoredLocation>(first, stored)]));
    }
    for batch in functions.chunks(BATCH) {
        // A batch cannot know how many rows the earlier ones will share, so each variable reserves an id.
        let (first, count) =
            (next_variable, batch.iter().map(|function| function.draft.variables.len()).sum());
        next_variable += count as u32;
        jobs.push(Box::new(move || {
            function_rows(batch, VariableRows::new(first, count), merged).map(Batch::of)
        }));
    }
    jobs.extend(instances.places.chunks(BATCH).map(|batch| job(move || vec![instance_rows(batch, merged)])));
    for (first, batch) in batches(&merged.calls.nodes, &mut 0) {
        jobs.push(job(move || vec![Rows::of::<CallNode>(calls::records(first, batch, objects, merged))]));
    }
    jobs.extend(as_they_are::<Body>(&instances.bodies));
    jobs.extend(numbered::<LineBlock>(lines, &mut 0));
    jobs
}

/// The jobs for the remaining tables, which have no SQLite index.
pub(super) fn other_tables<'a>(objects: &'a [DraftObject], merged: &'a Merged) -> Vec<Job<'a>> {
    let mut by_address: Vec<_> = objects.iter().collect();
    by_address.sort_by_key(|object| object.record.start);
    let mut jobs = Vec::new();
    for batch in by_address.into_iter().flat_map(|object| object.code.chunks(BATCH)) {
        jobs.push(job(move || vec![Rows::of::<Code>(batch.iter().map(|(code, _)| code))]));
    }
    jobs.extend(as_they_are::<BodyPart>(&merged.instances.parts));
    for object in objects {
        jobs.push(job(move || vec![Rows::of::<FunctionNames>(names::of(object, merged))]));
    }
    jobs.push(job(move || vec![Rows::of::<LinePage>(LinePage::of(&merged.lines))]));
    jobs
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
        let overflow = |cause| (merged.instances.by_id(function.first_instance).address, cause);
        declarations.push(&records::declaration(function, &mut variables, merged).map_err(overflow)?);
    }
    Ok(vec![declarations, variables.finish()])
}

fn instance_rows(batch: &[InstancePlace], merged: &Merged) -> Rows {
    let instances: Vec<&Instance> = batch.iter().map(|&place| merged.instances.at(place)).collect();
    Rows::of_scattered(&instances)
}
