//! The functions, inlined copies and lines of a Go program that has no DWARF, from its function table.

use foldhash::HashMap;
use probedex_schema::{
    Address, AddressRange, Arch, Codegen, Effect, Language, LineBlock, LineRow, ObjectId, PackedLines, Point,
};
use rayon::prelude::*;

use super::table::{Function, FunctionTable, InlinedCall};
use crate::code::arch::effects;
use crate::draft::{
    DraftBody, DraftDeclaration, DraftFile, DraftInstance, DraftUnit, DraftUnits, Key, PerThread, Pool,
    UnitNumber,
};
use crate::input::memory::Memory;
use crate::input::text;
use crate::sorted::covering;

/// The table has no units that are worth keeping, so this many functions make one, which one thread drafts.
const FUNCTIONS_PER_UNIT: usize = 512;

pub(crate) struct Source<'a> {
    pub(crate) id: ObjectId,
    pub(crate) arch: Arch,
    pub(crate) table: FunctionTable<'a>,
    pub(crate) code: &'a Memory<'a>,
}

/// A run of instructions that came from one line.
#[derive(Clone, Copy)]
struct Run {
    range: AddressRange,
    file: Key,
    line: u32,
}

struct Builder<'b, 'a> {
    source: &'b Source<'a>,
    pool: &'b mut Pool,
    unit: DraftUnit,
    /// The rows and the effects of each page and file.
    blocks: HashMap<(Address, Key), (Vec<LineRow>, Vec<Effect>)>,
}

impl Source<'_> {
    /// `None` unless all of the table can be read. Without an inlined copy, a probe on its lines would miss hits.
    pub(crate) fn read(&self, pools: &PerThread<Pool>) -> Option<DraftUnits> {
        let functions: Vec<Function<'_>> = self.table.functions().collect();
        let draft = |(number, functions): (usize, &[Function<'_>])| {
            let unit = DraftUnit {
                number: UnitNumber(number as u32),
                pool: pools.place(),
                codegen: Some(Codegen::Optimized),
                language: Some(Language::Go),
                lacks_variables: true,
                ..DraftUnit::default()
            };
            let mut builder =
                Builder { source: self, pool: &mut pools.get(), unit, blocks: HashMap::default() };
            functions.iter().try_for_each(|function| builder.add_function(function))?;
            builder.finish()
        };
        // Collected whole, so that what a damaged table leaves in the pools does not depend on the timing.
        let units: Vec<_> = functions.par_chunks(FUNCTIONS_PER_UNIT).enumerate().map(draft).collect();
        let units: Vec<_> = units.into_iter().collect::<Option<_>>()?;
        Some(DraftUnits { unit_numbers: units.len() as u32, units })
    }
}

impl Builder<'_, '_> {
    fn add_function(&mut self, function: &Function<'_>) -> Option<()> {
        let table = &self.source.table;
        let Some(code) = table.code(function) else { return Some(()) };
        let mut runs = Vec::new();
        for (range, path, line) in table.lines(function) {
            runs.push(Run { range, file: self.file(path), line });
        }
        runs.iter().for_each(|&run| self.add_rows(run));

        // Before Go 1.20 only a prologue has the line of the name.
        let opening = runs.first().filter(|_| table.has_frame(function)).map(|run| run.line);
        let declaration =
            self.declare(function.name, function.start_line.or(opening), table.is_generated(function));
        let body = self.unit.instances.len() as u32;
        self.add_instance(
            DraftInstance { body: Some(body).into(), ..DraftInstance::new(declaration, code.start) },
            &[code],
        );
        self.add_copies(body, &table.inlined_calls(function)?, &runs)?;
        let instances = body..self.unit.instances.len() as u32;
        self.unit.bodies.push(DraftBody {
            instances,
            linked_as: text(function.name),
            symbol: None,
            is_mangled: false,
            frame_size: None,
        });
        Some(())
    }

    /// Adds the `calls` that are inlined in `body`, each followed by those inside it.
    fn add_copies(&mut self, body: u32, calls: &[InlinedCall<'_>], runs: &[Run]) -> Option<()> {
        let mut inside = HashMap::<Option<usize>, Vec<usize>>::default();
        calls
            .iter()
            .enumerate()
            .rev()
            .for_each(|(number, call)| inside.entry(call.parent).or_default().push(number));
        let mut pending: Vec<_> =
            inside.remove(&None).into_iter().flatten().map(|number| (number, None)).collect();
        while let Some((number, parent)) = pending.pop() {
            let call = &calls[number];
            let Some(first) = call.ranges.first() else { continue };
            let (place, from) =
                (self.unit.instances.len() as u32, covering(runs, call.site, |run| run.range)?);
            let copy = DraftInstance {
                body: Some(body).into(),
                parent: parent.into(),
                call_file: Some(from.file).into(),
                call_line: from.line,
                ..DraftInstance::new(self.declare(call.name, call.start_line, false), first.start)
            };
            self.add_instance(copy, &call.ranges);
            pending
                .extend(inside.remove(&Some(number)).into_iter().flatten().map(|inner| (inner, Some(place))));
        }
        Some(())
    }

    fn add_instance(&mut self, instance: DraftInstance, ranges: &[AddressRange]) {
        let first = self.unit.ranges.len() as u32;
        self.unit.ranges.extend(ranges);
        let (home, ranges) = (self.unit.number, first..self.unit.ranges.len() as u32);
        self.unit.instances.push(DraftInstance { home, ranges, ..instance });
    }

    /// The merge finds the file, and a line that is missing. A generated function can have another's name.
    fn declare(&mut self, name: &[u8], line: Option<u32>, is_generated: bool) -> Key {
        let (object, line) = (self.source.id, line.filter(|_| !is_generated).unwrap_or(0));
        let key = Key::of((object, name, line, is_generated));
        if !self.pool.declarations.has(key) {
            let bare = DraftDeclaration::bare(object, None, text(name));
            let draft = DraftDeclaration { line, external: true, language: Some(Language::Go), ..bare };
            self.pool.declarations.insert(key, draft);
        }
        key
    }

    fn file(&mut self, path: &[u8]) -> Key {
        let key = Key::of(path);
        self.pool.files.entry(key).or_insert_with(|| {
            let path = text(path);
            let name = path.rsplit('/').next().unwrap_or_default().into();
            (key, DraftFile { path, name, directory: None, md5: None, link_folder: None })
        });
        key
    }

    /// The table does not say where statements start, so each run counts as one.
    fn add_rows(&mut self, Run { range, file, line }: Run) {
        let mut found = Vec::new();
        effects::find(
            self.source.arch,
            self.source.code.bytes(range).unwrap_or_default(),
            range.start,
            &mut found,
        );
        let mut start = range.start;
        while start < range.end {
            let page = LineBlock::page_of(start);
            let part = AddressRange {
                start,
                end: range.end.min(AddressRange::sized(page, LineBlock::PAGE_SIZE).end),
            };
            let (rows, effects) = self.blocks.entry((page, file)).or_default();
            let (point, size, statement) = (Point::first(start), part.size() as u32, start == range.start);
            rows.push(LineRow { point, size, line, column: 0, statement, prologue_end: false });
            effects.extend(found.iter().filter(|effect| part.contains(effect.address)));
            start = part.end;
        }
    }

    fn finish(mut self) -> Option<DraftUnit> {
        let mut blocks: Vec<_> = self.blocks.into_iter().collect();
        blocks.sort_unstable_by_key(|(place, _)| *place);
        for ((_, file), (rows, mut effects)) in blocks {
            effects.sort_unstable();
            self.unit.lines.push((file, PackedLines::new(&rows, &effects).ok()?));
        }
        Some(self.unit)
    }
}
