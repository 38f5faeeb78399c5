//! Turning merged drafts into records, in batches whose bounds do not depend on the threads.

use std::sync::Arc;

use probedex_schema::{
    Body, BodyPart, Code, Codegen, Declaration, Enumerator, FunctionNames, Global, GlobalId, Image, Instance,
    LineBlock, LinePage, LocationId, Marker, Member, Object, Record, Rows, StoredLocation, Symbol, Traits,
    Type, Unit, Variable,
};

use super::{Batch, Job};
use crate::draft::{
    DraftDeclaration, DraftGlobal, DraftObject, DraftType, DraftVariable, InstancePlace, Key, UnitNumber,
};
use crate::merge::{Merged, Overflow};

/// Records in one batch: few enough that its cells stay in a core's cache.
const BATCH: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Encoder<'a> {
    pub(super) image: &'a Image,
    pub(super) objects: &'a [DraftObject],
    pub(super) merged: &'a Merged,
}

fn job<'a>(encode: impl FnOnce() -> Vec<Rows> + Send + 'a) -> Job<'a> {
    Box::new(|| Ok(Batch::of(encode())))
}

/// The batches of `items`, each with the number of its first, counted on from `next`.
fn batches<'a, T>(items: &'a [T], next: &mut u32) -> impl Iterator<Item = (u32, &'a [T])> + use<'a, T> {
    let first = std::mem::replace(next, *next + items.len() as u32);
    (first..).step_by(BATCH).zip(items.chunks(BATCH))
}

/// The jobs for records that are complete.
fn copies<R: Record + Sync>(records: &[R]) -> impl Iterator<Item = Job<'_>> {
    records.chunks(BATCH).map(|batch| job(move || vec![Rows::of::<R>(batch)]))
}

impl<'a> Encoder<'a> {
    /// Every table that has an index.
    pub(super) fn indexed_tables(self) -> Vec<Job<'a>> {
        let Merged { files, locations, types, declarations, instances, lines } = self.merged;
        let mut jobs = vec![job(move || {
            let objects = Rows::of::<Object>(self.objects.iter().map(|object| &object.record));
            let markers = Rows::of::<Marker>(&self.objects[0].markers);
            vec![
                Rows::of::<Image>([self.image]),
                objects,
                Rows::of::<probedex_schema::File>(&files.list),
                markers,
            ]
        })];
        let (mut next_symbol, mut next_global, mut next_variable) = (0, 0, 0);
        for object in self.objects {
            for (first, symbols) in batches(&object.symbols, &mut next_symbol) {
                let numbered =
                    move || (first..).zip(symbols).map(|(id, symbol)| Symbol { id, ..symbol.clone() });
                jobs.push(job(move || vec![Rows::of::<Symbol>(numbered())]));
            }
            let first_global = next_global;
            for (first, globals) in batches(&object.globals.list, &mut next_global) {
                jobs.push(job(move || vec![self.globals(object, first, globals)]));
            }
            jobs.push(job(move || vec![units(object, first_global)]));
        }
        jobs.extend(types.list.chunks(BATCH).map(|types| job(move || self.types(types))));
        for (first, batch) in batches(&locations.list, &mut 0) {
            let stored = move |(id, location)| StoredLocation::new(LocationId(id), location, self.image.arch);
            jobs.push(job(move || vec![Rows::of::<StoredLocation>((first..).zip(batch).map(stored))]));
        }
        for batch in declarations.chunks(BATCH) {
            let (first, count) = (next_variable, batch.iter().map(|draft| draft.variables.len()).sum());
            next_variable += count as u32;
            jobs.push(Box::new(move || self.declarations(batch, Traits::new(first, count)).map(Batch::of)));
        }
        jobs.extend(instances.order.chunks(BATCH).map(|batch| job(move || vec![self.instances(batch)])));
        jobs.extend(copies::<Body>(&instances.bodies).chain(copies::<LineBlock>(lines)));
        jobs
    }

    /// The tables that have no index.
    pub(super) fn code(self) -> Vec<Job<'a>> {
        let mut by_address: Vec<_> = self.objects.iter().collect();
        by_address.sort_by_key(|object| object.record.start);
        let code = by_address.into_iter().flat_map(|object| object.code.chunks(BATCH));
        let mut jobs: Vec<_> =
            code.map(|batch| job(move || vec![Rows::of::<Code>(batch.iter().map(|code| &code.0))])).collect();
        jobs.extend(copies::<BodyPart>(&self.merged.instances.parts));
        let names =
            |object| job(move || vec![Rows::of::<FunctionNames>(super::names::of(object, self.merged))]);
        jobs.extend(self.objects.iter().map(names));
        let page = |blocks: &[LineBlock]| LinePage {
            page: blocks[0].page,
            first_block: blocks[0].id,
            blocks: blocks.len() as u32,
        };
        let pages = self.merged.lines.chunk_by(|a, b| a.page == b.page).map(page);
        jobs.push(job(move || vec![Rows::of::<LinePage>(pages)]));
        jobs
    }

    fn globals(self, object: &DraftObject, first: u32, batch: &[(UnitNumber, Arc<DraftGlobal>)]) -> Rows {
        let globals = (first..).zip(batch).map(|(id, (home, global))| Global {
            id: GlobalId(id),
            object: object.record.id,
            unit: object.unit_id(*home),
            name: global.name.clone(),
            scope: global.scope.clone(),
            file: self.merged.files.id(global.file),
            line: global.line,
            type_id: self.merged.types.id(global.type_key),
            external: global.external,
            defined: global.defined,
            address: global.address(),
            location: global
                .location
                .as_ref()
                .filter(|_| global.address().is_none())
                .map(|l| self.merged.locations.ids[&Key::of(l)]),
        });
        Rows::of::<Global>(globals)
    }

    fn types(self, batch: &[DraftType]) -> Vec<Rows> {
        let members = batch.iter().flat_map(|draft| {
            draft.members.iter().map(|member| Member {
                owner: draft.head.record.id,
                type_id: self.merged.types.id(member.type_key),
                ..member.record.clone()
            })
        });
        let enumerators = batch.iter().flat_map(|draft| {
            draft
                .enumerators
                .iter()
                .map(|enumerator| Enumerator { owner: draft.head.record.id, ..enumerator.clone() })
        });
        let types = Rows::of::<Type>(batch.iter().map(|draft| &draft.head.record));
        vec![types, Rows::of::<Member>(members), Rows::of::<Enumerator>(enumerators)]
    }

    fn declarations(
        self,
        batch: &[Box<DraftDeclaration>],
        mut traits: Traits,
    ) -> Result<Vec<Rows>, Overflow> {
        let Merged { types, files, instances, .. } = self.merged;
        let variable = |(position, draft): (u32, &DraftVariable)| {
            let DraftVariable { ref name, type_key, line, parameter, nested } = *draft;
            Variable {
                position,
                name: name.clone(),
                type_id: types.id(Some(type_key)),
                line,
                parameter,
                nested,
            }
        };
        let mut rows = Rows::with_capacity::<Declaration>(batch.len());
        for draft in batch {
            let mut record = draft.head.record.clone();
            (record.file, record.returns) = (files.id(draft.file), types.id(draft.head.type_key));
            let added = traits.add(&mut record, (0..).zip(&draft.variables).map(variable));
            added.map_err(|cause| (instances.by_id(record.first_instance).address, cause))?;
            rows.push(&record);
        }
        Ok(vec![rows, traits.rows()])
    }

    fn instances(self, batch: &[InstancePlace]) -> Rows {
        // The instances of a function lie all over the units. Touching them in one tight loop lets the
        // processor wait for many cache misses at once.
        let instances: Vec<&Instance> = batch.iter().map(|&place| self.merged.instances.at(place)).collect();
        std::hint::black_box(instances.iter().fold(0, |sum, instance| sum ^ instance.touch()));
        Rows::of::<Instance>(instances)
    }
}

fn units(object: &DraftObject, first_global: u32) -> Rows {
    let mut compiled: Vec<(_, Codegen)> =
        object.units.iter().filter_map(|unit| Some((unit.number, unit.codegen?))).collect();
    compiled.sort_unstable();
    compiled.dedup();
    let mentions = &object.globals.mentions;
    Rows::of::<Unit>(compiled.into_iter().map(|(number, codegen)| {
        let rest = &mentions[mentions.partition_point(|mention| mention.0 < number)..];
        let own = rest.iter().take_while(|mention| mention.0 == number);
        let globals = own.map(|mention| GlobalId(first_global + mention.1)).collect();
        Unit { id: object.unit_id(number), object: object.record.id, codegen, globals }
    }))
}
