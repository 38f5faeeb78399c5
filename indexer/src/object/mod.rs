//! Reading one object (a vmlinux, a module or a program) from its files into a draft.

mod bodies;
pub(crate) mod globals;
pub(crate) mod symbols;
mod units;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use object::{Object as _, ObjectKind, ObjectSymbol};
use probedex_schema::{
    Address, Code, Features, FileOffset, Image, ImageKind, Marker, Object, ObjectId, Segment, Symbol,
    SymbolKind, Uniqueness, UnitId,
};
use rayon::prelude::*;

use crate::code::facts::{self, KernelFacts};
use crate::code::ifunc;
use crate::code::memory::Memory;
use crate::code::rules::Rules;
use crate::code::stretch::Stretches;
use crate::dwarf::catalog::UnitNumber;
use crate::dwarf::draft::{DraftUnit, Pool};
use crate::error::{InFile, Problem, Result};
use crate::input::elf::Elf;
use crate::input::locate::Locator;
use crate::input::markers;
use crate::input::space::Space;
use crate::input::symbols::Symbols;
use crate::progress::{Clock, Progress};

/// What the readers of all objects share.
pub(crate) struct Context<'a> {
    pub(crate) locator: Locator<'a>,
    pub(crate) progress: Progress<'a>,
    pub(crate) clock: &'a Clock,
    /// One for each thread, so no lock is ever contended.
    pub(crate) pools: Vec<Mutex<Pool>>,
}

impl Context<'_> {
    /// This thread's pool and its number. No parallel work may start while it is held.
    fn pool(&self) -> (usize, MutexGuard<'_, Pool>) {
        let number = rayon::current_thread_index().unwrap_or(0);
        (number, self.pools[number].lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// An instance of a draft object: its unit's place, and its own place in that unit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InstancePlace {
    pub(crate) unit: u32,
    pub(crate) instance: u32,
}

pub(crate) struct DraftObject {
    pub(crate) record: Object,
    /// The last holds the function symbols that have no DWARF.
    pub(crate) units: Vec<DraftUnit>,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) code: Vec<(Code, Option<InstancePlace>)>,
    pub(crate) globals: globals::Globals,
    pub(crate) markers: Vec<Marker>,
}

/// An object whose files are open.
pub(crate) struct Opened {
    id: ObjectId,
    pub(crate) kind: ImageKind,
    pub(crate) binary: Elf,
    debug: Option<Elf>,
    space: Space,
}

/// A module's name as its file gives it.
pub(crate) fn module_name_of_path(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(".ko").next().unwrap_or_default().replace('-', "_")
}

pub(crate) fn kind_of(elf: &Elf) -> Result<ImageKind> {
    let is_module = || {
        elf.sections.iter().any(|section| section.name == ".modinfo")
            || elf.path.to_string_lossy().contains(".ko")
    };
    match elf.kind {
        ObjectKind::Relocatable if is_module() => Ok(ImageKind::Module),
        ObjectKind::Executable | ObjectKind::Dynamic => {
            let file = elf.file()?;
            // Global symbols come last, and a kernel has hundreds of thousands before them.
            let mut symbols = (0..elf.section(".symtab").map_or(0, |table| table.size)
                / if file.is_64() { 24 } else { 16 })
                .rev();
            let is_text_start = |index| {
                file.symbol_by_index(object::SymbolIndex(index as usize))
                    .is_ok_and(|s| s.name_bytes() == Ok(b"_stext"))
            };
            let is_kernel = elf.section(".interp").is_none() && symbols.any(is_text_start);
            Ok(if is_kernel { ImageKind::Kernel } else { ImageKind::Program })
        }
        _ => Err(Problem::NotLinked.at(&elf.path)),
    }
}

impl Opened {
    pub(crate) fn new(
        id: ObjectId,
        path: &Path,
        debug_file: Option<&Path>,
        bias: u64,
        locator: Locator<'_>,
    ) -> Result<Self> {
        let mut binary = locator.open(path)?;
        let mut debug = locator.debug_file(&binary, debug_file)?;
        let kind =
            kind_of(debug.as_ref().filter(|_| binary.kind != ObjectKind::Relocatable).unwrap_or(&binary))?;
        // Distributions ship whole, unstripped modules as debug files.
        if let Some(whole) = debug.take_if(|debug| kind == ImageKind::Module && !debug.lacks_code()) {
            binary = whole;
        }
        Ok(Self { id, kind, space: Space::new(&binary, bias), binary, debug })
    }

    pub(crate) fn symbols(&self) -> Result<Symbols> {
        Symbols::read(&self.binary, self.debug.as_ref(), &self.space)
    }

    /// The facts of the kernel that this object is, or is a module of.
    pub(crate) fn kernel_facts(&self, symbols: &Symbols) -> Result<Option<KernelFacts>> {
        match self.kind {
            ImageKind::Kernel => KernelFacts::of_kernel(&self.binary, &self.space, symbols).map(Some),
            ImageKind::Module => KernelFacts::of_module(&self.binary).map(Some),
            ImageKind::Program => Ok(None),
        }
    }

    /// The record of an index whose first object this is.
    pub(crate) fn image(
        &self,
        symbols: &Symbols,
        facts: Option<&KernelFacts>,
        installed_as: Option<&Path>,
    ) -> Result<Image> {
        let is_program = self.kind == ImageKind::Program;
        let path = installed_as
            .map_or_else(|| self.binary.path.canonicalize(), std::path::absolute)
            .in_file(&self.binary.path)?;
        Ok(Image {
            kind: self.kind,
            arch: self.binary.arch,
            release: facts.and_then(|facts| facts.release.clone()),
            features: facts.map_or(Features::all(), |facts| facts.features),
            text_start: symbols
                .named("_stext")
                .map(|symbol| symbol.address)
                .filter(|_| self.kind == ImageKind::Kernel),
            path: path.to_str().filter(|_| is_program).map(Into::into),
            fixed_addresses: is_program && self.binary.kind == ObjectKind::Executable,
        })
    }

    fn record(&self, symbols: &Symbols) -> Result<Object> {
        let (elf, extent) = (&self.binary, self.space.extent());
        let init_memory = |range| Segment { range, offset: FileOffset(0), file_size: 0, init: true };
        let (name, segments) = match self.kind {
            ImageKind::Kernel => (
                "vmlinux".into(),
                symbols.between("__init_begin", "__init_end").map(init_memory).into_iter().collect(),
            ),
            ImageKind::Module => {
                let name = facts::module_info(elf, "name")?.unwrap_or_else(|| module_name_of_path(&elf.path));
                (name, self.space.module_segments(elf))
            }
            ImageKind::Program => {
                (elf.path.file_name().unwrap_or_default().to_string_lossy().into(), elf.segments()?)
            }
        };
        let has_dwarf = self.debug.as_ref().unwrap_or(elf).has_dwarf();
        if !has_dwarf
            && self.id == ObjectId(0)
            && !symbols.list.iter().any(|symbol| symbol.kind == SymbolKind::Function)
        {
            return Err(Problem::Stripped.at(&elf.path));
        }
        let build_id = elf.build_id.clone();
        Ok(Object {
            build_id,
            end: extent.end,
            has_dwarf,
            segments,
            ..empty_record(self.id, name, extent.start)
        })
    }

    /// Reads the kernel's tables, if the object has any. It needs no DWARF, so it can run beside the walk.
    pub(crate) fn prepare<'a>(
        &'a self,
        symbols: &'a Symbols,
        facts: Option<&KernelFacts>,
    ) -> Result<Prepared<'a>> {
        let memory = Memory::load(&self.binary, &self.space, |section| section.executable)?;
        let rules =
            facts.map(|facts| Rules::read(&self.binary, &self.space, symbols, &memory, facts)).transpose()?;
        Ok(Prepared {
            record: self.record(symbols)?,
            records: symbols::records(self.id, symbols),
            symbols,
            memory,
            rules,
        })
    }

    /// Joins what the DWARF says with what the symbols and the code say.
    pub(crate) fn finish(
        &self,
        walked: units::Walked,
        prepared: Prepared<'_>,
        context: &Context<'_>,
    ) -> Result<DraftObject> {
        let units::Walked { mut units, unit_numbers } = walked;
        let Prepared { record, records: mut symbol_records, symbols, memory, rules } = prepared;
        for (resolver, address) in ifunc::implementations(&self.binary, &self.space, symbols, &memory)? {
            let named = symbols::record(self.id, resolver, Uniqueness::Ambiguous);
            symbol_records.push(Symbol {
                address: Some(address),
                size: 0,
                kind: SymbolKind::Implementation,
                ..named
            });
        }
        let clock = context.clock;
        let globals: Vec<_> = units.iter_mut().map(|unit| std::mem::take(&mut unit.globals)).collect();
        let describe_code = || {
            units.par_iter_mut().for_each(|unit| {
                clock.in_parallel(|| {
                    bodies::cover_patch_areas(unit, symbols, &memory, self.space.arch);
                    bodies::name(unit, symbols);
                })
            });
            bodies::drop_duplicates(&mut units);
            let ranges = bodies::ranges(&units);
            let stretches = Stretches {
                space: &self.space,
                symbols,
                memory: &memory,
                rules: rules.as_ref(),
                bodies: &ranges,
            };
            let decode = |batch: &[_]| {
                clock.in_parallel(|| batch.iter().map(|&range| stretches.decode(range)).collect::<Vec<_>>())
            };
            let code: Vec<_> = stretches.ranges().par_chunks(256).flat_map_iter(decode).collect();
            let bare = bodies::bare_symbols(self.id, symbols, &ranges, &mut context.pool().1);
            units.push(bare);
            units
                .par_iter_mut()
                .enumerate()
                .for_each(|(place, unit)| clock.in_parallel(|| bodies::judge(unit, place as u32, &code)));
            code
        };
        let (code, globals) =
            rayon::join(describe_code, || clock.in_parallel(|| globals::resolve(globals, symbols)));
        let markers =
            if self.kind == ImageKind::Program { markers::read(&self.binary, symbols)? } else { Vec::new() };
        Ok(DraftObject {
            record: Object { unit_ids: unit_numbers, ..record },
            units,
            symbols: symbol_records,
            code,
            globals,
            markers,
        })
    }
}

/// The parts of an object that come from its symbols and tables.
pub(crate) struct Prepared<'a> {
    record: Object,
    records: Vec<Symbol>,
    symbols: &'a Symbols,
    memory: Memory<'a>,
    rules: Option<Rules<'a>>,
}

impl DraftObject {
    pub(crate) fn unit_id(&self, number: UnitNumber) -> UnitId {
        number.id_from(self.record.first_unit)
    }

    /// Stands for a module that could not be read.
    pub(crate) fn unreadable(id: ObjectId, name: String, start: Address, error: String) -> Self {
        let record = Object { error: Some(error), ..empty_record(id, name, start) };
        let (units, symbols, code, globals, markers) = Default::default();
        Self { record, units, symbols, code, globals, markers }
    }
}

fn empty_record(id: ObjectId, name: String, start: Address) -> Object {
    let (build_id, error, segments) = Default::default();
    Object {
        id,
        name,
        build_id,
        start,
        end: start,
        first_unit: UnitId(0),
        unit_ids: 0,
        has_dwarf: false,
        error,
        segments,
    }
}
