//! The walk over one unit.

mod codegen;
mod codeless;
mod cxx;
mod globals;
mod instances;
mod locations;
mod results;
mod signature;
mod variants;

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};
use probedex_schema::{Address, Language, ObjectId};

use self::locations::Expressions;
use self::signature::Signature;
use super::files::{self, Files};
use super::frames::Frames;
use super::reader::attribute::{At, Form, Shape};
use super::reader::catalog::Catalog;
use super::reader::entry::{Entry, EntryId, Units};
use super::reader::unit::{Unit, UnitBuffers};
use super::types::{TypeCache, Types};
use super::{Result, lines};
use crate::draft::{
    DraftGlobal, DraftLocation, DraftLocations, DraftUnit, Key, Pool, TypeSource, UnitNumber, exact,
};
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::{error, limits};

/// What a thread keeps from one unit to the next, only to save time. None of it is a result.
#[derive(Default)]
pub(crate) struct Scratch {
    types: TypeCache,
    /// The declarations and constants that headers give to many units.
    globals: HashMap<Key, Arc<DraftGlobal>>,
    /// The lists of the last unit, emptied. A walk fills these and keeps copies of the exact size.
    lists: DraftUnit,
    locations: Vec<DraftLocation>,
    buffers: UnitBuffers,
}

/// What the walks of one object's units share.
#[derive(Clone, Copy)]
pub(super) struct ObjectContext<'a> {
    pub(super) id: ObjectId,
    pub(super) space: &'a Space,
    pub(super) frames: &'a Frames<'a>,
    pub(super) code: &'a Memory<'a>,
    /// The bytes of all its DWARF.
    pub(super) size: usize,
}

/// The state of the walk over one unit. The files beside this one each add the methods for one kind of entry.
struct Walk<'u> {
    unit: &'u Unit<'u>,
    units: &'u dyn Units,
    object: ObjectContext<'u>,
    pool: &'u mut Pool,
    scratch: &'u mut Scratch,
    draft: DraftUnit,
    /// Those of the draft, which gets them at the end.
    locations: Vec<DraftLocation>,
    types: Types<'u>,
    /// Where the line table marks the end of a prologue, in order.
    prologue_ends: Vec<Address>,
    /// How many more ranges and locations the unit may add; see `count_ranges`.
    ranges_left: usize,
    signatures: HashMap<EntryId, Rc<Signature<'u>>>,
    variables_by_type: cxx::VariablesByType<'u>,
    expressions: Expressions<'u>,
    files: Files,
    /// The entry of the instance whose variables are being located, and where its locations start.
    entry: Address,
    first_location: usize,
}

/// Walks the unit `number`. What it shares with other units goes into `pool`.
pub(super) fn unit(
    catalog: &Catalog<'_>,
    number: UnitNumber,
    object: ObjectContext<'_>,
    pool: &mut Pool,
    scratch: &mut Scratch,
) -> error::Result<DraftUnit> {
    let mut buffers = std::mem::take(&mut scratch.buffers);
    let draft = catalog.with_unit(number, &mut buffers, |unit| {
        let (mut lines, mut files, mut kind) = (lines::Lines::default(), Files::default(), None);
        match unit.root().tag() {
            // Its entries belong to the units that import it.
            gimli::DW_TAG_partial_unit => return Ok(DraftUnit { number, ..DraftUnit::default() }),
            gimli::DW_TAG_compile_unit => {
                lines = lines::read(
                    unit,
                    *kind.insert(codegen::of_unit(unit)?),
                    object.space,
                    object.code,
                    pool,
                    &mut files,
                )?;
            }
            _ => {}
        }
        let mut walk = Walk {
            unit,
            units: catalog,
            object,
            draft: DraftUnit {
                number,
                codegen: kind,
                language: codegen::language_of(unit)?,
                lacks_variables: kind.is_some() && codegen::lacks_variables(unit)?,
                aliases: codeless::aliases_in(unit),
                lines: lines.blocks,
                ..std::mem::take(&mut scratch.lists)
            },
            locations: std::mem::take(&mut scratch.locations),
            types: Types::new(
                object.id,
                unit,
                catalog,
                std::mem::take(&mut pool.types),
                std::mem::take(&mut scratch.types),
            ),
            pool,
            scratch,
            prologue_ends: lines.prologue_ends,
            ranges_left: object.size.saturating_mul(limits::RANGES_PER_BYTE),
            signatures: HashMap::with_capacity(128),
            variables_by_type: HashMap::new(),
            expressions: Expressions::default(),
            files,
            entry: Address(0),
            first_location: 0,
        };
        let outcome = walk.run();
        let draft = walk.finish();
        outcome.map(|()| draft)
    });
    scratch.buffers = buffers;
    draft
}

impl<'u> Walk<'u> {
    /// Walks the unit, and the partial units that it imports. dwz moves there what several units share.
    fn run(&mut self) -> Result<()> {
        let (mut pending, mut imported) = (vec![self.unit], HashSet::default());
        while let Some(unit) = pending.pop() {
            // Half of all entries are parts of a type, which the type's own entry leads to.
            let heads = unit.select(unit.all(), |shape| !is_part_of_type(shape));
            warm_names(unit, &heads);
            self.types.define_among(unit, &heads)?;
            for entry in unit.select(heads.into_iter(), is_start).into_iter().map(|index| unit.entry(index)) {
                match entry.tag() {
                    gimli::DW_TAG_subprogram if unit.number == self.unit.number => self.add_body(entry)?,
                    gimli::DW_TAG_variable if is_at_file_level(entry) => self.add_global(entry)?,
                    gimli::DW_TAG_constant if self.draft.language == Some(Language::Go) => {
                        self.add_global(entry)?
                    }
                    gimli::DW_TAG_imported_unit => {
                        if let Some(Entry { unit: other, .. }) = entry.reference(At::Import, self.units)?
                            && !other.is_compile_unit()
                            && imported.insert(other.number)
                        {
                            pending.push(other);
                        }
                    }
                    _ => {}
                }
            }
        }
        self.types.define_reached()?;
        self.note_type_sources()
    }

    /// Notes where the source defines each type of which this unit may be the first.
    fn note_type_sources(&mut self) -> Result<()> {
        let sources = &mut self.pool.type_sources;
        for (position, &(key, entry)) in (0..).zip(&self.types.first_met) {
            let in_file = entry.giver_of(At::DeclFile, self.units)?;
            let file = in_file
                .number(At::DeclFile)
                .map(|number| files::look_up(in_file.unit, number, &mut sources.files));
            let source = TypeSource {
                unit: (self.object.id, self.unit.number),
                position,
                file: file.transpose()?.flatten().map(|file| file.spelling),
                line: entry.giver_of(At::DeclLine, self.units)?.number(At::DeclLine).unwrap_or(0) as u32,
            };
            let first = sources.of_type.entry(key).or_insert(source);
            *first = source.min(*first);
        }
        Ok(())
    }

    /// Hands back what the walk took from the pool and the scratch, whether or not the walk succeeded.
    fn finish(self) -> DraftUnit {
        let Self { mut draft, locations: mut walked, types, pool, scratch, .. } = self;
        let (instances, ranges) = (exact(&mut draft.instances), exact(&mut draft.ranges));
        let (locations, blocks) = (DraftLocations::of(&walked), exact(&mut draft.blocks));
        walked.clear();
        let spare = &mut scratch.lists;
        (spare.instances, spare.ranges, scratch.locations, spare.blocks) =
            (draft.instances, draft.ranges, walked, draft.blocks);
        draft.bodies.shrink_to_fit();
        draft.details.shrink_to_fit();
        draft.globals.shrink_to_fit();
        draft.lines.shrink_to_fit();
        let definitions;
        (pool.types, scratch.types, definitions) = types.finish();
        DraftUnit { instances, ranges, locations, blocks, definitions, ..draft }
    }
}

fn is_part_of_type(shape: &Shape) -> bool {
    matches!(shape.tag, gimli::DW_TAG_member | gimli::DW_TAG_enumerator | gimli::DW_TAG_subrange_type)
        || shape.tag == gimli::DW_TAG_formal_parameter && !shape.has(At::Name)
}

/// Whether the walk starts from such an entry. It reaches all others through these, or through types.
fn is_start(shape: &Shape) -> bool {
    match shape.tag {
        gimli::DW_TAG_subprogram => {
            shape.has(At::LowPc)
                || shape.has(At::Ranges)
                || !shape.has(At::Declaration) && !shape.has(At::Inline)
        }
        gimli::DW_TAG_variable | gimli::DW_TAG_constant | gimli::DW_TAG_imported_unit => true,
        _ => false,
    }
}

/// Names lie all over the string section. Touching them in one tight loop lets the processor wait
/// for many cache misses at once.
fn warm_names(unit: &Unit<'_>, among: &[u32]) {
    let named = unit.select(among.iter().copied(), |shape| shape.slot(At::Name).form == Form::Strp4);
    std::hint::black_box(named.into_iter().fold(0, |sum, index| sum ^ unit.entry(index).touch_name()));
}

fn is_at_file_level(variable: Entry<'_>) -> bool {
    variable
        .parent()
        .is_none_or(|parent| matches!(parent.tag(), gimli::DW_TAG_namespace | gimli::DW_TAG_module))
}
