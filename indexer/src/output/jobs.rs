//! Turning merged drafts into records, in batches whose bounds do not depend on the threads.

use probedex_schema::{
    Body, Code, Codegen, Contents, Declaration, Enumerator, FileId, FunctionNames, Global, GlobalId, Image,
    Instance, InstanceId, LineBlock, LinePage, LocationId, Marker, Member, Object, Rows, StoredLocation,
    Symbol, Type, Unit, Variable,
};

use super::{Batch, Job, Overflow};
use crate::dwarf::draft::{DraftDeclaration, DraftLocation, DraftType, DraftVariable, Key, part};
use crate::merge::functions::Ordered;
use crate::merge::{Merged, PlacedUnit};
use crate::object::DraftObject;

/// Records in one batch: few enough that its cells stay in a core's cache.
const BATCH: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Encoder<'a> {
    pub(super) image: &'a Image,
    pub(super) objects: &'a [DraftObject],
    pub(super) merged: &'a Merged<'a>,
}

fn job<'a>(encode: impl FnOnce() -> Vec<Rows> + Send + 'a) -> Job<'a> {
    Box::new(|| Ok(Batch::of(encode())))
}

/// The batches of `items`, each with the number of its first, counted on from `next`.
fn batches<'a, T>(items: &'a [T], next: &mut u32) -> impl Iterator<Item = (u32, &'a [T])> + use<'a, T> {
    let first = std::mem::replace(next, *next + items.len() as u32);
    (first..).step_by(BATCH).zip(items.chunks(BATCH))
}

impl<'a> Encoder<'a> {
    /// Each object with the place of its first unit among all units.
    fn placed_objects(self) -> impl Iterator<Item = (&'a DraftObject, usize)> {
        self.objects
            .iter()
            .scan(0, |next, object| Some((object, std::mem::replace(next, *next + object.units.len()))))
    }

    fn file(self, key: Option<Key>) -> Option<FileId> {
        self.merged.files.ids.get(&key?).copied()
    }

    /// Every table that has an index.
    pub(super) fn indexed_tables(self) -> Vec<Job<'a>> {
        let Merged { files, locations, types, functions, units } = self.merged;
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
        let (mut next_symbol, mut next_global, mut next_line_block) = (0, 0, 0);
        for (object, first_unit) in self.placed_objects() {
            for (first, symbols) in batches(&object.symbols, &mut next_symbol) {
                let numbered =
                    move || (first..).zip(symbols).map(|(id, symbol)| Symbol { id, ..symbol.clone() });
                jobs.push(job(move || vec![Rows::of::<Symbol>(numbered())]));
            }
            let (first_global, units) = (next_global, &units[first_unit..first_unit + object.units.len()]);
            next_global += object.globals.list.len() as u32;
            jobs.push(job(move || self.globals_and_units(object, units, first_global)));
        }
        jobs.extend(types.list.chunks(BATCH).map(|types| job(move || self.types(types))));
        for (first, batch) in batches(&locations.list, &mut 0) {
            let stored = move |(id, location)| StoredLocation::new(LocationId(id), location, self.image.arch);
            jobs.push(job(move || vec![Rows::of::<StoredLocation>((first..).zip(batch).map(stored))]));
        }
        jobs.extend(functions.declarations.chunks(BATCH).map(|batch| job(move || self.declarations(batch))));
        for (first, batch) in batches(&functions.instances, &mut 0) {
            jobs.push(Box::new(move || self.instances(first, batch).map(Batch::of)));
        }
        for units in units.chunks(32) {
            let blocks = move || units.iter().flat_map(|unit| &unit.draft.lines);
            let first = next_line_block;
            next_line_block += units.iter().map(|unit| unit.draft.lines.len() as u64).sum::<u64>();
            let placed = move |(id, (file, block)): (u64, &(Key, LineBlock))| {
                block.placed(id, self.merged.files.ids[file])
            };
            jobs.push(job(move || vec![Rows::of::<LineBlock>((first..).zip(blocks()).map(placed))]));
        }
        jobs
    }

    /// The tables that have no index.
    pub(super) fn code(self) -> Vec<Job<'a>> {
        let mut objects: Vec<_> = self.placed_objects().collect();
        let mut jobs: Vec<Job<'a>> = objects
            .iter()
            .map(|&(object, _)| {
                job(move || vec![Rows::of::<FunctionNames>([super::names::of(object, self.merged)])])
            })
            .collect();
        objects.sort_by_key(|(object, _)| object.record.start);
        let mut code = Vec::new();
        for (object, first_unit) in objects {
            let ids = &self.merged.functions.ids[first_unit..];
            for batch in object.code.chunks(BATCH) {
                let records = batch.iter().map(move |(code, body)| {
                    let mut code = code.clone();
                    code.body = body.map(|body| ids[body.unit as usize][body.instance as usize]);
                    code
                });
                code.push(job(move || vec![Rows::of::<Code>(records)]));
            }
        }
        jobs.splice(0..0, code);
        jobs.push(job(move || {
            let mut pages: Vec<_> = self
                .merged
                .units
                .iter()
                .flat_map(|unit| &unit.draft.lines)
                .map(|(_, block)| block.page)
                .collect();
            pages.dedup();
            pages.sort_unstable();
            pages.dedup();
            vec![Rows::of::<LinePage>(pages.into_iter().map(|page| LinePage { page }))]
        }));
        jobs
    }

    fn globals_and_units(
        self,
        object: &DraftObject,
        units: &[PlacedUnit<'_>],
        first_global: u32,
    ) -> Vec<Rows> {
        let Some(&any_unit) = units.first() else { return Vec::new() };
        let globals = (first_global..).zip(&object.globals.list).map(|(id, (home, global))| Global {
            id: GlobalId(id),
            object: object.record.id,
            unit: any_unit.id_of(*home),
            name: global.name.clone(),
            scope: global.scope.clone(),
            file: self.file(global.file),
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
        let mut compiled: Vec<(_, Codegen)> =
            units.iter().filter_map(|unit| Some((unit.draft.number, unit.draft.codegen?))).collect();
        compiled.sort_unstable();
        compiled.dedup();
        let mentions = &object.globals.mentions;
        let records = compiled.into_iter().map(|(number, codegen)| {
            let own = mentions[mentions.partition_point(|mention| mention.0 < number)..]
                .iter()
                .take_while(|m| m.0 == number);
            let globals = own.map(|mention| GlobalId(first_global + mention.1)).collect();
            Unit { id: any_unit.id_of(number), object: object.record.id, codegen, globals }
        });
        vec![Rows::of::<Global>(globals), Rows::of::<Unit>(records)]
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

    fn declarations(self, batch: &[Box<DraftDeclaration>]) -> Vec<Rows> {
        let types = &self.merged.types;
        let heads = batch.iter().map(|draft| Declaration {
            file: self.file(draft.file),
            returns: types.id(draft.head.type_key),
            ..draft.head.record.clone()
        });
        let mut variables =
            Rows::with_capacity::<Variable>(batch.iter().map(|draft| draft.variables.len()).sum());
        let mut name = String::new();
        for draft in batch {
            for (position, &DraftVariable { name: ref own, type_key, line, parameter, nested }) in
                (0..).zip(&draft.variables)
            {
                name.clear();
                name.push_str(own);
                let (declaration, type_id) = (draft.head.record.id, types.id(Some(type_key)));
                let record = Variable {
                    id: draft.head.record.first_variable + position,
                    declaration,
                    position,
                    name,
                    type_id,
                    line,
                    parameter,
                    nested,
                };
                variables.push(&record);
                name = record.name;
            }
        }
        vec![Rows::of::<Declaration>(heads), variables]
    }

    /// The instances of a function lie all over the drafts. Touching them in one tight loop lets the
    /// processor wait for many cache misses at once.
    fn warm(self, batch: &[Ordered]) {
        let touch = |ordered: &Ordered| {
            let unit = self.merged.units[ordered.unit as usize].draft;
            let draft = &unit.instances[ordered.place as usize];
            let (ranges, locations) =
                (part(&unit.ranges, &draft.ranges), part(&unit.locations, &draft.locations));
            let firsts = [
                ranges.first().map(|range| range.start.0),
                locations.first().map(|range| range.variable.into()),
            ];
            let block = part(&unit.blocks, &draft.blocks).first().map(|block| block.ranges.len() as u64);
            let last = locations.last().map(|range| range.variable.into());
            firsts.into_iter().chain([block, last]).flatten().fold(draft.entry.address.0, u64::wrapping_add)
        };
        std::hint::black_box(batch.iter().map(touch).fold(0, u64::wrapping_add));
    }

    fn instances(self, first: u32, batch: &[Ordered]) -> Result<Vec<Rows>, Overflow> {
        let (mut instances, mut bodies) =
            (Rows::with_capacity::<Instance>(batch.len()), Rows::with_capacity::<Body>(0));
        let mut locations = Vec::new();
        self.warm(batch);
        for (id, ordered) in (first..).map(InstanceId).zip(batch) {
            let placed = self.merged.units[ordered.unit as usize];
            let (unit, ids) = (placed.draft, &self.merged.functions.ids[ordered.unit as usize]);
            let draft = &unit.instances[ordered.place as usize];
            let mut instance = Instance::new(id, ordered.declaration, draft.entry.address);
            (instance.view, instance.role, instance.refusal) = (draft.entry.view, draft.role, draft.refusal);
            [instance.body, instance.parent] =
                [draft.body, draft.parent].map(|place| Some(ids[place? as usize]));
            (instance.call_file, instance.call_line) = (self.file(draft.call_file), draft.call_line);

            let location_ids = &self.merged.locations.of_pool[unit.pool];
            let renumbered = |range: &DraftLocation| {
                range.expand(draft.entry.address, location_ids[range.location.0 as usize])
            };
            locations.clear();
            locations.extend(part(&unit.locations, &draft.locations).iter().map(renumbered));
            let contents = Contents {
                unit: placed.id_of(draft.home),
                ranges: part(&unit.ranges, &draft.ranges),
                locations: &locations,
                in_fixed_slots: part(&unit.in_fixed_slots, &draft.in_fixed_slots),
                blocks: part(&unit.blocks, &draft.blocks),
            };
            instance.set_contents(&contents).map_err(|cause| (instance.address, cause))?;
            instances.push(&instance);

            if instance.body == Some(id) {
                let body =
                    &unit.bodies[unit.bodies.partition_point(|body| body.instances.start < ordered.place)];
                let entries =
                    || part(&unit.instances, &body.instances).iter().map(|instance| instance.entry.address);
                bodies.push(&Body {
                    id,
                    declaration: ordered.declaration,
                    address: instance.address,
                    role: instance.role,
                    refusal: instance.refusal,
                    symbol: body.symbol.clone(),
                    size: contents.ranges.iter().fold(0, |size, range| range.size().saturating_add(size)),
                    first_entry: entries().fold(instance.address, Ord::min),
                    last_entry: entries().fold(instance.address, Ord::max),
                });
            }
        }
        Ok(vec![instances, bodies])
    }
}
