//! Joining what the debuginfo says of an object with what its symbols and its code say.

use foldhash::HashMap;
use probedex_schema::{Address, AddressRange, Arch, Ban, Code, ImageKind, Object, Role, SymbolKind};
use rayon::prelude::*;

use super::calls::Scanned;
use super::context::Context;
use super::entries::EntryPoints;
use super::folding::Folding;
use super::opened::Opened;
use super::{bodies, globals, wrappers};
use crate::code::calls::links::Links;
use crate::code::calls::read_links;
use crate::code::calls::scan::CallContext;
use crate::code::destinations::Destinations;
use crate::code::kernel::facts::KernelFacts;
use crate::code::kernel::rules::Rules;
use crate::code::kernel::tables::KernelTables;
use crate::code::program::returns::Program;
use crate::code::program::{ifunc, rseq};
use crate::code::review::Review;
use crate::code::stretch::Stretches;
use crate::draft::{Callee, DraftCalls, DraftObject, DraftUnit, DraftUnits, InstancePlace};
use crate::error::Result;
use crate::input::dynamic::{self, SharedVariables};
use crate::input::markers;
use crate::input::memory::Memory;
use crate::input::symbols::Symbols;
use crate::languages::go;
use crate::languages::go::table::FunctionTable;
use crate::sources::dwarf;
use crate::sources::dwarf::struct_size::struct_size;
use crate::sources::symbols::{functions, line_tables, records};
use crate::timing;

/// Most stretches are too short to be worth a parallel job of their own.
const STRETCHES_PER_JOB: usize = 256;

/// The parts of an object that need no debuginfo, and so can be read while the source is.
pub(super) struct Prepared<'a> {
    /// It has no units, code or globals yet.
    pub(super) draft: DraftObject,
    symbols: &'a Symbols,
    memory: Memory<'a>,
    rules: Option<Rules<'a>>,
    restartable_sequences: Vec<Ban>,
    shared_variables: SharedVariables,
    /// What the slots of a program's global offset table lead to.
    slot_targets: HashMap<Address, Address>,
    program: Option<Program<'a>>,
    links: Links,
}

impl Opened {
    pub(super) fn prepare<'a>(
        &'a self,
        symbols: &'a Symbols,
        facts: Option<&KernelFacts>,
    ) -> Result<Prepared<'a>> {
        let memory = Memory::load(&self.binary, &self.space, |section| section.has_code())?;
        let debug = self.debug_or_binary();
        let tables = KernelTables { elf: &self.binary, space: &self.space, symbols, debug, struct_size };
        let rules = facts.map(|facts| Rules::read(tables, &memory, facts)).transpose()?;
        let mut draft = DraftObject::empty(self.record(symbols)?);
        draft.symbols = records::of_all(self.id, symbols);
        let slots = if self.kind == ImageKind::Program {
            dynamic::slots(&self.binary, &self.space)?
        } else {
            Vec::new()
        };
        let slot_targets = dynamic::definitions(&slots);
        let mut links = read_links(self.kind, &self.binary, &self.space, symbols, &memory, &slots)?;
        // A function that the kernel patches a call to is called from places that no instruction in the file shows.
        let patched_in = rules.iter().flat_map(|rules| &rules.patches.replacement_targets);
        links.taken.extend(patched_in.copied().map(Callee::At));
        let implementations =
            ifunc::implementations(&slot_targets, &self.space, symbols, &memory).into_iter();
        draft.symbols.extend(
            implementations.map(|(resolver, address)| records::implementation(self.id, resolver, address)),
        );
        let mut shared_variables = SharedVariables::default();
        let mut program = None;
        if self.kind == ImageKind::Program {
            program = Some(Program::read(&self.binary, self.debug.as_ref(), &self.space, symbols)?);
            shared_variables = SharedVariables::read(&self.binary, &self.space, symbols, slots)?;
            for symbol in draft.symbols.iter_mut().filter(|symbol| symbol.kind == SymbolKind::Data) {
                symbol.preemption =
                    symbol.address.and_then(|address| shared_variables.preemption(address, &symbol.name));
            }
            draft.markers = markers::read(&self.binary, symbols)?;
        }
        let restartable_sequences = rseq::bans(&self.binary)?;
        Ok(Prepared {
            draft,
            symbols,
            memory,
            rules,
            restartable_sequences,
            shared_variables,
            slot_targets,
            program,
            links,
        })
    }

    /// Turns the object's debuginfo into drafts. `weight` is its share of the whole run's progress.
    pub(super) fn read_source(&self, weight: u64, context: &Context<'_>) -> Result<DraftUnits> {
        let debug = self.debug_or_binary();
        if !debug.has_dwarf() {
            context.progress.advance(weight);
            let Some(table) = FunctionTable::find(&self.binary, &self.space) else {
                return Ok(DraftUnits::default());
            };
            let code = Memory::stored_code(&self.binary, &self.space)?;
            let source = go::drafts::Source { id: self.id, arch: self.space.arch, table, code: &code };
            return Ok(source.read(&context.pools).unwrap_or_default());
        }
        let source = dwarf::Source {
            id: self.id,
            binary: &self.binary,
            debug,
            space: &self.space,
            locator: context.locator,
        };
        source.read(&context.pools, &context.dwarf_scratch, |part, whole| {
            context.progress.advance((u128::from(weight) * part as u128 / whole.max(1) as u128) as u64);
        })
    }

    /// Joins what the source found with what was prepared.
    pub(super) fn finish(
        &self,
        from_source: DraftUnits,
        prepared: Prepared<'_>,
        context: &Context<'_>,
    ) -> DraftObject {
        let DraftUnits { mut units, unit_numbers } = from_source;
        let globals = units.iter_mut().map(|unit| std::mem::take(&mut unit.globals)).collect();
        let ((code, calls), globals) = rayon::join(
            || self.describe_code(&mut units, &prepared, context),
            || {
                timing::parallel(|| {
                    globals::resolve(globals, prepared.symbols, &prepared.shared_variables, self.space.arch)
                })
            },
        );
        let record = Object { unit_ids: unit_numbers, ..prepared.draft.record };
        DraftObject { record, units, code, calls, globals, ..prepared.draft }
    }

    /// Decodes the code and judges the entries in `units`, to which it adds the functions that have no DWARF.
    fn describe_code(
        &self,
        units: &mut Vec<DraftUnit>,
        prepared: &Prepared<'_>,
        context: &Context<'_>,
    ) -> (Vec<(Code, Option<InstancePlace>)>, DraftCalls) {
        let Prepared { symbols, memory, rules, program, restartable_sequences, slot_targets, links, .. } =
            prepared;
        let (arch, is_module) = (self.space.arch, self.kind == ImageKind::Module);
        units.par_iter_mut().for_each(|unit| {
            timing::parallel(|| {
                if unit.lacks_variables {
                    line_tables::add_bodies(self.id, unit, symbols, &mut context.pools.get());
                }
                bodies::cover_patch_areas(unit, symbols, memory, self.space.arch);
                bodies::attach_symbols(unit, symbols);
            })
        });
        bodies::drop_duplicates(units);
        let ranges = bodies::ranges(units);
        let calls = CallContext {
            links,
            symbols,
            rules: rules.as_ref(),
            code: if is_module { AddressRange::default() } else { self.space.code_extent() },
            has_local_entries: arch == Arch::Ppc64le,
        };
        let stretches =
            Stretches { space: &self.space, symbols, memory, rules: rules.as_ref(), bodies: &ranges, calls };
        let (mut code, findings): (Vec<_>, Vec<_>) = {
            let jobs = stretches.ranges().into_par_iter().with_min_len(STRETCHES_PER_JOB);
            timing::parallel(|| jobs.map(|range| stretches.decode(range)).unzip())
        };
        if let Some(program) = program {
            let entry_of =
                |body: InstancePlace| units[body.unit as usize].instances[body.instance as usize].address;
            program.describe_returns(&mut code, &ranges, entry_of);
        }
        let review =
            Review { arch: self.space.arch, is_kernel: rules.is_some(), memory, restartable_sequences };
        timing::parallel(|| review.apply(&mut code));
        // Little of the code is read again, and the run needs the most memory from here on.
        self.binary.bytes.release();
        // From here on the last unit holds the functions that have only a symbol.
        let bare = functions::without_debuginfo(
            self.id,
            symbols,
            ranges.iter().map(|body| body.range.start),
            &mut context.pools.get(),
        );
        units.push(bare);
        let destinations = Destinations { arch: self.space.arch, memory, symbols, slots: slot_targets };
        let entries = EntryPoints::of(units);
        wrappers::adopt_thunks(units, &entries, &destinations);
        Folding::new(self.id, units, &destinations).apply(units, &entries, &mut context.pools.get());
        wrappers::mark(units, &destinations);
        if let Some(table) = FunctionTable::find(&self.binary, &self.space) {
            apply_go_table(&table, units, &mut code, &entries, &destinations);
        }
        units
            .par_iter_mut()
            .enumerate()
            .for_each(|(place, unit)| timing::parallel(|| bodies::set_refusals(unit, place as u32, &code)));
        let mut scanned = Scanned { arch, code: &code, findings };
        scanned.follow_frames(units);
        // Elsewhere, code puts an address together in ways that the decoders do not follow.
        let sees_all_pointers = is_module || matches!(arch, Arch::X86_64 | Arch::Arm64);
        let calls = scanned.into_draft(self.id, units, symbols, links, sees_all_pointers);
        (code, calls)
    }
}

/// Adds what a Go program's function table says of how its functions are called, and where its inlined calls begin.
fn apply_go_table<'a>(
    table: &'a FunctionTable<'a>,
    units: &mut [DraftUnit],
    code: &mut [(Code, Option<InstancePlace>)],
    entries: &EntryPoints,
    destinations: &Destinations<'a>,
) {
    go::calls::describe(table, code, destinations);
    for entry in go::calls::convention_wrappers(table).into_iter().flat_map(|address| entries.at(address)) {
        entry.instance_mut(units).role = Role::Wrapper;
    }
    let marks = go::marks::Marks { arch: destinations.arch, table, code: destinations.memory };
    units.par_iter_mut().for_each(|unit| timing::parallel(|| marks.apply(unit)));
}
